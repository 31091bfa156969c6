//! What a keyed stage implements, and the state that it is lent.

use millstream_core::codec::raw::KeyEntry;
use millstream_core::{Data, Key, Result, Signal, Span, Stamp, TimeDomain, Timestamp};
use millstream_runtime::chain::{Chains, Lifecycle, Ports};
use millstream_runtime::snapshot::Saved;
use millstream_runtime::timers::{Timer, TimerTag, Timers};
use std::cell::RefCell;
use std::rc::Rc;

/// One key's slot, lent to a callback. The key is forgotten when it has neither state nor timers.
#[non_exhaustive]
pub struct Entry<'a, K, S, Tag> {
    /// The key.
    pub key: &'a K,
    /// Its state, which starts as the default.
    pub state: &'a mut S,
    /// Its timers.
    pub timers: &'a mut Timers<Tag>,
    /// How far event time has got for this key.
    pub watermark: Timestamp,
}

/// Whether [`KeyedLogic::visit`] is to be called for every key before the next input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visit {
    /// Visit no key.
    Nothing,
    /// Visit every key that has state or timers.
    AllKeys,
}

/// What the operator needs of a table, whatever its types.
pub trait AnyTable: Lifecycle {
    /// Keeps it within its memory, and returns whether it has outrun the checkpoint storage. Call it in each step.
    fn tend(&mut self) -> Result<bool>;
}

/// A table that a stage's logic shares with its operator. Neither holds it borrowed while the other runs.
pub type SharedTable = Rc<RefCell<dyn AnyTable>>;

/// Rewrites a key that was saved under another layout. It is also given the key's watermark.
pub type Conversion = Box<dyn Fn(KeyEntry<'_>, Timestamp) -> Result<Vec<u8>>>;

/// What a keyed stage does with records of type `In` and with timers.
pub trait KeyedLogic<In, Out: Ports>: Lifecycle + 'static {
    /// The type of the keys. Each must reach the subtask that owns its key group.
    type Key: Key;
    /// The state of one key.
    type State: Data + Default;
    /// What tells a key's timers apart.
    type Tag: TimerTag;

    /// The key of a record, or none for one that concerns all keys.
    fn key<'a>(&'a mut self, record: &'a In) -> Option<&'a Self::Key>;

    /// Whether it ever sets a timer. If not, the stage keeps no room for any, and drops those that it restores.
    fn has_timers(&self) -> bool {
        true
    }

    /// Whether a record one millisecond after a timer may still move it, as one that touches a session does.
    /// Batch mode then hands such a record over first.
    fn timers_await_next_moment(&self) -> bool {
        false
    }

    /// Whether the state is as good as the default.
    fn is_empty(state: &Self::State) -> bool;

    /// How to read the keys in `saved`, if they have a [former layout](Saved::former_layout).
    fn conversion(&self, _saved: &Saved) -> Result<Option<Conversion>> {
        Ok(None)
    }

    /// Sees a key that a checkpoint has brought back, which an earlier version of the job may have saved.
    #[inline]
    fn restored(&mut self, _entry: Entry<'_, Self::Key, Self::State, Self::Tag>) {}

    /// The time-to-live that [`KeyedLogic::restored`] goes by. Keys that the same program saved with the same one may
    /// stay on disk, and are then not shown to it.
    fn time_to_live(&self) -> Option<(TimeDomain, Span)> {
        None
    }

    /// The table that holds its pages, if it has any. The operator checkpoints that with the keys.
    fn pages(&self) -> Option<SharedTable> {
        None
    }

    /// Handles a record that has a key.
    fn record(
        &mut self,
        record: In,
        stamp: Stamp,
        entry: Entry<'_, Self::Key, Self::State, Self::Tag>,
        out: &mut impl Chains<Out>,
    ) -> Result;

    /// Handles a timer.
    fn timer(
        &mut self,
        timer: Timer<Self::Tag>,
        entry: Entry<'_, Self::Key, Self::State, Self::Tag>,
        out: &mut impl Chains<Out>,
    ) -> Result;

    /// Handles a record that has no key.
    fn unkeyed(
        &mut self,
        _record: In,
        _stamp: Stamp,
        _watermark: Timestamp,
        _out: &mut impl Chains<Out>,
    ) -> Result<Visit> {
        Ok(Visit::Nothing)
    }

    /// Sees a signal before it fires any timer or is passed on.
    fn signalled(&mut self, _signal: Signal) {}

    /// The input has ended, and the last watermark has fired its timers.
    fn end_of_data(&mut self) -> Visit {
        Visit::Nothing
    }

    /// Sees one key, in a visit that was asked for. No checkpoint is taken in the middle of a visit.
    fn visit(&mut self, _entry: Entry<'_, Self::Key, Self::State, Self::Tag>, _out: &mut impl Chains<Out>) -> Result {
        Ok(())
    }

    /// In batch mode, the key's last record has been handled, and its slot is about to be dropped.
    fn forget(&mut self, _entry: Entry<'_, Self::Key, Self::State, Self::Tag>) -> Result {
        Ok(())
    }

    /// Called before each snapshot, to emit whatever that would not hold.
    fn prepare_barrier(&mut self, _watermark: Timestamp, _out: &mut impl Chains<Out>) -> Result {
        Ok(())
    }
}
