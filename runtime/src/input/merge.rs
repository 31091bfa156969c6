//! Merges the signals of all channels of all inputs into the one sequence that a task's chain sees.

use super::{Valve, WatermarkMode};
use crate::{Attributes, Signal, Status, Timestamp};
use std::collections::VecDeque;

#[derive(Clone, Copy)]
struct Channel {
    /// Its valve, and its number there.
    valve: Option<(usize, usize)>,
    /// Unknown until the channel says.
    has_backlog: Option<bool>,
    is_ending: bool,
    has_last_watermark: bool,
    has_ended: bool,
}

pub(super) struct SignalMerge {
    channels: Vec<Channel>,
    valves: Vec<Valve>,
    combined: CombinedWatermark,
    has_backlog: bool,
    /// Holds what one signal caused, until the chain has room.
    pub output: VecDeque<Signal>,
}

impl SignalMerge {
    /// Takes each input's number of channels. Channels are then numbered through all inputs.
    pub fn new(inputs: impl Iterator<Item = (usize, WatermarkMode)>) -> SignalMerge {
        let (mut channels, mut sizes) = (Vec::new(), Vec::new());
        for (count, mode) in inputs {
            if mode == WatermarkMode::OwnValve || (mode == WatermarkMode::SharedValve && sizes.is_empty()) {
                sizes.push(0);
            }
            for _ in 0..count {
                let valve = (mode != WatermarkMode::Ignored).then(|| {
                    let valve = sizes.len() - 1;
                    sizes[valve] += 1;
                    (valve, sizes[valve] - 1)
                });
                channels.push(Channel {
                    valve,
                    has_backlog: None,
                    is_ending: false,
                    has_last_watermark: false,
                    has_ended: false,
                });
            }
        }
        let inputs = vec![(Timestamp::MIN, Status::Active); sizes.len()];
        SignalMerge {
            channels,
            valves: sizes.into_iter().map(Valve::new).collect(),
            combined: CombinedWatermark { inputs, watermark: Timestamp::MIN, status: Status::Active },
            has_backlog: false,
            output: VecDeque::new(),
        }
    }

    pub fn take(&mut self, channel: usize, signal: Signal) {
        let signal = if signal == Signal::Watermark(Timestamp::MAX) { self.last_watermark(channel) } else { signal };
        let SignalMerge { channels, valves, combined, output, .. } = self;
        match (signal, channels[channel].valve) {
            (Signal::Watermark(time), Some((valve, index))) => {
                valves[valve].watermark(index, time, |signal| combined.take(valve, signal, output));
            }
            (Signal::Status(status), Some((valve, index))) => {
                valves[valve].status(index, status, |signal| combined.take(valve, signal, output));
            }
            (Signal::Ending, Some(_)) => {
                if !std::mem::replace(&mut channels[channel].is_ending, true) && self.all_timed(|other| other.is_ending)
                {
                    self.output.push_back(Signal::Ending);
                }
            }
            (Signal::Watermark(_) | Signal::Status(_) | Signal::Ending | Signal::Alarm(_), _) => {}
            (Signal::Latency(_), _) => output.push_back(signal),
            (Signal::Attributes(attributes), _) => self.set_backlog(channel, attributes.backlog),
            (Signal::EndOfData, _) => {
                channels[channel].has_ended = true;
                self.set_backlog(channel, false);
                if self.channels.iter().all(|channel| channel.has_ended) {
                    self.output.push_back(Signal::EndOfData);
                }
            }
        }
    }

    /// A channel that ends before the others counts as idle. Its watermark would end event time as soon as they were
    /// idle too, and all that they sent afterwards would be late.
    fn last_watermark(&mut self, channel: usize) -> Signal {
        self.channels[channel].has_last_watermark = true;
        let is_early = self.channels[channel].is_ending && !self.all_timed(|other| other.has_last_watermark);
        if is_early { Signal::Status(Status::Idle) } else { Signal::Watermark(Timestamp::MAX) }
    }

    /// Whether `holds` for all channels whose watermarks count.
    fn all_timed(&self, holds: impl Fn(&Channel) -> bool) -> bool {
        self.channels.iter().filter(|channel| channel.valve.is_some()).all(holds)
    }

    /// Whether the channel has ended or has said that it has no backlog.
    pub fn has_caught_up(&self, channel: usize) -> bool {
        self.channels[channel].has_backlog == Some(false)
    }

