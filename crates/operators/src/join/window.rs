//! The window join and `co_group`: windows over two streams, whose channels share one valve.

use super::Pair;
use super::both_buffers::BothBuffers;
use crate::inputs::join_inputs;
use crate::late::LatePolicy;
use crate::partitioning::Keyed;
use crate::same_key::SameKey;
use crate::transform::FlatMap;
use crate::window::evictors::NoEvictor;
use crate::window::functions::WindowFunction;
use crate::window::general::WindowLogic;
use crate::window::paging::Buffer;
use crate::window::two_level::TwoLevel;
use crate::window::{Trigger, Window, WindowAssigner, WindowResult, Windowed};
use crate::{Either, MetBy, Outputs, Stream};
use millstream_core::time::TimeKind;
use millstream_core::{Data, Result, Stamp};
use millstream_runtime::StageContext;
use millstream_runtime::assembly::{Assembly, Stage};
use millstream_runtime::chain::{Both, Chains, Port, Ports};
use millstream_runtime::input::WatermarkMode;
use millstream_state::Pages;
use std::marker::PhantomData;

impl<A: 'static, Time: TimeKind, P> Stream<A, Time, P> {
    /// Puts the records of this stream and of `right` that have the same key into the same windows.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<(u32, char)>| {
    ///     orders
    ///         .key_by(|id| *id)
    ///         .window_join(payments.key_by(|payment| payment.0), tumbling(seconds(1)))
    ///         .inner(|id, payment| (*id, payment.1))
    /// });
    /// let (_, (orders, payments), output) = Driver::start(fragment)?;
    /// orders.push(1, 0);
    /// payments.push((1, 'a'), 500);
    /// payments.push((1, 'b'), 1_500);
    /// orders.end();
    /// payments.end();
    /// assert_eq!(output.records()?, [(1, 'a')]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "join")]
    pub fn window_join<B, TimeB, PB, W>(
        self,
        right: Stream<B, TimeB, PB>,
        assigner: W,
    ) -> Windowed<Pair<Self, Stream<B, TimeB, PB>>, W>
    where
        W: WindowAssigner<Either<A, B>>,
        W::Needs: MetBy<Time>,
        W::Needs: MetBy<TimeB>,
    {
        Windowed::new(Pair::new(self, right), assigner)
    }
}

impl<A, B, TimeA: TimeKind, TimeB: TimeKind, PA, PB, W, Tr, L: LatePolicy>
    Windowed<Pair<Stream<A, TimeA, PA>, Stream<B, TimeB, PB>>, W, Tr, NoEvictor, L>
where
    W: WindowAssigner<Either<A, B>>,
{
    /// Gives `evaluate` the records of both sides when a window fires. Either side may be empty.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<(u32, char)>| {
    ///     orders
    ///         .key_by(|id| *id)
    ///         .window_join(payments.key_by(|payment| payment.0), tumbling(seconds(1)))
    ///         .co_group(|orders, payments| (orders.len(), payments.len()))
    ///         .map(|group| group.value)
    /// });
    /// let (_, (orders, payments), output) = Driver::start(fragment)?;
    /// orders.push(1, 0);
    /// payments.push((1, 'a'), 500);
    /// payments.push((1, 'b'), 1_500);
    /// orders.end();
    /// payments.end();
    /// assert_eq!(output.records()?, [(1, 1), (0, 1)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "cogroup")]
    #[track_caller]
    pub fn co_group<V: 'static, F>(
        self,
        evaluate: F,
    ) -> (
        node!(ports!(A, B) => Port<WindowResult<PA::Key, V>, L::Ports<Either<A, B>>>),
        L::Outputs<WindowResult<PA::Key, V>, Either<A, B>, TimeA::And<TimeB>>,
    )
    where
        A: Data + Clone,
        B: Data + Clone,
        PA: Keyed<A>,
        PB: Keyed<B, Key: SameKey<PA::Key>>,
        Tr: Trigger<Either<A, B>>,
        F: Fn(&[A], &[B]) -> V + Clone + Send + 'static,
    {
        self.over_both_sides(evaluate)
    }

    /// The handles `H` are those of the stage once it is complete, which may have another first output.
    #[track_caller]
    fn over_both_sides<V: 'static, F, H: Outputs>(
        self,
        evaluate: F,
    ) -> (node!(ports!(A, B) => Port<WindowResult<PA::Key, V>, L::Ports<Either<A, B>>>), H)
    where
        A: Data + Clone,
        B: Data + Clone,
        PA: Keyed<A>,
        PB: Keyed<B, Key: SameKey<PA::Key>>,
        Tr: Trigger<Either<A, B>>,
        F: Fn(&[A], &[B]) -> V + Clone + Send + 'static,
    {
        let (selector, spec) = (self.input.selector(), self.spec);
        let has_event_time = TimeA::IS_EVENT_TIME && TimeB::IS_EVENT_TIME;
        let declaration = spec.declare::<Either<A, B>, PA::Key>("window_join", "both sides", has_event_time);
        let outputs = H::of(&declaration);
        let make = move |context: &StageContext| {
            TwoLevel::new(
                WindowLogic::new(selector.clone(), &spec, BothSides(evaluate.clone()), context),
                Default::default(),
                context,
            )
        };
        let (node, _): (_, L::Outputs<WindowResult<PA::Key, V>, Either<A, B>, TimeA>) =
            join_inputs(self.input, WatermarkMode::SharedValve, declaration, make);
        (node, outputs)
    }

    /// Emits the result of `join` for every left and right record that share a window, when it fires.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|left: Stream<char, EventTime>, right: Stream<u32>| {
    ///     left.key_by(|_| ()).window_join(right.key_by(|_| ()), tumbling(seconds(1))).inner(|l, r| (*l, *r))
    /// });
    /// let (_, (left, right), output) = Driver::start(fragment)?;
    /// left.push('a', 0);
    /// right.push(1, 100);
    /// right.push(2, 200);
    /// left.watermark(999);
    /// right.watermark(999);
    /// assert_eq!(output.records()?, [('a', 1), ('a', 2)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn inner<U: 'static, F>(
        self,
        join: F,
    ) -> (node!(ports!(A, B) => Port<U, L::Ports<Either<A, B>>>), L::Outputs<U, Either<A, B>, TimeA::And<TimeB>>)
    where
        A: Data + Clone,
        B: Data + Clone,
        PA: Keyed<A>,
        PB: Keyed<B, Key: SameKey<PA::Key>>,
        Tr: Trigger<Either<A, B>>,
        F: Fn(&A, &B) -> U + Clone + Send + 'static,
    {
        // The pairs are made one at a time after the window, because there may be far more of them than records.
        let copy =
            |left: &[A], right: &[B]| (!left.is_empty() && !right.is_empty()).then(|| (left.to_vec(), right.to_vec()));
        let pairs = move |group: WindowResult<PA::Key, Option<(Vec<A>, Vec<B>)>>| {
            let ((left, right), join) = (group.value.unwrap_or_default(), join.clone());
            (0..left.len() * right.len()).map(move |pair| join(&left[pair / right.len()], &right[pair % right.len()]))
        };
        let (node, outputs) = self.over_both_sides(copy);
        (node.extended(|stage| Expanded { stage, expand: pairs, between: PhantomData }), outputs)
    }
}

