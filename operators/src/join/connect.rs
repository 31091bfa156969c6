//! `connect`: one stage over streams of different types.

use super::pair::EitherKey;
use super::{Pair, SameKey};
use crate::inputs::{Inputs, NoRecord, join_inputs};
use crate::keyed::expiry::Expiry;
use crate::partitioning::{Keyed, Partitioning, Unkeyed};
use crate::process::{
    BroadcastLogic, BroadcastProcess, CoProcess, Enrich, KeyedProcess, Local, PlainOperator, Process, ProcessLogic,
    ToCo, ToKeyed,
};
use crate::transform::{FlatMap, Map};
use crate::{Either, Stream};
use millstream_runtime::chain::Port;
use millstream_runtime::exchange::{Broadcast, ByKey};
use millstream_runtime::input::WatermarkMode::OwnValve;
use millstream_runtime::plan::{Declaration, StateSpec};
use millstream_runtime::state::KeyedOperator;
use millstream_runtime::time::TimeKind;
use millstream_runtime::timers::TimerTag;
use millstream_runtime::{Data, Key, KeySelector};
use std::marker::PhantomData;

/// Streams that one stage is about to read. Its watermark is that of the slowest stream which has event time.
#[must_use]
pub struct Connected<First, Others>(First, Others);

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Makes the next stage read this stream and one or more others.
    pub fn connect<Others>(self, others: Others) -> Connected<Self, Others> {
        Connected(self, others)
    }
}

/// The time of a stage over a stream of kind `TimeA` and a further one of `B`, `TimeB` and `PB`.
type TimeOfBoth<TimeA, B, TimeB, PB> = <TimeA as TimeKind>::And<<PB as Partitioning<B>>::TimeAsSide<TimeB>>;

impl<A, B, TimeA: TimeKind, TimeB: TimeKind, PA, PB> Connected<Stream<A, TimeA, PA>, (Stream<B, TimeB, PB>, ())> {
    /// Maps the records of each stream to one type.
    #[track_caller]
    pub fn co_map<U: 'static, F, G>(
        self,
        left: F,
        right: G,
    ) -> (node!([A, B] => [U]), Stream<U, TimeOfBoth<TimeA, B, TimeB, PB>>)
    where
        A: Data,
        B: Data,
        PA: Partitioning<A>,
        PB: Partitioning<B>,
        F: Fn(A) -> U + Clone + Send + 'static,
        G: Fn(B) -> U + Clone + Send + 'static,
    {
        let map = move |record: Either<A, B>| record.either(&left, &right);
        join_inputs(self.pair(), OwnValve, Declaration::new("co_map"), move |_| Map(map.clone()))
    }

    /// Turns each record of either stream into any number of one type.
    #[track_caller]
    pub fn co_flat_map<I, J, F, G>(
        self,
        left: F,
        right: G,
    ) -> (node!([A, B] => [I::Item]), Stream<I::Item, TimeOfBoth<TimeA, B, TimeB, PB>>)
    where
        A: Data,
        B: Data,
        PA: Partitioning<A>,
        PB: Partitioning<B>,
        I: IntoIterator<Item: 'static, IntoIter: 'static> + 'static,
        J: IntoIterator<Item = I::Item, IntoIter: 'static> + 'static,
        F: Fn(A) -> I + Clone + Send + 'static,
        G: Fn(B) -> J + Clone + Send + 'static,
    {
        let map = move |record: Either<A, B>| record.map_either(|a| left(a).into_iter(), |b| right(b).into_iter());
        join_inputs(self.pair(), OwnValve, Declaration::new("co_flat_map"), move |context| {
            FlatMap::new(map.clone(), context)
        })
    }

    fn pair(self) -> Pair<Stream<A, TimeA, PA>, Stream<B, TimeB, PB>> {
        Pair::new(self.0, self.1.0)
    }
}

impl<A, B, TimeA: TimeKind, TimeB: TimeKind, PA, SB>
    Connected<Stream<A, TimeA, PA>, (Stream<B, TimeB, ByKey<SB>>, ())>
{
    /// Runs a [`CoProcess`] over two keyed streams.
    #[track_caller]
    pub fn co_process<F, Tag: TimerTag, L: Local<F>>(
        mut self,
        function: F,
    ) -> (node!([A, B] => [F::Out]), Stream<F::Out, TimeA::And<TimeB>>)
    where
        A: Data,
        B: Data,
        PA: Keyed<A>,
        SB: KeySelector<B, Key: SameKey<PA::Key>>,
        F: CoProcess<Tag, L, Key = PA::Key, Left = A, Right = B>,
    {
        let (expiry, pair) = (Expiry::take(&mut self.0.wishes), self.pair());
        let declaration = Declaration::new("co_process").state(StateSpec::keyed::<PA::Key>("state and timers"));
        let selector = pair.selector();
        join_inputs(pair, OwnValve, expiry.declare(declaration), move |context| {
            let logic =
                ProcessLogic::<_, _, _, _, Tag, L>::new(selector.clone(), function.clone(), ToCo, expiry, context);
            KeyedOperator::new(logic, context).sortable(Default::default())
        })
    }
}

