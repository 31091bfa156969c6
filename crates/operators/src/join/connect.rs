//! `connect`: one stage over streams of different types.

use super::Pair;
use super::pair::EitherKey;
use crate::inputs::{Inputs, NoRecord, join_inputs};
use crate::keyed::expiry::Expiry;
use crate::partitioning::{Keyed, Partitioning, Unkeyed};
use crate::process::{
    BroadcastLogic, BroadcastProcess, CoProcess, Enrich, KeyedProcess, Local, PlainOperator, Process, ProcessLogic,
    ToCo, ToKeyed,
};
use crate::same_key::SameKey;
use crate::transform::{FlatMap, Map};
use crate::{Either, Stream};
use millstream_core::plan::{Declaration, StateForm, StateSpec, StateType};
use millstream_core::time::TimeKind;
use millstream_core::{Data, Key, KeySelector};
use millstream_runtime::chain::Port;
use millstream_runtime::exchange::{Broadcast, ByKey};
use millstream_runtime::input::WatermarkMode::OwnValve;
use millstream_runtime::timers::TimerTag;
use millstream_state::KeyedOperator;
use std::marker::PhantomData;

/// Streams that one stage is about to read. Its watermark is that of the slowest stream which has event time.
#[must_use]
pub struct Connected<First, Others>(First, Others);

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Makes the next stage read this stream and one or more others.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([1u8]))
    ///         .connect(source(iter(['a'])))
    ///         .co_map(|number| number.to_string(), |letter| letter.to_string())
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), ["1", "a"]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn connect<Others>(self, others: Others) -> Connected<Self, Others> {
        Connected(self, others)
    }
}

/// The time of a stage over a stream of kind `TimeA` and a further one of `B`, `TimeB` and `PB`.
type TimeOfBoth<TimeA, B, TimeB, PB> = <TimeA as TimeKind>::And<<PB as Partitioning<B>>::TimeAsSide<TimeB>>;