    fn set_backlog(&mut self, channel: usize, has_backlog: bool) {
        self.channels[channel].has_backlog = Some(has_backlog);
        let backlog = has_backlog || (self.has_backlog && !(0..self.channels.len()).all(|c| self.has_caught_up(c)));
        if std::mem::replace(&mut self.has_backlog, backlog) != backlog {
            self.output.push_back(Signal::Attributes(Attributes { backlog }));
        }
    }
}

/// The watermark of several inputs. Unlike a channel of a valve, an input that returns from idleness behind it holds
/// it back.
struct CombinedWatermark {
    inputs: Vec<(Timestamp, Status)>,
    watermark: Timestamp,
    status: Status,
}

impl CombinedWatermark {
    fn take(&mut self, input: usize, signal: Signal, output: &mut VecDeque<Signal>) {
        match signal {
            Signal::Watermark(time) => self.inputs[input].0 = time,
            Signal::Status(status) => self.inputs[input].1 = status,
            _ => {}
        }
        let slowest_active = self.inputs.iter().filter(|input| input.1 == Status::Active).map(|input| input.0).min();
        let watermark = slowest_active.or(self.inputs.iter().map(|input| input.0).max()).unwrap_or(Timestamp::MIN);
        if watermark > self.watermark {
            self.watermark = watermark;
            output.push_back(Signal::Watermark(watermark));
        }
        let status = if slowest_active.is_some() { Status::Active } else { Status::Idle };
        if std::mem::replace(&mut self.status, status) != status {
            output.push_back(Signal::Status(status));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Signal::{EndOfData, Watermark};
    use WatermarkMode::{Ignored, OwnValve, SharedValve};

    fn merged(modes: [WatermarkMode; 2], signals: &[(usize, Signal)]) -> Vec<Signal> {
        let mut merge = SignalMerge::new(modes.into_iter().map(|mode| (1, mode)));
        signals.iter().for_each(|&(channel, signal)| merge.take(channel, signal));
        merge.output.into()
    }

    #[test]
    fn a_returning_input_holds_time_back_but_a_returning_channel_does_not() {
        let (idle, active) = (Signal::Status(Status::Idle), Signal::Status(Status::Active));
        let signals = [(0, Watermark(10)), (1, idle), (1, active), (0, Watermark(20))];
        assert_eq!(merged([OwnValve, OwnValve], &signals), [Watermark(10)]);
        assert_eq!(merged([OwnValve, SharedValve], &signals), [Watermark(10), Watermark(20)]);
    }

    #[test]
    fn an_ignored_input_neither_holds_nor_advances_time_but_its_end_is_awaited() {
        let signals = [(0, Watermark(10)), (1, Watermark(50)), (0, EndOfData)];
        assert_eq!(merged([OwnValve, Ignored], &signals), [Watermark(10)]);
        assert_eq!(merged([OwnValve, Ignored], &[(0, EndOfData), (1, EndOfData)]), [EndOfData]);
    }

    #[test]
    fn a_channel_that_ends_early_does_not_end_time_while_the_other_is_idle() {
        let (idle, active, last) =
            (Signal::Status(Status::Idle), Signal::Status(Status::Active), Watermark(Timestamp::MAX));
        let first_ends = [(0, Signal::Ending), (0, last), (1, Watermark(5)), (1, idle), (1, active), (1, Watermark(9))];
        for modes in [[OwnValve, OwnValve], [OwnValve, SharedValve]] {
            let signals = [first_ends.as_slice(), &[(1, Signal::Ending), (1, last)]].concat();
            assert_eq!(merged(modes, &signals), [Watermark(5), idle, active, Watermark(9), Signal::Ending, last]);
        }
    }

    #[test]
    fn a_backlog_lasts_until_every_channel_has_caught_up() {
        let backlog = |backlog| Signal::Attributes(Attributes { backlog });
        let signals = [(0, backlog(true)), (0, backlog(false)), (1, backlog(true))];
        assert_eq!(merged([OwnValve, OwnValve], &signals), [backlog(true)]);
        let signals = [(0, backlog(true)), (0, backlog(false)), (1, EndOfData)];
        assert_eq!(merged([OwnValve, OwnValve], &signals), [backlog(true), backlog(false)]);
    }
}
