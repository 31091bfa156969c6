//! The names that the splits of a source have had, and how each listing differs from the one before.

use super::{ListContext, Source, SplitId};
use millstream_core::Result;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::HashSet;

/// A name is forgotten once so many listings in a row have not had it, and so many other names have left after it.
const LISTINGS_REMEMBERED: u64 = 1000;
const NAMES_REMEMBERED: usize = 10_000;

/// How a listing differs from the one before.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Change {
    /// In the order of the listing. Some may have been listed before and have come back.
    pub(super) appeared: Vec<SplitId>,
    pub(super) left: Vec<SplitId>,
    pub(super) forgotten: Vec<SplitId>,
}

impl Change {
    pub(super) fn is_empty(&self) -> bool {
        self.appeared.is_empty() && self.left.is_empty() && self.forgotten.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Known {
    /// The last listing, and then the names that it did not have, from the latest to leave.
    names: Vec<SplitId>,
    /// For each of the latter, the first listing that did not have it.
    left_at: Vec<u64>,
    listings: u64,
}

impl Known {
    /// Starts from the names in a checkpoint, of which the first are the oldest.
    pub fn new<'a>(saved: impl DoubleEndedIterator<Item = &'a SplitId>) -> Known {
        let mut seen = HashSet::new();
        let names = Vec::from_iter(saved.rev().filter(|&id| seen.insert(id)).cloned());
        Known { left_at: vec![0; names.len()], names, listings: 0 }
    }

    /// Lists the splits, and gives the change and the source's warnings.
    pub fn list(&mut self, source: &impl Source) -> Result<(Change, Vec<String>)> {
        let warnings = RefCell::new(Vec::new());
        let listing = source.list_splits(ListContext {
            known: &self.names,
            is_first: self.listings == 0,
            is_remembered: true,
            warn: &|text| warnings.borrow_mut().push(text),
        })?;
        Ok((self.take(listing), warnings.into_inner()))
    }

    fn take(&mut self, listing: Vec<SplitId>) -> Change {
        let (mut change, listed) = (Change::default(), self.names.len() - self.left_at.len());
        self.listings += 1;
        if listing != self.names[..listed] {
            let (before, mut now) = (HashSet::<_>::from_iter(&self.names[..listed]), HashSet::new());
            let mut names = Vec::from_iter(listing.iter().filter(|&id| now.insert(id)).cloned());
            change.appeared.extend(names.iter().filter(|id| !before.contains(id)).cloned());
            change.left.extend(self.names[..listed].iter().filter(|id| !now.contains(id)).cloned());
            let left_at = std::iter::repeat_n(self.listings, listed).chain(std::mem::take(&mut self.left_at));
            for (name, left_at) in self.names.iter().zip(left_at).filter(|(name, _)| !now.contains(name)) {
                names.push(name.clone());
                self.left_at.push(left_at);
            }
            self.names = names;
        }
        while self.left_at.len() > NAMES_REMEMBERED
            && self.left_at.pop_if(|left_at| self.listings - *left_at >= LISTINGS_REMEMBERED).is_some()
        {
            change.forgotten.extend(self.names.pop());
        }
        change
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(numbers: impl IntoIterator<Item = usize>) -> Vec<SplitId> {
        numbers.into_iter().map(|number| SplitId(number.to_string())).collect()
    }

    #[test]
    fn only_the_oldest_of_very_many_names_that_have_long_been_away_are_forgotten() {
        let mut known = Known::default();
        assert_eq!(known.take(names([0, 1, 0])).appeared, names([0, 1]));
        assert_eq!(known.take(names(2..2 + NAMES_REMEMBERED)).left, names([0, 1]));
        assert_eq!(known.take(names([1])).appeared, names([1]));
        assert!((2..LISTINGS_REMEMBERED).all(|_| known.take(names([1])).is_empty()));
        assert_eq!(known.take(names([1])).forgotten, names([0]));
        assert!((0..LISTINGS_REMEMBERED).all(|_| known.take(names([1])).is_empty()));
    }
}