impl<A, B, TimeA: TimeKind, TimeB: TimeKind, PA, PB> Connected<Stream<A, TimeA, PA>, (Stream<B, TimeB, PB>, ())> {
    /// Maps the records of each stream to one type.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     let (deposits, withdrawals) = (source(iter([100])), source(iter([30i32])));
    ///     deposits.connect(withdrawals).co_map(|cents| cents, |cents| -cents).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [-30, 100]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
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
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     let (lists, options) = (source(iter([vec![1, 2]])), source(iter([Some(3), None])));
    ///     lists.connect(options).co_flat_map(|list| list, |option| option).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [1, 2, 3]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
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
    /// Runs a [`CoProcess`] over two keyed streams. The example of that trait has a timer and a side output.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// /// Emits each quantity times the latest price of its item.
    /// #[derive(Clone)]
    /// struct Cost;
    ///
    /// type Keyed<'a> = KeyedContext<'a, char, u32>;
    ///
    /// impl CoProcess for Cost {
    ///     type Key = char;
    ///     type Left = (char, u32);
    ///     type Right = (char, u32);
    ///     type Out = u32;
    ///     type State = u32;
    ///
    ///     fn on_left(&self, sale: Self::Left, price: &mut Option<u32>, context: &mut Keyed) -> Result {
    ///         context.emit(sale.1 * price.ok_or("the item has no price")?);
    ///         Ok(())
    ///     }
    ///
    ///     fn on_right(&self, new: Self::Right, price: &mut Option<u32>, _: &mut Keyed) -> Result {
    ///         *price = Some(new.1);
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let fragment = stream!(|sales: Stream<(char, u32)>, prices: Stream<(char, u32)>| {
    ///     sales.key_by(|sale| sale.0).connect(prices.key_by(|price| price.0)).co_process(Cost)
    /// });
    /// let (_, (sales, prices), output) = Driver::start(fragment)?;
    /// prices.push_untimed(('a', 25));
    /// sales.push_untimed(('a', 4));
    /// assert_eq!(output.records()?, [100]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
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
        let (expiry, pair) = (Expiry::take(&mut self.0.pending_options), self.pair());
        let declaration = Declaration::new("co_process")
            .state(StateSpec::keyed::<PA::Key>("state and timers"))
            .queryable(StateType::of::<F::State>(StateForm::Value));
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
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// /// Emits the first record of each key that is above the limit.
    /// #[derive(Clone)]
    /// struct FirstAbove;
    ///
    /// type Keyed<'a> = KeyedContext<'a, char, u32>;
    ///
    /// impl BroadcastProcess for FirstAbove {
    ///     type Key = char;
    ///     type In = (char, u32);
    ///     type Broadcast = u32;
    ///     type Out = u32;
    ///     type State = bool;
    ///     type Shared = u32;
    ///
    ///     fn on_record(&self, sale: Self::In, told: &mut Option<bool>, limit: &u32, context: &mut Keyed) -> Result {
    ///         if sale.1 > *limit && told.replace(true).is_none() {
    ///             context.emit(sale.1);
    ///         }
    ///         Ok(())
    ///     }
    ///
    ///     fn on_broadcast(&self, new: &u32, limit: &mut u32, _: &mut Context<u32>) -> Result<Visit> {
    ///         *limit = *new;
    ///         Ok(Visit::Nothing)
    ///     }
    /// }
    ///
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 5), ('a', 20), ('a', 30)]))
    ///         .key_by(|sale| sale.0)
    ///         .connect(source(iter([10])).broadcast().load_first())
    ///         .co_process(FirstAbove)
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [20]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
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
        let (selector, expiry) = (self.0.partitioning.selector(), Expiry::take(&mut self.0.pending_options));
        let state = StateSpec::keyed::<PA::Key>("state, timers and broadcast state");
        join_inputs(
            self.pair(),
            OwnValve,
            expiry.declare(
                Declaration::new("co_process").state(state).queryable(StateType::of::<F::State>(StateForm::Value)),
            ),
            move |context| {
                KeyedOperator::new(BroadcastLogic::new(selector.clone(), function.clone(), expiry, context), context)
                    .sortable(Default::default())
            },
        )
    }

    /// Keeps a broadcast state that starts as `initial` and that each broadcast record updates, and maps the records
    /// of the first stream with it. That stream needs no key.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use std::collections::HashMap;
    ///
    /// let fragment = stream!(|ids: Stream<u32>, names: Stream<(u32, char)>| {
    ///     ids.connect(names.broadcast()).enrich(
    ///         HashMap::new(),
    ///         |names, (id, name)| _ = names.insert(id, name),
    ///         |names, id| names.get(&id).copied(),
    ///     )
    /// });
    /// let (_, (ids, names), output) = Driver::start(fragment)?;
    /// ids.push_untimed(1);
    /// names.push_untimed((1, 'a'));
    /// ids.push_untimed(1);
    /// assert_eq!(output.records()?, [None, Some('a')]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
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
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// /// Emits the total so far.
    /// #[derive(Clone)]
    /// struct Total;
    ///
    /// impl KeyedProcess for Total {
    ///     type Key = ();
    ///     type In = u64;
    ///     type Out = u64;
    ///     type State = u64;
    ///
    ///     fn on_record(&self, amount: u64, total: &mut Option<u64>, context: &mut KeyedContext<(), u64>) -> Result {
    ///         context.emit(*total.insert(total.unwrap_or(0) + amount));
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let fragment = stream!(|a: Stream<u8>, b: Stream<u16>, c: Stream<u32>| {
    ///     a.key_by(|_| ()).connect(b.key_by(|_| ()), c.key_by(|_| ())).process(Total)
    /// });
    /// let (_, (a, b, c), output) = Driver::start(fragment)?;
    /// a.push_untimed(1);
    /// b.push_untimed(20);
    /// c.push_untimed(300);
    /// assert_eq!(output.records()?, [1, 21, 321]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn process<F, Tag: TimerTag, L: Local<F>>(
        mut self,
        function: F,
    ) -> (node!(Port<T, Others::Ports> => [F::Out]), Stream<F::Out, Time::And<Others::TimeAsSide>>)
    where
        F: KeyedProcess<Tag, L, Key = S::Key, In: From<T> + 'static>,
        Others: KeyedInputs<S::Key, Record: IntoAll<F::In>>,
    {
        let expiry = Expiry::take(&mut self.0.pending_options);
        let selector = EitherKey(self.0.partitioning.0.clone(), self.1.selector());
        let declaration = Declaration::new("process")
            .state(StateSpec::keyed::<S::Key>("state and timers"))
            .queryable(StateType::of::<F::State>(StateForm::Value));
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
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// /// Emits the total so far.
    /// #[derive(Clone)]
    /// struct Total;
    ///
    /// impl Process for Total {
    ///     type In = u64;
    ///     type Out = u64;
    ///     type State = u64;
    ///
    ///     fn on_record(&self, amount: u64, total: &mut Option<u64>, context: &mut Context<u64>) -> Result {
    ///         context.emit(*total.insert(total.unwrap_or(0) + amount));
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let fragment = stream!(|a: Stream<u8>, b: Stream<u16>, c: Stream<u32>| {
    ///     a.connect(b, c).process(Total)
    /// });
    /// let (_, (a, b, c), output) = Driver::start(fragment)?;
    /// a.push_untimed(1);
    /// b.push_untimed(20);
    /// c.push_untimed(300);
    /// assert_eq!(output.records()?, [1, 21, 321]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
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
