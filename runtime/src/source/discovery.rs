//! Lists a source's splits again and again, off the worker's thread. Each subtask does so by itself.

use super::{Source, SplitId};
use crate::{Errand, Result, Span, StageContext, Timestamp};
use std::collections::HashSet;
use std::sync::Arc;

/// A split that has ended is forgotten once so many listings in a row have not had it.
pub(super) const LISTINGS_REMEMBERED: u32 = 1000;

/// The names that the splits of all subtasks have had, for [`Source::splits_keeping`].
#[derive(Default)]
struct Known {
    /// The last listing, and then the names that it did not have.
    names: Vec<SplitId>,
    /// For each of the latter, the listings in a row that have not had it.
    unlisted: Vec<u32>,
}

impl Known {
    /// Lists the splits, each once.
    fn list(&mut self, source: &impl Source) -> Result<Vec<SplitId>> {
        let listing = source.splits_keeping(&self.names)?;
        if listing == self.names && self.unlisted.is_empty() {
            return Ok(listing);
        }
        let mut seen = HashSet::new();
        let distinct = Vec::from_iter(listing.iter().filter(|&id| seen.insert(id)).cloned());
        let Known { names, unlisted } = std::mem::replace(self, Known { names: distinct.clone(), unlisted: vec![] });
        let counts = std::iter::repeat_n(0, names.len() - unlisted.len()).chain(unlisted);
        for (name, count) in names.into_iter().zip(counts) {
            if count < LISTINGS_REMEMBERED && !seen.contains(&name) {
                self.names.push(name);
                self.unlisted.push(count + 1);
            }
        }
        Ok(distinct)
    }
}

pub(super) struct Discovery {
    interval: Span,
    due: Timestamp,
    /// A listing that is under way has it.
    known: Known,
    listing: Option<Errand<(Vec<SplitId>, Known)>>,
}

impl Discovery {
    pub fn new(interval: Span, now: Timestamp) -> Discovery {
        Discovery { interval, due: next_multiple(interval, now), known: Known::default(), listing: None }
    }

    /// The first list of all splits, after a checkpoint that held `saved`.
    pub fn start(&mut self, source: &impl Source, saved: Vec<SplitId>) -> Result<Vec<SplitId>> {
        let mut seen = HashSet::new();
        let names = saved.iter().filter(|&id| seen.insert(id)).cloned().collect();
        self.known = Known { names, unlisted: Vec::new() };
        self.known.list(source)
    }

    /// A new list of all splits, if one is ready.
    pub fn poll(&mut self, source: &Arc<impl Source>, context: &StageContext) -> Result<Option<Vec<SplitId>>> {
        if self.listing.is_none() && context.now() >= self.due {
            let (source, mut known) = (Arc::clone(source), std::mem::take(&mut self.known));
            self.listing = Some(context.in_background(move || Ok((known.list(&*source)?, known)))?);
        }
        let Some(listing) = self.listing.take_if(|listing| listing.is_done()) else { return Ok(None) };
        self.due = next_multiple(self.interval, context.now());
        let (listing, known) = listing.wait()?;
        self.known = known;
        Ok(Some(listing))
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.listing.is_none().then_some(self.due - 1)
    }
}

/// All subtasks look at the same moments, so that splits which appear together start to hold time back together.
fn next_multiple(interval: Span, now: Timestamp) -> Timestamp {
    let interval = interval.as_millis().max(1);
    (now - now.rem_euclid(interval)).saturating_add(interval)
}
