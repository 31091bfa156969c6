//! The order in which requests and signals leave an asynchronous stage.

use millstream_core::{Signal, Stamp};
use std::collections::{BTreeMap, VecDeque};

pub(super) enum Leaving<T, R> {
    Request(T, Stamp, R),
    Signal(Signal),
}

/// Records of type `T` that wait for outcomes of type `R`, and the signals between them.
pub(super) struct Queue<T, R> {
    is_ordered: bool,
    /// By their numbers, which rise in the order of arrival.
    records: BTreeMap<u64, (T, Stamp)>,
    outcomes: BTreeMap<u64, R>,
    /// Each with the number of the first record after it. Nothing passes a signal, and a signal passes nothing.
    signals: VecDeque<(u64, Signal)>,
    next_number: u64,
}

impl<T, R> Queue<T, R> {
    pub fn new(is_ordered: bool) -> Self {
        Queue {
            is_ordered,
            records: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            signals: VecDeque::new(),
            next_number: 0,
        }
    }

    pub fn push(&mut self, record: T, stamp: Stamp) -> u64 {
        self.records.insert(self.next_number, (record, stamp));
        self.next_number += 1;
        self.next_number - 1
    }

    pub fn push_signal(&mut self, signal: Signal) {
        match (self.signals.back_mut(), signal) {
            (Some((before, last @ Signal::Watermark(_))), Signal::Watermark(_)) if *before == self.next_number => {
                *last = signal
            }
            _ => self.signals.push_back((self.next_number, signal)),
        }
    }

    pub fn record(&self, number: u64) -> &T {
        &self.records[&number].0
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = &(T, Stamp)> {
        self.records.values()
    }

    pub fn signals(&self) -> impl DoubleEndedIterator<Item = Signal> + ExactSizeIterator {
        self.signals.iter().map(|(_, signal)| *signal)
    }

    pub fn settle(&mut self, number: u64, outcome: R) {
        self.outcomes.insert(number, outcome);
    }

    pub fn pop(&mut self) -> Option<Leaving<T, R>> {
        let oldest = self.records.keys().next().copied().unwrap_or(self.next_number);
        if let Some((_, signal)) = self.signals.pop_front_if(|(before, _)| *before <= oldest) {
            return Some(Leaving::Signal(signal));
        }
        let next_signal = self.signals.front().map_or(self.next_number, |(before, _)| *before);
        let limit = if self.is_ordered { oldest + 1 } else { next_signal };
        let (number, outcome) = self.outcomes.first_entry().filter(|first| *first.key() < limit)?.remove_entry();
        self.records.remove(&number).map(|(record, stamp)| Leaving::Request(record, stamp, outcome))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Queues `a b 1 2 c`, where digits are watermarks, and lists what leaves after each outcome.
    fn leaving(is_ordered: bool, settled: [u64; 3]) -> [String; 3] {
        let mut queue = Queue::new(is_ordered);
        for element in "ab12c".chars() {
            match element.to_digit(10) {
                Some(time) => queue.push_signal(Signal::Watermark(time.into())),
                None => _ = queue.push(element, Stamp::NONE),
            }
        }
        settled.map(|number| {
            queue.settle(number, ());
            let show = |element| match element {
                Leaving::Request(record, _, ()) => char::to_string(&record),
                Leaving::Signal(signal) => format!(" {signal:?} "),
            };
            std::iter::from_fn(|| queue.pop()).map(show).collect()
        })
    }

    #[test]
    fn in_order_everything_waits_for_the_oldest() {
        assert_eq!(leaving(true, [2, 1, 0]), ["", "", "ab Watermark(2) c"]);
    }

    #[test]
    fn out_of_order_a_result_passes_records_but_no_watermark() {
        assert_eq!(leaving(false, [2, 1, 0]), ["", "b", "a Watermark(2) c"]);
    }
}
