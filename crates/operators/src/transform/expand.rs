//! Operators that emit any number of records for each, and pause when the chain after them is full.

use millstream_core::{Result, Stamp};
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port, Push, Run};
use millstream_runtime::{RoomWatch, StageContext};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::task::Poll;

/// Most records expand to a few, which go out without the cost of a budget.
const FREE_RECORDS: usize = 32;

/// Emits from `records` for as long as is fair. It is `Paused` if some may be left.
#[inline(always)]
fn emit_some<U: 'static>(
    records: &mut impl Iterator<Item = U>,
    stamp: Stamp,
    out: &mut impl Chains<Port<U>>,
    context: &StageContext,
) -> Flow {
    let (mut free, mut budget) = (FREE_RECORDS, None);
    while out.has_room() {
        if free > 0 {
            free -= 1;
        } else if !budget.get_or_insert_with(|| context.budget()).spend() {
            break;
        }
        match records.next() {
            Some(record) => out.emit(record, stamp),
            None => return Flow::Ready,
        }
    }
    Flow::Paused
}

fn ready_if(is_ready: bool) -> Result<Poll<()>> {
    Ok(if is_ready { Poll::Ready(()) } else { Poll::Pending })
}

pub(crate) struct FlatMap<F, I> {
    map: F,
    unfinished: Option<(I, Stamp)>,
    context: StageContext,
}

impl<F, I> FlatMap<F, I> {
    pub fn new(map: F, context: &StageContext) -> Self {
        FlatMap { map, unfinished: None, context: context.clone() }
    }
}

impl<F, I: Iterator<Item: 'static>> FlatMap<F, I> {
    #[inline(always)]
    fn emit(&mut self, mut records: I, stamp: Stamp, out: &mut impl Chains<Port<I::Item>>) -> Flow {
        let flow = emit_some(&mut records, stamp, out, &self.context);
        if flow == Flow::Paused {
            self.unfinished = Some((records, stamp));
        }
        flow
    }
}

impl<F, I> Lifecycle for FlatMap<F, I> {}

impl<T, I, F> Operator<T, Port<I::Item>> for FlatMap<F, I::IntoIter>
where
    I: IntoIterator<Item: 'static, IntoIter: 'static>,
    F: Fn(T) -> I + 'static,
{
    #[inline]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Port<I::Item>>) -> Result<Flow> {
        Ok(self.emit((self.map)(record).into_iter(), stamp, out))
    }

    #[inline]
    fn records(
        &mut self,
        run: impl Run<T>,
        room: RoomWatch,
        _: &StageContext,
        out: &mut impl Chains<Port<I::Item>>,
    ) -> Result<Flow> {
        out.first().push_run(Expanding { run, operator: self, input: PhantomData }, room);
        Ok(if self.unfinished.is_some() { Flow::Paused } else { Flow::Ready })
    }

    fn resume(&mut self, out: &mut impl Chains<Port<I::Item>>) -> Result<Flow> {
        Ok(self.unfinished.take().map_or(Flow::Ready, |(records, stamp)| self.emit(records, stamp, out)))
    }

    fn prepare_barrier(&mut self, _: &mut impl Chains<Port<I::Item>>) -> Result<Poll<()>> {
        ready_if(self.unfinished.is_none())
    }
}

/// A run whose records pass through a [`FlatMap`]. If it is stopped, the operator keeps the rest of the last expansion.
struct Expanding<'a, R, F, I, T> {
    run: R,
    operator: &'a mut FlatMap<F, I>,
    input: PhantomData<T>,
}

impl<T, R: Run<T>, I: IntoIterator, F: Fn(T) -> I> Run<I::Item> for Expanding<'_, R, F, I::IntoIter, T> {
    #[inline(always)]
    fn feed(self, mut take: impl FnMut(I::Item, Stamp) -> bool) -> usize {
        let FlatMap { map, unfinished, context } = self.operator;
        let (mut given, mut budget) = (0, context.budget());
        self.run.feed(
            #[inline(always)]
            |record, stamp| {
                let (mut records, last_free) = (context.blaming(|| map(record).into_iter()), given + FREE_RECORDS);
                while let Some(record) = context.blaming(
                    #[inline(always)]
                    || records.next(),
                ) {
                    given += 1;
                    if !take(record, stamp) || (given >= last_free && !budget.spend()) {
                        *unfinished = Some((records, stamp));
                        return false;
                    }
                }
                true
            },
        );
        given
    }
}

/// Collects the output of one call of [`flat_map_with`](crate::Stream::flat_map_with).
#[derive(Debug)]
pub struct Emitter<T>(VecDeque<T>);

impl<T> Emitter<T> {
    /// Emits a record.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.0.push_back(record);
    }
}

impl<T> Extend<T> for Emitter<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        self.0.extend(records);
    }
}

pub(crate) struct Emitting<F, U> {
    emit: F,
    emitted: Emitter<U>,
    stamp: Stamp,
    context: StageContext,
}

impl<F, U> Emitting<F, U> {
    pub fn new(emit: F, context: &StageContext) -> Self {
        Emitting { emit, emitted: Emitter(VecDeque::new()), stamp: Stamp::NONE, context: context.clone() }
    }
}

impl<F, U> Lifecycle for Emitting<F, U> {}

impl<T, U: 'static, F: Fn(T, &mut Emitter<U>) + 'static> Operator<T, Port<U>> for Emitting<F, U> {
    #[inline]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Port<U>>) -> Result<Flow> {
        (self.emit)(record, &mut self.emitted);
        self.stamp = stamp;
        self.resume(out)
    }

    #[inline]
    fn resume(&mut self, out: &mut impl Chains<Port<U>>) -> Result<Flow> {
        emit_some(&mut std::iter::from_fn(|| self.emitted.0.pop_front()), self.stamp, out, &self.context);
        Ok(if self.emitted.0.is_empty() { Flow::Ready } else { Flow::Paused })
    }

    fn prepare_barrier(&mut self, _: &mut impl Chains<Port<U>>) -> Result<Poll<()>> {
        ready_if(self.emitted.0.is_empty())
    }
}
