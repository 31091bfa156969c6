//! Merges the watermarks and status of an input's channels into one.
//!
//! Only the task's own thread calls the valve, and records never pass through it. Its watermark never goes back.

use super::minimum::Minimum;
use millstream_core::{Signal, Status, Timestamp};

#[derive(Clone, Copy, PartialEq, Eq)]
enum ChannelState {
    Counted,
    /// Back from idleness behind the valve's watermark, and not counted until it has caught up.
    Behind,
    Idle,
}

/// The watermark valve of one input.
pub struct Valve {
    /// By channel, as are the standings.
    watermarks: Vec<Timestamp>,
    standings: Vec<ChannelState>,
    /// Of the watermarks of the counted channels.
    slowest: Minimum<Timestamp>,
    fastest: Timestamp,
    counted: usize,
    active: usize,
    emitted: Timestamp,
}

impl Valve {
    /// A valve whose channels are all active and have no watermark yet.
    pub fn new(channels: usize) -> Valve {
        Valve {
            watermarks: vec![Timestamp::MIN; channels],
            standings: vec![ChannelState::Counted; channels],
            slowest: Minimum::new(channels, Timestamp::MIN),
            fastest: Timestamp::MIN,
            counted: channels,
            active: channels,
            emitted: Timestamp::MIN,
        }
    }

    /// Takes a channel's watermark.
    pub fn watermark(&mut self, channel: usize, watermark: Timestamp, emit: impl FnMut(Signal)) {
        let state = self.standings[channel];
        if state != ChannelState::Idle && watermark > self.watermarks[channel] {
            (self.watermarks[channel], self.fastest) = (watermark, self.fastest.max(watermark));
            self.set_standing(channel, if watermark >= self.emitted { ChannelState::Counted } else { state });
            self.raise(self.slowest(), emit);
        }
    }

    /// Takes a channel's status.
    pub fn status(&mut self, channel: usize, status: Status, mut emit: impl FnMut(Signal)) {
        let (was_idle, watermark) = (self.is_idle(), self.watermarks[channel]);
        let state = match (self.standings[channel], status) {
            (ChannelState::Counted | ChannelState::Behind, Status::Idle) => ChannelState::Idle,
            (ChannelState::Idle, Status::Active) if watermark >= self.emitted => ChannelState::Counted,
            (ChannelState::Idle, Status::Active) => ChannelState::Behind,
            _ => return,
        };
        self.set_standing(channel, state);
        if status == Status::Idle && watermark == self.emitted {
            self.raise(if self.is_idle() { Some(self.fastest) } else { self.slowest() }, &mut emit);
        }
        if was_idle != self.is_idle() {
            emit(Signal::Status(status));
        }
    }

    fn set_standing(&mut self, channel: usize, new: ChannelState) {
        let old = std::mem::replace(&mut self.standings[channel], new);
        self.counted =
            self.counted + usize::from(new == ChannelState::Counted) - usize::from(old == ChannelState::Counted);
        self.active = self.active + usize::from(old == ChannelState::Idle) - usize::from(new == ChannelState::Idle);
        self.slowest.update(channel, |channel| match self.standings[channel] {
            ChannelState::Counted => self.watermarks[channel],
            ChannelState::Behind | ChannelState::Idle => Timestamp::MAX,
        });
    }

    fn is_idle(&self) -> bool {
        self.active == 0
    }

    fn slowest(&self) -> Option<Timestamp> {
        (self.counted > 0).then(|| self.slowest.get())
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
