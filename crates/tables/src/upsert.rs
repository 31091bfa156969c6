//! Makes a table of a stream. It keeps each key's row, so that a change can say what it replaces.

use crate::deferred::{Deferred, Deferring, Times};
use crate::sorted_map::{Entries, Paging, SortedMap};
use crate::{Row, Table, TableKey};
use millstream_core::change::{Change, Edit, TableReader};
use millstream_core::key_groups::KeyGroup;
use millstream_core::plan::{Declaration, Route, StateSpec};
use millstream_core::time::{EventTime, TimeKind, earliest};
use millstream_core::{Permanent, Result, Span, Stamp, Subtask, Timestamp};
use millstream_operators::Stream;
use millstream_operators::extension::feed_by_key;
use millstream_operators::stage::{Outputs, Provides};
use millstream_runtime::assembly::{Assembly, Node, Stage};
use millstream_runtime::chain::{Both, Chains, Flow, Lifecycle, Link, Operator, Port, Void};
use millstream_runtime::exchange::{Broadcast, KeyAudit, Router};
use millstream_state::{Pages, SharedTable};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

/// The stages that make a table of a stream. Import this trait to use them.
///
/// After `expire_after(span)`, a row is deleted once event time is that far past its last record.
pub trait ToTable<T: 'static, Time: TimeKind>: Sized {
    /// Keeps the latest row of each key. `upsert` gives a record's key, with its row, or with `None` to delete the row.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use millstream::table::{Change, ToTable};
    ///
    /// let (_, prices, changes) = Driver::start(stream!(|prices: Stream<(char, u32), EventTime>| {
    ///     prices.to_table(|(item, price)| (item, Some(price))).changes()
    /// }))?;
    /// prices.push(('a', 30), 20);
    /// prices.push(('a', 25), 10);
    /// prices.watermark(20);
    /// assert_eq!(changes.records()?, [Change::Insert { key: 'a', new: 25 }, Change::Update { key: 'a', old: 25, new: 30 }]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    fn to_table<K: TableKey, V: Row, F>(self, upsert: F) -> (node!(T => Change<K, V>), Table<K, V>)
    where
        Time: Provides<EventTime>,
        F: Fn(T) -> (K, Option<V>) + Clone + Send + 'static,
    {
        self.read_table(Upserts(upsert))
    }

    /// Keeps the table whose edits `reader` finds in the records, such as one of the tables in a database's log.
    #[track_caller]
    fn read_table<R>(self, reader: R) -> (node!(T => Change<R::Key, R::Row>), Table<R::Key, R::Row>)
    where
        Time: Provides<EventTime>,
        R: TableReader<T, Key: TableKey, Row: Row>;
}

impl<T: 'static, Time: TimeKind> ToTable<T, Time> for Stream<T, Time> {
    #[track_caller]
    fn read_table<R>(self, reader: R) -> (node!(T => Change<R::Key, R::Row>), Table<R::Key, R::Row>)
    where
        R: TableReader<T, Key: TableKey, Row: Row>,
    {
        let declaration = Declaration::new("table").state(StateSpec::keyed::<R::Key>("rows and waiting edits"));
        let (declaration, lifetime) = feed_by_key(self, declaration);
        let declaration =
            declaration.require(lifetime.map_or(Ok(()), |span| span.require_positive("the time-to-live")));
        let table = Table(Stream::of(&declaration));
        (Node::new(declaration, UpsertStage { reader, lifetime }), table)
    }
}

#[derive(Clone)]
struct Upserts<F>(F);

impl<T, K, V, F: Fn(T) -> (K, Option<V>) + Clone + Send + 'static> TableReader<T> for Upserts<F> {
    type Key = K;
    type Row = V;

    #[inline]
    fn read(&self, record: T) -> Result<Option<Edit<K, V>>> {
        let (key, row) = self.0(record);
        Ok(Some(Edit::Upsert(key, row)))
    }
}

/// An edit with its place among those of its sender. A restore may repeat a `Clear`, which must then spare later edits.
#[derive(Clone, Serialize, Deserialize)]
struct Numbered<K, V>(u64, Edit<K, V>);

#[derive(Clone)]
struct UpsertStage<R> {
    reader: R,
    lifetime: Option<Span>,
}

impl<T: 'static, R: TableReader<T, Key: TableKey, Row: Row>> Stage<Port<T>, Port<Change<R::Key, R::Row>>>
    for UpsertStage<R>
{
    fn attach<N: Chains<Port<Change<R::Key, R::Row>>>>(
        &self,
        next: N,
        assembly: &mut Assembly,
    ) -> impl Chains<Port<T>> + use<T, R, N> {
        let (context, sender) = (assembly.context(), assembly.sender_context());
        let (pages, lifetime) = (Pages::new(&context), self.lifetime);
        let rows = Deferred::operator(Rows { pages, lifetime, clear: (0, 0), dropped: 0, key: PhantomData }, &context);
        // The numbers of an attempt are above those of all earlier ones.
        let (number, is_batch) = (context.attempt().generation << 44, context.settings().batch_memory.is_some());
        let reading = Reading { reader: self.reader.clone(), number, is_batch };
        let shuffle = assembly.shuffle(ToOwners, Link::new(context, rows, next));
        Both(Assembly::link(sender, reading, shuffle), Void)
    }
}

struct Reading<R> {
    reader: R,
    number: u64,
    is_batch: bool,
}

impl<R> Lifecycle for Reading<R> {}

