//! Turns a table back into a stream, with one change for each key and timestamp.

use crate::deferred::{Deferred, Deferring, Times, Version};
use crate::sorted_map::{Entries, Paging, SortedMap};
use crate::{Row, Table, TableKey};
use millstream_core::change::Change;
use millstream_core::key_groups::KeyGroup;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::EventTime;
use millstream_core::{Result, Timestamp};
use millstream_operators::Stream;
use millstream_state::{Pages, SharedTable};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

impl<K: TableKey, V: Row> Table<K, V> {
    /// Emits how each row has changed at each timestamp, once the watermark has passed that. The changes of a key come
    /// in order, and one that cancels out is left out.
    #[track_caller]
    pub fn changes(self) -> (node!(Change<K, V> => Change<K, V>), Stream<Change<K, V>, EventTime>) {
        let declaration = Declaration::new("changes").state(StateSpec::keyed::<K>("waiting changes"));
        self.0.key_by(|change, _| change.key()).then(declaration, |context| {
            Deferred::operator(NetChanges { pages: Pages::new(context), key: PhantomData }, context)
        })
    }
}

/// A key's row before some changes, and after them.
#[derive(Serialize, Deserialize)]
pub(crate) struct NetChange<V>(Version<V>, Version<V>);

impl<V: PartialEq> NetChange<V> {
    #[inline]
    pub fn with(so_far: Option<Self>, made: Timestamp, old: Option<V>, new: Option<V>) -> Self {
        let (before, after) = so_far.map(|NetChange(before, after)| (before, after)).unzip();
        NetChange(Version(made, old).or_earlier(before), Version(made, new).or_later(after))
    }

    #[inline]
    pub fn of<K>(self, key: K) -> Option<Change<K, V>> {
        let NetChange(Version(_, old), Version(_, new)) = self;
        if old == new { None } else { Change::between(key, old, new) }
    }
}

struct NetChanges<K, V> {
    pages: Pages<Entries<Timestamp, NetChange<V>>>,
    key: PhantomData<K>,
}

impl<K: TableKey, V: Row> Deferring for NetChanges<K, V> {
    type In = Change<K, V>;
    type Out = Change<K, V>;
    type Key = K;
    type State = SortedMap<Timestamp, NetChange<V>>;

    fn key_of(change: &Change<K, V>) -> Option<&K> {
        Some(change.key())
    }

    fn is_empty(waiting: &Self::State) -> bool {
        waiting.is_empty()
    }

    fn pages(&self) -> SharedTable {
        self.pages.shared()
    }

    fn defer(&mut self, change: Change<K, V>, times: Times, key: &K, waiting: &mut Self::State) -> Result {
        let (_, old, new) = change.into_parts();
        waiting.update(&Paging::whole(&self.pages, &|| KeyGroup::of(key)), times.effective, |so_far| {
            Some(NetChange::with(so_far, times.made, old, new))
        })
    }

    fn next_time(&self, key: &K, waiting: &Self::State) -> Result<Option<Timestamp>> {
        waiting.first_key(&Paging::whole(&self.pages, &|| KeyGroup::of(key)))
    }

    fn apply(&mut self, time: Timestamp, key: &K, waiting: &mut Self::State, emit: impl FnMut(Change<K, V>)) -> Result {
        let due = waiting.pop_first_if(&Paging::whole(&self.pages, &|| KeyGroup::of(key)), |at| *at <= time)?;
        due.and_then(|(_, net)| net.of(key.clone())).into_iter().for_each(emit);
        Ok(())
    }
}
