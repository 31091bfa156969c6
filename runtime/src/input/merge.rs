//! Merges the signals of all channels of all inputs into the one sequence that a task's chain sees.

use super::{Valve, WatermarkMode};
use millstream_core::{Attributes, Signal, Status, Timestamp};
use std::collections::VecDeque;
use std::ops::Range;

/// Says for each channel whether it has done something, and counts those that are still awaited.
struct Tally {
    has_done: Vec<u64>,
    awaited: usize,
}

impl Tally {
    fn new(channels: usize, awaited: usize) -> Tally {
        Tally { has_done: vec![0; channels.div_ceil(64)], awaited }
    }

    fn has(&self, channel: usize) -> bool {
        self.has_done[channel / 64] & 1 << (channel % 64) != 0
    }

    /// The channel must be one of those that were awaited at first. Returns whether anything changed.
    fn set(&mut self, channel: usize, has_done: bool) -> bool {
        let is_change = self.has(channel) != has_done;
        if is_change {
            self.has_done[channel / 64] ^= 1 << (channel % 64);
            self.awaited = if has_done { self.awaited - 1 } else { self.awaited + 1 };
        }
        is_change
    }

    fn is_complete(&self) -> bool {
        self.awaited == 0
    }
}

struct Input {
    channels: Range<usize>,
    /// Its valve, and the number there of its first channel.
    valve: Option<(usize, usize)>,
}

pub(super) struct SignalMerge {
    inputs: Vec<Input>,
    valves: Vec<Valve>,
    combined: CombinedWatermark,
    /// These two await only the channels whose watermarks count.
    ending: Tally,
    last_watermarks: Tally,
    ended: Tally,
    caught_up: Tally,
    has_backlog: bool,
    /// Holds what one signal caused, until the chain has room.
    pub output: VecDeque<Signal>,
}

impl SignalMerge {
    /// Takes each input's number of channels. Channels are then numbered through all inputs.
    pub fn new(counts: &mut dyn Iterator<Item = (usize, WatermarkMode)>) -> SignalMerge {
        let (mut inputs, mut sizes, mut all) = (Vec::new(), Vec::new(), 0);
        for (count, mode) in counts {
            if mode == WatermarkMode::OwnValve || (mode == WatermarkMode::SharedValve && sizes.is_empty()) {
                sizes.push(0);
            }
            let valve = (mode != WatermarkMode::Ignored).then(|| {
                let valve = sizes.len() - 1;
                sizes[valve] += count;
                (valve, sizes[valve] - count)
            });
            inputs.push(Input { channels: all..all + count, valve });
            all += count;
        }
        let (timed, of_valves) = (sizes.iter().sum(), vec![(Timestamp::MIN, Status::Active); sizes.len()]);
        SignalMerge {
            inputs,
            valves: sizes.into_iter().map(Valve::new).collect(),
            combined: CombinedWatermark { inputs: of_valves, watermark: Timestamp::MIN, status: Status::Active },
            ending: Tally::new(all, timed),
            last_watermarks: Tally::new(all, timed),
            ended: Tally::new(all, all),
            caught_up: Tally::new(all, all),
            has_backlog: false,
            output: VecDeque::new(),
        }
    }

    /// The input of a channel, and its number there.
    pub fn place_of(&self, channel: usize) -> (usize, usize) {
        let input = self.inputs.partition_point(|input| input.channels.end <= channel);
        (input, channel - self.inputs[input].channels.start)
    }

    pub fn take(&mut self, channel: usize, signal: Signal) {
        let (input, index) = self.place_of(channel);
        let valve = self.inputs[input].valve.map(|(valve, first)| (valve, first + index));
        let is_last = signal == Signal::Watermark(Timestamp::MAX) && valve.is_some();
        let signal = if is_last { self.last_watermark(channel) } else { signal };
        let SignalMerge { valves, combined, output, .. } = self;
        match (signal, valve) {
            (Signal::Watermark(time), Some((valve, index))) => {
                valves[valve].watermark(index, time, |signal| combined.take(valve, signal, output));
            }
            (Signal::Status(status), Some((valve, index))) => {
                valves[valve].status(index, status, |signal| combined.take(valve, signal, output));
            }
            (Signal::Ending, Some(_)) => {
                if self.ending.set(channel, true) && self.ending.is_complete() {
                    output.push_back(Signal::Ending);
                }
            }
            (Signal::Watermark(_) | Signal::Status(_) | Signal::Ending | Signal::Alarm(_), _) => {}
            (Signal::Attributes(attributes), _) => self.set_backlog(channel, attributes.backlog),
            (Signal::EndOfData, _) => {
                self.ended.set(channel, true);
                self.set_backlog(channel, false);
                if self.ended.is_complete() {
                    self.output.push_back(Signal::EndOfData);
                }
            }
            // Latency markers need no merging.
            _ => output.push_back(signal),
        }
    }

    /// A channel that ends before the others counts as idle. Its watermark would end event time as soon as they were
    /// idle too, and all that they sent afterwards would be late.
    fn last_watermark(&mut self, channel: usize) -> Signal {
        self.last_watermarks.set(channel, true);
        let is_early = self.ending.has(channel) && !self.last_watermarks.is_complete();
        if is_early { Signal::Status(Status::Idle) } else { Signal::Watermark(Timestamp::MAX) }
    }

    /// Whether the channel has ended or has said that it has no backlog.
    pub fn has_caught_up(&self, channel: usize) -> bool {
        self.caught_up.has(channel)
    }

    fn set_backlog(&mut self, channel: usize, has_backlog: bool) {
        self.caught_up.set(channel, !has_backlog);
        let backlog = has_backlog || (self.has_backlog && !self.caught_up.is_complete());
        if std::mem::replace(&mut self.has_backlog, backlog) != backlog {
            self.output.push_back(Signal::Attributes(Attributes::new(backlog)));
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
        let mut merge = SignalMerge::new(&mut modes.into_iter().map(|mode| (1, mode)));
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
        let backlog = |backlog| Signal::Attributes(Attributes::new(backlog));
        let signals = [(0, backlog(true)), (0, backlog(false)), (1, backlog(true))];
        assert_eq!(merged([OwnValve, OwnValve], &signals), [backlog(true)]);
        let signals = [(0, backlog(true)), (0, backlog(false)), (1, EndOfData)];
        assert_eq!(merged([OwnValve, OwnValve], &signals), [backlog(true), backlog(false)]);
    }
}