impl<T, R: TableReader<T, Key: TableKey, Row: Row>> Operator<T, Port<Numbered<R::Key, R::Row>>> for Reading<R> {
    #[inline]
    fn record(
        &mut self,
        record: T,
        stamp: Stamp,
        out: &mut impl Chains<Port<Numbered<R::Key, R::Row>>>,
    ) -> Result<Flow> {
        if let Some(edit) = self.reader.read(record)? {
            if self.is_batch && matches!(edit, Edit::Clear) {
                return Err(Permanent("--batch takes one key at a time, so it cannot clear a table".into()).into());
            }
            self.number += 1;
            out.emit(Numbered(self.number, edit), stamp);
        }
        Ok(Flow::Ready)
    }
}

/// Sends an upsert to the owner of its key, and a `Clear` to all.
#[derive(Clone)]
struct ToOwners;

impl<K: TableKey, V: Row> Router<Numbered<K, V>> for ToOwners {
    const ROUTE: Route = Route::Key;

    #[inline]
    fn route(&mut self, record: Numbered<K, V>, sender: Subtask, mut send: impl FnMut(usize, Numbered<K, V>)) {
        match &record.1 {
            Edit::Upsert(key, _) => send(KeyGroup::of(key).owner(sender.count), record),
            _ => Broadcast.route(record, sender, send),
        }
    }

    fn audit_key(&mut self, record: &Numbered<K, V>, audit: &KeyAudit) -> Result {
        Rows::<K, V>::key_of(record).map_or(Ok(()), |key| audit.check(key))
    }
}

/// The timestamp of an edit, its number, and the row that it leaves.
#[derive(Serialize, Deserialize)]
struct Waiting<V>(Timestamp, u64, Option<V>);

/// The names of these fields are part of the stored format.
#[derive(Serialize, Deserialize)]
struct Slot<V> {
    /// With the timestamp of its record.
    row: Option<(Timestamp, V)>,
    /// The last edit for each timestamp at which one takes effect.
    waiting: SortedMap<Timestamp, Waiting<V>>,
}

impl<V> Default for Slot<V> {
    fn default() -> Self {
        Slot { row: None, waiting: SortedMap::default() }
    }
}

struct Rows<K, V> {
    pages: Pages<Entries<Timestamp, Waiting<V>>>,
    lifetime: Option<Span>,
    /// The timestamp and the number of the `Clear` that is being applied.
    clear: (Timestamp, u64),
    dropped: u64,
    key: PhantomData<K>,
}

impl<K, V> Rows<K, V> {
    fn expiry(&self, slot: &Slot<V>) -> Option<Timestamp> {
        Some(slot.row.as_ref()?.0.saturating_add(self.lifetime?.as_millis()))
    }
}

impl<K: TableKey, V: Row> Deferring for Rows<K, V> {
    type In = Numbered<K, V>;
    type Out = Change<K, V>;
    type Key = K;
    type State = Slot<V>;

    #[inline]
    fn key_of(record: &Numbered<K, V>) -> Option<&K> {
        if let Edit::Upsert(key, _) = &record.1 { Some(key) } else { None }
    }

    fn is_empty(slot: &Slot<V>) -> bool {
        slot.row.is_none() && slot.waiting.is_empty()
    }

    fn pages(&self) -> SharedTable {
        self.pages.shared()
    }

    #[inline]
    fn defer(&mut self, Numbered(number, edit): Numbered<K, V>, times: Times, key: &K, slot: &mut Slot<V>) -> Result {
        let Edit::Upsert(_, row) = edit else { return Ok(()) };
        if slot.row.as_ref().is_some_and(|(written, _)| times.made < *written) {
            self.dropped += 1;
            return Ok(());
        }
        slot.waiting.update(&Paging::whole(&self.pages, &|| KeyGroup::of(key)), times.effective, |other| {
            other.filter(|other| other.0 > times.made).or(Some(Waiting(times.made, number, row)))
        })
    }

    #[inline]
    fn next_time(&self, key: &K, slot: &Slot<V>) -> Result<Option<Timestamp>> {
        Ok(earliest(slot.waiting.first_key(&Paging::whole(&self.pages, &|| KeyGroup::of(key)))?, self.expiry(slot)))
    }

    #[inline]
    fn apply(&mut self, time: Timestamp, key: &K, slot: &mut Slot<V>, mut emit: impl FnMut(Change<K, V>)) -> Result {
        let edit = slot.waiting.pop_first_if(&Paging::whole(&self.pages, &|| KeyGroup::of(key)), |at| *at <= time)?;
        let mut new = Slot::default();
        match edit {
            Some((_, Waiting(made, _, row))) => new.row = row.map(|row| (made, row)),
            None if self.expiry(slot).is_some_and(|expiry| expiry <= time) => {}
            None => return Ok(()),
        }
        // A late record may have expired already.
        let is_alive = self.expiry(&new).is_none_or(|expiry| expiry > time);
        let old = std::mem::replace(&mut slot.row, new.row.filter(|_| is_alive)).map(|(_, old)| old);
        let new = slot.row.as_ref().map(|(_, new)| new);
        if old.as_ref() != new {
            Change::between(key.clone(), old, new.cloned()).into_iter().for_each(&mut emit);
        }
        Ok(())
    }

    fn keep_for_visit(&mut self, record: Numbered<K, V>, made: Timestamp) {
        self.clear = (made, record.0);
    }

    fn visit(&mut self, watermark: Timestamp, key: &K, slot: &mut Slot<V>) -> Result {
        let (time, number) = self.clear;
        if time <= watermark {
            return Ok(());
        }
        slot.waiting.update(&Paging::whole(&self.pages, &|| KeyGroup::of(key)), time, |other| {
            other.filter(|other| other.1 > number).or(Some(Waiting(time, number, None)))
        })
    }

    fn time_to_live(&self) -> Option<Span> {
        self.lifetime
    }

    fn dropped(&self) -> u64 {
        self.dropped
    }
}
