//! Operators that emit at most one record for each, and so never pause.

use crate::Either;
use millstream_core::{Result, Stamp, Timestamp};
use millstream_runtime::chain::{Chains, Filtered, Flow, Lifecycle, Mapped, Operator, Port, Push, Run};
use millstream_runtime::{RoomWatch, StageContext};

pub(crate) struct Map<F>(pub F);

impl<F> Lifecycle for Map<F> {}

impl<T, U: 'static, F: Fn(T) -> U + 'static> Operator<T, Port<U>> for Map<F> {
    const IMMEDIATE: bool = true;

    #[inline(always)]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Port<U>>) -> Result<Flow> {
        out.emit((self.0)(record), stamp);
        Ok(Flow::Ready)
    }

    #[inline]
    fn records(
        &mut self,
        run: impl Run<T>,
        room: RoomWatch,
        context: &StageContext,
        out: &mut impl Chains<Port<U>>,
    ) -> Result<Flow> {
        out.first().push_run(Mapped::new(run, &self.0, context), room);
        Ok(Flow::Ready)
    }
}

pub(crate) struct FilterMap<F>(pub F);

impl<F> Lifecycle for FilterMap<F> {}

impl<T, U: 'static, F: Fn(T) -> Option<U> + 'static> Operator<T, Port<U>> for FilterMap<F> {
    const IMMEDIATE: bool = true;

    #[inline(always)]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Port<U>>) -> Result<Flow> {
        if let Some(mapped) = (self.0)(record) {
            out.emit(mapped, stamp);
        }
        Ok(Flow::Ready)
    }

    #[inline]
    fn records(
        &mut self,
        run: impl Run<T>,
        room: RoomWatch,
        context: &StageContext,
        out: &mut impl Chains<Port<U>>,
    ) -> Result<Flow> {
        out.first().push_run(Filtered::new(run, &self.0, context), room);
        Ok(Flow::Ready)
    }
}

pub(crate) struct Fork<F>(pub F);

impl<F> Lifecycle for Fork<F> {}

impl<T, A: 'static, B: 'static, F: Fn(T) -> Either<A, B> + 'static> Operator<T, ports!(A, B)> for Fork<F> {
    const IMMEDIATE: bool = true;

    #[inline(always)]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<ports!(A, B)>) -> Result<Flow> {
        match (self.0)(record) {
            Either::Left(first) => out.emit(first, stamp),
            Either::Right(second) => out.rest().emit(second, stamp),
        }
        Ok(Flow::Ready)
    }
}

pub(super) struct WithTimestamp;

impl Lifecycle for WithTimestamp {}

impl<T: 'static> Operator<T, Port<(T, Timestamp)>> for WithTimestamp {
    #[inline]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Port<(T, Timestamp)>>) -> Result<Flow> {
        out.emit((record, stamp.required()?), stamp);
        Ok(Flow::Ready)
    }
}
