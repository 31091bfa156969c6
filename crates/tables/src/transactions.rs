//! Gathers all changes of a timestamp in one record, on one subtask.
//!
//! A checkpoint's barrier can come between two records, but not within one. So a sink commits only whole timestamps.

use crate::changes::NetChange;
use crate::deferred::Times;
use crate::{Row, Table, TableKey};
use millstream_core::change::{Change, Transaction};
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::EventTime;
use millstream_core::{Result, Signal, Stamp, Timestamp};
use millstream_operators::Stream;
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port};
use millstream_runtime::snapshot::{Saved, Snapshot};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

impl<K: TableKey, V: Row> Table<K, V> {
    /// Emits one [`Transaction`] for each timestamp at which the table has changed, in order. It runs on one subtask,
    /// which keeps the changes in memory until the watermark has passed them.
    #[track_caller]
    pub fn transactions(self) -> (node!(Change<K, V> => Transaction<K, V>), Stream<Transaction<K, V>, EventTime>) {
        let declaration = Declaration::new("transactions").state(StateSpec::of_subtask("waiting changes"));
        self.0.single().then(declaration, |_| Gathering {
            waiting: BTreeMap::new(),
            watermark: Timestamp::MIN,
            has_emitted: false,
        })
    }
}

/// The names of these fields are part of the stored format.
#[derive(Serialize, Deserialize)]
struct Gathering<K: Ord, V> {
    waiting: BTreeMap<(Timestamp, K), NetChange<V>>,
    watermark: Timestamp,
    has_emitted: bool,
}

impl<K: TableKey, V: Row> Gathering<K, V> {
    fn emit_due(&mut self, out: &mut impl Chains<Port<Transaction<K, V>>>) {
        while let Some(time) = self.waiting.keys().next().map(|(time, _)| *time).filter(|time| *time <= self.watermark)
        {
            let mut changes = Vec::new();
            while let Some(entry) = self.waiting.first_entry().filter(|entry| entry.key().0 == time) {
                let ((_, key), net) = entry.remove_entry();
                changes.extend(net.of(key));
            }
            if !changes.is_empty() {
                let is_first = !std::mem::replace(&mut self.has_emitted, true);
                out.emit(Transaction::new(time, changes, is_first), Stamp::at(time));
            }
        }
    }
}

impl<K: TableKey, V: Row> Lifecycle for Gathering<K, V> {
    fn restore(&mut self, saved: &Saved) -> Result {
        if let Some(state) = saved.share()?.pop() {
            *self = state;
        }
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        snapshot.save_as::<Self>(self)
    }
}

impl<K: TableKey, V: Row> Operator<Change<K, V>, Port<Transaction<K, V>>> for Gathering<K, V> {
    fn record(
        &mut self,
        change: Change<K, V>,
        stamp: Stamp,
        _: &mut impl Chains<Port<Transaction<K, V>>>,
    ) -> Result<Flow> {
        let (times, (key, old, new)) = (Times::of(stamp, self.watermark)?, change.into_parts());
        let place = (times.effective, key);
        let net = NetChange::with(self.waiting.remove(&place), times.made, old, new);
        self.waiting.insert(place, net);
        Ok(Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Port<Transaction<K, V>>>) -> Result<Flow> {
        if let Signal::Watermark(watermark) = signal {
            self.watermark = self.watermark.max(watermark);
        }
        if matches!(signal, Signal::Watermark(_) | Signal::EndOfData) {
            self.emit_due(out);
        }
        out.signal(signal);
        Ok(Flow::Ready)
    }
}
