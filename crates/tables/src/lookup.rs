//! Enriches a stream with the latest rows of a table.

use crate::{Row, TableKey};
use millstream_core::change::Change;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::{EventTime, TimeKind};
use millstream_core::{Data, KeySelector, Result, Stamp};
use millstream_operators::extension::{join_inputs, pair, untimed};
use millstream_operators::stage::Keyed;
use millstream_operators::{Either, Stream};
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::input::WatermarkMode;
use millstream_runtime::timers::Timer;
use millstream_state::{Entry, KeyedLogic, KeyedOperator, RecordCodec};
use std::marker::PhantomData;

/// The stage that looks rows up in a table. Import this trait to use it.
pub trait Lookup<T: 'static, Time: TimeKind, P>: Sized {
    /// Joins each record at once with the latest row of its key that has arrived. It does not wait for the table, and
    /// the table does not delay its watermark. `changes` is what [`Table::changes`](crate::Table::changes) gives.
    #[track_caller]
    fn lookup<V: Row, U: 'static, F>(
        self,
        changes: Stream<Change<P::Key, V>, EventTime>,
        join: F,
    ) -> (node!(T, Change<P::Key, V> => U), Stream<U, Time>)
    where
        T: Data,
        P: Keyed<T, Key: TableKey>,
        F: Fn(T, Option<&V>) -> U + Clone + Send + 'static;
}

impl<T: 'static, Time: TimeKind, P> Lookup<T, Time, P> for Stream<T, Time, P> {
    #[track_caller]
    fn lookup<V: Row, U: 'static, F>(
        self,
        changes: Stream<Change<P::Key, V>, EventTime>,
        join: F,
    ) -> (node!(T, Change<P::Key, V> => U), Stream<U, Time>)
    where
        T: Data,
        P: Keyed<T, Key: TableKey>,
        F: Fn(T, Option<&V>) -> U + Clone + Send + 'static,
    {
        let declaration = Declaration::new("lookup").state(StateSpec::keyed::<P::Key>("latest rows"));
        let selector = self.partitioning().selector();
        let inputs = pair(self, untimed(changes).key_by(|change, _| change.key()));
        join_inputs(inputs, WatermarkMode::OwnValve, declaration, move |context| {
            let logic = Latest { selector: selector.clone(), join: join.clone(), types: PhantomData::<V> };
            KeyedOperator::new(logic, context).sortable(RecordCodec::default())
        })
    }
}

struct Latest<S, F, V> {
    selector: S,
    join: F,
    types: PhantomData<V>,
}

impl<S, F, V> Lifecycle for Latest<S, F, V> {}

impl<T, V: Row, U: 'static, S: KeySelector<T>, F> KeyedLogic<Either<T, Change<S::Key, V>>, Port<U>> for Latest<S, F, V>
where
    F: Fn(T, Option<&V>) -> U + 'static,
{
    type Key = S::Key;
    type State = Option<V>;
    type Tag = ();

    fn key<'a>(&'a mut self, record: &'a Either<T, Change<S::Key, V>>) -> Option<&'a S::Key> {
        Some(match record {
            Either::Left(record) => self.selector.select(record),
            Either::Right(change) => change.key(),
        })
    }

    fn has_timers(&self) -> bool {
        false
    }

    fn is_empty(row: &Option<V>) -> bool {
        row.is_none()
    }

    fn record(
        &mut self,
        record: Either<T, Change<S::Key, V>>,
        stamp: Stamp,
        entry: Entry<'_, S::Key, Option<V>, ()>,
        out: &mut impl Chains<Port<U>>,
    ) -> Result {
        match record {
            Either::Left(record) => out.emit((self.join)(record, entry.state.as_ref()), stamp),
            Either::Right(change) => *entry.state = change.into_parts().2,
        }
        Ok(())
    }

    fn timer(&mut self, _: Timer, _: Entry<'_, S::Key, Option<V>, ()>, _: &mut impl Chains<Port<U>>) -> Result {
        Ok(())
    }
}