#[derive(Clone)]
struct BothSides<F>(F);

impl<K, A: Data + Clone, B: Data + Clone, V: 'static, F> WindowFunction<K, Either<A, B>> for BothSides<F>
where
    F: Fn(&[A], &[B]) -> V + Clone + Send + 'static,
{
    const KEEPS: &str = "both sides";
    type Contents = BothBuffers<A, B>;
    type Paging = Pages<BothBuffers<A, B>>;
    type Value = V;

    fn add(&self, contents: &mut Option<Self::Contents>, record: &Either<A, B>, stamp: Stamp) {
        WindowFunction::<K, _>::add_last(self, contents, record.clone(), stamp);
    }

    #[inline(always)]
    fn add_last(&self, contents: &mut Option<Self::Contents>, record: Either<A, B>, _: Stamp) -> Option<Either<A, B>> {
        let BothBuffers { left, right, .. } = contents.get_or_insert_default();
        match record {
            Either::Left(a) => left.push(a),
            Either::Right(b) => right.push(b),
        }
        None
    }

    fn merge(&self, mut earlier: Self::Contents, later: Self::Contents) -> Self::Contents {
        earlier.append(later);
        earlier
    }

    #[inline(always)]
    fn fire(&self, _: &K, _: Window, contents: &mut Option<Self::Contents>) -> Result<Option<V>> {
        Ok(contents.as_ref().map(|both| self.0(&both.left, &both.right)))
    }
}

/// A stage whose first output, of type `M`, passes through a `flat_map`.
struct Expanded<S, F, M> {
    stage: S,
    expand: F,
    between: PhantomData<fn(M)>,
}

impl<S: Clone, F: Clone, M> Clone for Expanded<S, F, M> {
    fn clone(&self) -> Self {
        Expanded { stage: self.stage.clone(), expand: self.expand.clone(), between: PhantomData }
    }
}

impl<I: Ports, Rest: Ports, M: 'static, R, S, F> Stage<I, Port<R::Item, Rest>> for Expanded<S, F, M>
where
    S: Stage<I, Port<M, Rest>>,
    R: Iterator + 'static,
    F: Fn(M) -> R + Clone + Send + 'static,
{
    fn attach<N: Chains<Port<R::Item, Rest>>>(
        &self,
        next: N,
        assembly: &mut Assembly,
    ) -> impl Chains<I> + use<I, Rest, M, R, S, F, N> {
        let (context, (first, rest)) = (assembly.context(), next.split());
        let expand = FlatMap::new(self.expand.clone(), &context);
        self.stage.attach(Both(Assembly::link(context, expand, first), rest), assembly)
    }
}