impl<A, B, TimeA: TimeKind, TimeB: TimeKind, PA> Connected<Stream<A, TimeA, PA>, (Stream<B, TimeB, Broadcast>, ())> {
    /// Runs a [`BroadcastProcess`] over a keyed and a broadcast stream.
    #[track_caller]
    pub fn co_process<F, Tag: TimerTag, L: Local<F>>(
        mut self,
        function: F,
    ) -> (node!([A, B] => [F::Out]), Stream<F::Out, TimeA>)
    where
        A: Data,
        B: Data + Clone,
        PA: Keyed<A>,
        F: BroadcastProcess<Tag, L, Key = PA::Key, In = A, Broadcast = B>,
    {
        let (selector, expiry) = (self.0.partitioning.selector(), Expiry::take(&mut self.0.wishes));
        let state = StateSpec::keyed::<PA::Key>("state, timers and broadcast state");
        join_inputs(
            self.pair(),
            OwnValve,
            expiry.declare(Declaration::new("co_process").state(state)),
            move |context| {
                KeyedOperator::new(BroadcastLogic::new(selector.clone(), function.clone(), expiry, context), context)
                    .sortable(Default::default())
            },
        )
    }

    /// Keeps a broadcast state that starts as `initial` and that each broadcast record updates, and maps the records
    /// of the first stream with it. That stream needs no key.
    #[track_caller]
    pub fn enrich<S, U: 'static, F, G>(self, initial: S, update: F, map: G) -> (node!([A, B] => [U]), Stream<U, TimeA>)
    where
        A: Data,
        B: Data + Clone,
        PA: Partitioning<A>,
        S: Data + Clone,
        F: Fn(&mut S, B) + Clone + Send + 'static,
        G: Fn(&S, A) -> U + Clone + Send + 'static,
    {
        let declaration = Declaration::new("enrich").state(StateSpec::of_subtask("broadcast state"));
        join_inputs(self.pair(), OwnValve, declaration, move |_| Enrich {
            shared: initial.clone(),
            update: update.clone(),
            map: map.clone(),
        })
    }
}

impl<T: Data, Time: TimeKind, S: KeySelector<T>, Others> Connected<Stream<T, Time, ByKey<S>>, Others> {
    /// Runs a [`KeyedProcess`] over any number of keyed streams. Its input type is [`From`] each of their types.
    #[track_caller]
    pub fn process<F, Tag: TimerTag, L: Local<F>>(
        mut self,
        function: F,
    ) -> (node!(Port<T, Others::Ports> => [F::Out]), Stream<F::Out, Time::And<Others::TimeAsSide>>)
    where
        F: KeyedProcess<Tag, L, Key = S::Key, In: From<T> + 'static>,
        Others: KeyedInputs<S::Key, Record: IntoAll<F::In>>,
    {
        let expiry = Expiry::take(&mut self.0.wishes);
        let selector = EitherKey(self.0.partitioning.0.clone(), self.1.selector());
        let declaration = Declaration::new("process").state(StateSpec::keyed::<S::Key>("state and timers"));
        join_inputs((self.0, self.1), OwnValve, expiry.declare(declaration), move |context| {
            let dispatch = ToKeyed(<Either<T, Others::Record> as IntoAll<F::In>>::into_all);
            let logic =
                ProcessLogic::<_, _, _, _, Tag, L>::new(selector.clone(), function.clone(), dispatch, expiry, context);
            KeyedOperator::new(logic, context).sortable(Default::default())
        })
    }
}

impl<T: Data, Time: TimeKind, P: Unkeyed, Others> Connected<Stream<T, Time, P>, Others> {
    /// Runs a [`Process`] over any number of streams. Its input type is [`From`] each of their types.
    #[track_caller]
    pub fn process<F, L: Local<F>>(
        self,
        function: F,
    ) -> (node!(Port<T, Others::Ports> => [F::Out]), Stream<F::Out, Time::And<Others::TimeAsSide>>)
    where
        P: Partitioning<T>,
        F: Process<L, In: From<T> + 'static>,
        Others: Inputs<Record: IntoAll<F::In>>,
    {
        let declaration = Declaration::new("process").state(StateSpec::of_subtask("operator state"));
        join_inputs((self.0, self.1), OwnValve, declaration, move |context| {
            PlainOperator::new(function.clone(), <Either<T, Others::Record> as IntoAll<F::In>>::into_all, context)
        })
    }
}

/// A record of one of several streams, all of whose types convert to `In`.
pub trait IntoAll<In> {
    /// Converts it.
    fn into_all(self) -> In;
}

impl<In> IntoAll<In> for NoRecord {
    fn into_all(self) -> In {
        match self {}
    }
}

impl<In: From<T>, T, Rest: IntoAll<In>> IntoAll<In> for Either<T, Rest> {
    #[inline(always)]
    fn into_all(self) -> In {
        self.either(In::from, Rest::into_all)
    }
}

/// A list of streams that all have keys of type `K`.
pub trait KeyedInputs<K>: Inputs {
    /// Finds the key of a record of any of them.
    type Selector: KeySelector<Self::Record, Key: SameKey<K>>;

    /// The selector for one subtask.
    fn selector(&self) -> Self::Selector;
}

/// The selector of the empty list of streams.
#[derive(Clone)]
pub struct NoSelector<K>(PhantomData<K>);

impl<K: Key> KeySelector<NoRecord> for NoSelector<K> {
    type Key = K;

    fn select<'a>(&'a mut self, record: &'a NoRecord) -> &'a K {
        match *record {}
    }
}

impl<K: Key> KeyedInputs<K> for () {
    type Selector = NoSelector<K>;

    fn selector(&self) -> NoSelector<K> {
        NoSelector(PhantomData)
    }
}

impl<K, T: Data, Time: TimeKind, P, Rest> KeyedInputs<K> for (Stream<T, Time, P>, Rest)
where
    P: Keyed<T, Key: SameKey<K>>,
    Rest: KeyedInputs<P::Key>,
{
    type Selector = EitherKey<P::Selector, Rest::Selector>;

    fn selector(&self) -> Self::Selector {
        EitherKey(self.0.partitioning.selector(), self.1.selector())
    }
}
