//! Skip strategies: a match waits for the partial matches that started earlier, and then discards others.

use super::{Complete, Progress};
use crate::automaton::SkipTo;
use crate::history::RecordNumber;
use std::cmp::Reverse;

impl<T> Progress<T> {
    /// Holds the new `matches` back, and replaces them with those that can be released.
    pub(super) fn apply_skip(&mut self, skip: SkipTo, matches: &mut Vec<Complete>) {
        // Of the matches with one first record, the first to be complete comes first, and then the longest.
        matches.sort_by_key(|complete| (complete.first, Reverse(self.history.trace(complete.last).len())));
        if !self.held.is_empty() {
            matches.splice(..0, self.held.drain(..));
            matches.sort_by_key(|complete| complete.first);
        }
        // Whatever starts before this record is discarded.
        let mut resume_at = 0;
        let mut earliest_partial = self.partials.iter().map(|partial| partial.first).min();
        matches.retain(|&complete| {
            if complete.first < resume_at {
                return false;
            }
            if earliest_partial.is_some_and(|earliest| earliest < complete.first) {
                self.held.push(complete);
                return false;
            }
            resume_at = resume_at.max(self.resumption(skip, complete));
            if earliest_partial.is_some_and(|earliest| earliest < resume_at) {
                self.partials.retain(|partial| partial.first >= resume_at);
                earliest_partial = self.partials.iter().map(|partial| partial.first).min();
            }
            true
        });
    }

    /// The earliest record with which another match may start after `complete`.
    fn resumption(&self, skip: SkipTo, complete: Complete) -> RecordNumber {
        let records_of = |part| self.history.trace(complete.last).of_parts(part..part + 1);
        match skip {
            SkipTo::Next => complete.first + 1,
            SkipTo::PastLast => self.history.record_of(complete.last) + 1,
            SkipTo::First(part) => records_of(part).first_number().unwrap_or(0),
            SkipTo::Last(part) => records_of(part).last_number().unwrap_or(0),
        }
    }
}
