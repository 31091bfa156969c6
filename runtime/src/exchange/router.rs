//! The ways to spread records over subtasks.

use super::KeyAudit;
use millstream_core::key_groups::KeyGroup;
use millstream_core::plan::Route;
use millstream_core::walk::locate_texts;
use millstream_core::{KeySelector, Result, Subtask, prefetch};

/// Picks the subtasks that get each record.
pub trait Router<T>: Clone + Send + 'static {
    /// Which way this is.
    const ROUTE: Route;

    /// Calls `send` with each receiving subtask. `sender` is the subtask that emitted the record.
    fn route(&mut self, record: T, sender: Subtask, send: impl FnMut(usize, T));

    /// Starts to fetch the texts of the record's key, if it routes by one.
    #[inline(always)]
    #[doc(hidden)]
    fn prefetch_key(&mut self, _record: &T) {}

    /// Shows the record's key to `audit`, if it routes by one.
    #[doc(hidden)]
    fn audit_key(&mut self, _record: &T, _audit: &KeyAudit) -> Result {
        Ok(())
    }
}

/// See [`Route::Forward`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Forward;

impl<T> Router<T> for Forward {
    const ROUTE: Route = Route::Forward;

    /// A forward exchange gives each sender just the one channel.
    #[inline(always)]
    fn route(&mut self, record: T, _: Subtask, mut send: impl FnMut(usize, T)) {
        send(0, record);
    }
}

/// See [`Route::Key`].
#[derive(Clone, Debug)]
pub struct ByKey<S>(pub S);

impl<T, S: KeySelector<T>> Router<T> for ByKey<S> {
    const ROUTE: Route = Route::Key;

    #[inline(always)]
    fn route(&mut self, record: T, sender: Subtask, mut send: impl FnMut(usize, T)) {
        let owner = if sender.count == 1 { 0 } else { KeyGroup::of(self.0.select(&record)).owner(sender.count) };
        send(owner, record);
    }

    #[inline(always)]
    fn prefetch_key(&mut self, record: &T) {
        locate_texts(self.0.select(record), prefetch::fetch);
    }

    fn audit_key(&mut self, record: &T, audit: &KeyAudit) -> Result {
        audit.check(self.0.select(record))
    }
}

/// See [`Route::Rebalance`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Rebalance {
    turn: usize,
}

impl<T> Router<T> for Rebalance {
    const ROUTE: Route = Route::Rebalance;

    #[inline(always)]
    fn route(&mut self, record: T, sender: Subtask, mut send: impl FnMut(usize, T)) {
        let wrap = |index: usize| if index < sender.count { index } else { index - sender.count };
        send(wrap(sender.index + self.turn), record);
        self.turn = wrap(self.turn + 1);
    }
}

/// See [`Route::Broadcast`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Broadcast;

impl<T: Clone> Router<T> for Broadcast {
    const ROUTE: Route = Route::Broadcast;

    fn route(&mut self, record: T, sender: Subtask, mut send: impl FnMut(usize, T)) {
        (1..sender.count).for_each(|index| send(index, record.clone()));
        send(0, record);
    }
}

/// See [`Route::Global`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Global;

impl<T> Router<T> for Global {
    const ROUTE: Route = Route::Global;

    #[inline(always)]
    fn route(&mut self, record: T, _: Subtask, mut send: impl FnMut(usize, T)) {
        send(0, record);
    }
}
