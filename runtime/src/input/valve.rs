//! Merges the watermarks and status of an input's channels into one.
//!
//! Only the task's own thread calls the valve, and records never pass through it. Its watermark never goes back.

use crate::{Signal, Status, Timestamp};

#[derive(Clone, Copy)]
struct Channel {
    watermark: Timestamp,
    status: Status,
    /// Invariant: only an active channel is counted. One that returns from idleness behind the valve's watermark is
    /// not counted until it has caught up.
    is_counted: bool,
}

/// The watermark valve of one input.
pub struct Valve {
    channels: Vec<Channel>,
    emitted: Timestamp,
}

impl Valve {
    /// A valve whose channels are all active and have no watermark yet.
    pub fn new(channels: usize) -> Valve {
        let channel = Channel { watermark: Timestamp::MIN, status: Status::Active, is_counted: true };
        Valve { channels: vec![channel; channels], emitted: Timestamp::MIN }
    }

    /// Takes a channel's watermark.
    pub fn watermark(&mut self, channel: usize, watermark: Timestamp, emit: impl FnMut(Signal)) {
        let channel = &mut self.channels[channel];
        if channel.status == Status::Active && watermark > channel.watermark {
            channel.watermark = watermark;
            channel.is_counted |= watermark >= self.emitted;
            self.raise(self.slowest(), emit);
        }
    }

    /// Takes a channel's status.
    pub fn status(&mut self, channel: usize, status: Status, mut emit: impl FnMut(Signal)) {
        let was_idle = self.is_idle();
        let channel = &mut self.channels[channel];
        if std::mem::replace(&mut channel.status, status) == status {
            return;
        }
        channel.is_counted = status == Status::Active && channel.watermark >= self.emitted;
        if status == Status::Idle && channel.watermark == self.emitted {
            let fastest = self.channels.iter().map(|channel| channel.watermark).max();
            self.raise(if self.is_idle() { fastest } else { self.slowest() }, &mut emit);
        }
        if was_idle != self.is_idle() {
            emit(Signal::Status(status));
        }
    }

    fn is_idle(&self) -> bool {
        self.channels.iter().all(|channel| channel.status == Status::Idle)
    }

    fn slowest(&self) -> Option<Timestamp> {
        self.channels.iter().filter(|channel| channel.is_counted).map(|channel| channel.watermark).min()
    }

    fn raise(&mut self, watermark: Option<Timestamp>, mut emit: impl FnMut(Signal)) {
        if let Some(watermark) = watermark.filter(|&watermark| watermark > self.emitted) {
            self.emitted = watermark;
            emit(Signal::Watermark(watermark));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Signal::Watermark;

    const IDLE: Signal = Signal::Status(Status::Idle);
    const ACTIVE: Signal = Signal::Status(Status::Active);

    #[track_caller]
    fn check(channels: usize, steps: &[(usize, Signal, &[Signal])]) {
        let mut valve = Valve::new(channels);
        for (step, &(channel, input, expected)) in steps.iter().enumerate() {
            let mut output = Vec::new();
            match input {
                Watermark(time) => valve.watermark(channel, time, |signal| output.push(signal)),
                Signal::Status(status) => valve.status(channel, status, |signal| output.push(signal)),
                other => panic!("a valve takes no {other:?}"),
            }
            assert_eq!(output, expected, "step {step}");
        }
    }

    #[test]
    fn the_slowest_channel_decides() {
        check(2, &[(0, Watermark(10), &[]), (1, Watermark(5), &[Watermark(5)]), (1, Watermark(20), &[Watermark(10)])]);
    }

    #[test]
    fn a_channel_that_returns_behind_holds_nothing_back_until_it_has_caught_up() {
        check(
            2,
            &[
                (0, Watermark(10), &[]),
                (1, IDLE, &[Watermark(10)]),
                (1, ACTIVE, &[]),
                (0, Watermark(20), &[Watermark(20)]),
                (1, Watermark(25), &[]),
                (0, Watermark(30), &[Watermark(25)]),
            ],
        );
    }

    #[test]
    fn the_last_channel_to_go_idle_releases_the_highest_watermark() {
        check(
            2,
            &[
                (0, Watermark(10), &[]),
                (1, Watermark(3), &[Watermark(3)]),
                (0, IDLE, &[]),
                (1, IDLE, &[Watermark(10), IDLE]),
                (1, Watermark(99), &[]),
                (0, ACTIVE, &[ACTIVE]),
            ],
        );
    }
}
