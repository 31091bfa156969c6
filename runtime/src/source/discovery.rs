//! Lists a source's splits again and again, off the worker's thread. Each subtask does so by itself.

use super::{Source, SplitId};
use crate::{Errand, Result, Span, StageContext, Timestamp};
use std::sync::Arc;

pub(super) struct Discovery {
    interval: Span,
    due: Timestamp,
    listing: Option<Errand<Vec<SplitId>>>,
}

impl Discovery {
    pub fn new(interval: Span, now: Timestamp) -> Discovery {
        Discovery { interval, due: next_multiple(interval, now), listing: None }
    }

    /// A new list of all splits, if one is ready.
    pub fn poll(&mut self, source: &Arc<impl Source>, context: &StageContext) -> Result<Option<Vec<SplitId>>> {
        if self.listing.is_none() && context.now() >= self.due {
            let source = Arc::clone(source);
            self.listing = Some(context.in_background(move || source.splits())?);
        }
        let Some(listing) = self.listing.take_if(|listing| listing.is_done()) else { return Ok(None) };
        self.due = next_multiple(self.interval, context.now());
        listing.wait().map(Some)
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
