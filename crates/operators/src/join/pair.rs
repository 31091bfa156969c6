//! Two streams as the inputs of one stage, and the key that they share.

use crate::inputs::{Inputs, Merge};
use crate::partitioning::{Keyed, Partitioning};
use crate::same_key::SameKey;
use crate::{Either, Stream};
use millstream_core::plan::Declaration;
use millstream_core::time::TimeKind;
use millstream_core::{Data, KeySelector};
use millstream_runtime::assembly::TaskBuilder;
use millstream_runtime::chain::{Chains, Push};

/// The selector of a record that comes from one of two streams.
#[derive(Clone)]
pub struct EitherKey<L, R>(pub(crate) L, pub(crate) R);

impl<A, B, L: KeySelector<A>, R: KeySelector<B, Key: SameKey<L::Key>>> KeySelector<Either<A, B>> for EitherKey<L, R> {
    type Key = L::Key;

    #[inline(always)]
    fn select<'a>(&'a mut self, record: &'a Either<A, B>) -> &'a L::Key {
        match record {
            Either::Left(left) => self.0.select(left),
            Either::Right(right) => self.1.select(right).as_key(),
        }
    }
}

/// Two streams, whose records a stage sees as a plain [`Either`].
#[derive(Clone)]
pub struct Pair<L, R>(pub(crate) (L, (R, ())));

impl<A, B, TimeA, TimeB, PA, PB> Pair<Stream<A, TimeA, PA>, Stream<B, TimeB, PB>> {
    pub(crate) fn new(left: Stream<A, TimeA, PA>, right: Stream<B, TimeB, PB>) -> Self {
        Pair((left, (right, ())))
    }

    pub(crate) fn selector(&self) -> EitherKey<PA::Selector, PB::Selector>
    where
        PA: Keyed<A>,
        PB: Keyed<B>,
    {
        let (left, (right, ())) = &self.0;
        EitherKey(left.partitioning.selector(), right.partitioning.selector())
    }
}

impl<A: Data, B: Data, TimeA: TimeKind, TimeB: TimeKind, PA: Partitioning<A>, PB: Partitioning<B>> Inputs
    for Pair<Stream<A, TimeA, PA>, Stream<B, TimeB, PB>>
{
    const IS_SINGLE: bool = PA::IS_SINGLE && PB::IS_SINGLE;
    type Record = Either<A, B>;
    type Ports = ports!(A, B);
    type TimeAsSide = <PA::TimeAsSide<TimeA> as TimeKind>::And<PB::TimeAsSide<TimeB>>;

    fn has_event_time(&self) -> bool {
        self.0.has_event_time()
    }

    fn feed(&self, declaration: Declaration) -> Declaration {
        self.0.feed(declaration)
    }

    fn attach<In: 'static, C: Push<In>, W: Fn(Either<A, B>) -> In + Copy + 'static>(
        &self,
        task: &mut TaskBuilder<'_, In, C>,
        merge: Merge,
        wrap: W,
    ) -> impl Chains<Self::Ports> + use<A, B, TimeA, TimeB, PA, PB, In, C, W> {
        self.0.attach(task, merge, move |record| wrap(record.map_right(|Either::Left(right)| right)))
    }
}
