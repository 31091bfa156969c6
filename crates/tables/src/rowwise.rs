//! The stages of a table that keep no state. Each calls its closure for the old row and for the new.

use crate::{Grouped, Member, Row, Table, TableKey};
use millstream_core::change::Change;
use millstream_core::plan::Declaration;
use millstream_core::{Result, Stamp};
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port};

/// Turns a change into at most two records.
struct Rowwise<F>(F);

impl<F> Lifecycle for Rowwise<F> {}

impl<T, U: 'static, F: Fn(T) -> [Option<U>; 2] + 'static> Operator<T, Port<U>> for Rowwise<F> {
    #[inline]
    fn record(&mut self, change: T, stamp: Stamp, out: &mut impl Chains<Port<U>>) -> Result<Flow> {
        for record in self.0(change).into_iter().flatten() {
            out.emit(record, stamp);
        }
        Ok(Flow::Ready)
    }
}

impl<K: TableKey, V: Row> Table<K, V> {
    /// Turns each row into another under the same key. The same row must always give the same result.
    #[track_caller]
    pub fn map<U: Row, F>(self, map: F) -> (node!(Change<K, V> => Change<K, U>), Table<K, U>)
    where
        F: Fn(&K, V) -> U + Clone + Send + 'static,
    {
        self.rowwise("map", move |key, row| Some(map(key, row)))
    }

    /// Keeps the rows for which `keep` says yes. An update after which a row fails becomes a delete.
    #[track_caller]
    pub fn filter<F>(self, keep: F) -> (node!(Change<K, V> => Change<K, V>), Table<K, V>)
    where
        F: Fn(&K, &V) -> bool + Clone + Send + 'static,
    {
        self.rowwise("filter", move |key, row| keep(key, &row).then_some(row))
    }

    /// Turns each row into another, or leaves it out.
    #[track_caller]
    pub fn filter_map<U: Row, F>(self, map: F) -> (node!(Change<K, V> => Change<K, U>), Table<K, U>)
    where
        F: Fn(&K, V) -> Option<U> + Clone + Send + 'static,
    {
        self.rowwise("filter_map", map)
    }

    /// Puts each row in a group, for [`aggregate`](Grouped::aggregate), or for a join on something other than the key.
    #[track_caller]
    pub fn group_by<G: TableKey, F>(self, group_of: F) -> (node!(Change<K, V> => Member<G, K, V>), Grouped<G, K, V>)
    where
        F: Fn(&K, &V) -> G + Clone + Send + 'static,
    {
        let member = |group, change| Some(Member { group, change });
        let regroup = move |change: Change<K, V>| match change {
            Change::Insert { ref key, new: ref row } | Change::Delete { ref key, old: ref row } => {
                [member(group_of(key, row), change), None]
            }
            Change::Update { key, old, new } => match (group_of(&key, &old), group_of(&key, &new)) {
                (from, to) if from == to => [member(to, Change::Update { key, old, new }), None],
                (from, to) => {
                    [member(from, Change::Delete { key: key.clone(), old }), member(to, Change::Insert { key, new })]
                }
            },
        };
        let (node, members) = self.0.then(Declaration::new("group_by"), move |_| Rowwise(regroup.clone()));
        (node, Grouped(members))
    }

    #[track_caller]
    fn rowwise<U: Row, F>(self, kind: &'static str, map: F) -> (node!(Change<K, V> => Change<K, U>), Table<K, U>)
    where
        F: Fn(&K, V) -> Option<U> + Clone + Send + 'static,
    {
        let map = move |change: Change<K, V>| {
            let (key, old, new) = change.into_parts();
            let (old, new) = (old.and_then(|old| map(&key, old)), new.and_then(|new| map(&key, new)));
            [if old == new { None } else { Change::between(key, old, new) }, None]
        };
        let (node, changes) = self.0.then(Declaration::new(kind), move |_| Rowwise(map.clone()));
        (node, Table(changes))
    }
}
