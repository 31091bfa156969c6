//! What a callback of a process function can see and do.

use super::Local;
use super::collections::SubtaskCollections;
use crate::keyed::expiry::Owner;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::{Counter, Gauge, Histogram};
use millstream_core::{Result, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::snapshot::Snapshot;
use millstream_runtime::timers::{TimerTag, Timers};
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// Lent to a callback that has no key. What it emits goes on when the callback has returned.
pub struct Context<Out, L = ()> {
    emitted: Vec<(Out, Stamp)>,
    stamp: Stamp,
    watermark: Timestamp,
    stage: StageContext,
    local: L,
    pub(super) collections: SubtaskCollections,
    instruments: (Handles<Counter>, Handles<Gauge>, Handles<Histogram>),
}

/// The metrics of one sort that a function has named so far. They are few, so a search beats a hash.
#[derive(Default)]
struct Handles<T>(Vec<(&'static str, T)>);

impl<T> Handles<T> {
    #[inline]
    fn get(&mut self, name: &'static str, register: impl FnOnce() -> T) -> &T {
        let place = self.0.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            self.0.push((name, register()));
            self.0.len() - 1
        });
        &self.0[place].1
    }
}

impl<Out, L> Context<Out, L> {
    /// Emits a record with the timestamp of this callback.
    #[inline]
    pub fn emit(&mut self, record: Out) {
        self.emitted.push((record, self.stamp));
    }

    /// Emits a record with a timestamp of its own. One at or behind the watermark is late for the stages after this.
    pub fn emit_at(&mut self, record: Out, time: Timestamp) {
        self.emitted.push((record, Stamp::at(time)));
    }

    /// The event time of the record, event timer or watermark that is being handled.
    #[inline]
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.stamp.get()
    }

    /// Like [`timestamp`](Context::timestamp), for a function that cannot work without event time.
    #[inline]
    pub fn event_time(&self) -> Result<Timestamp> {
        self.stamp.required()
    }

    /// How far event time has got.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// The processing time.
    pub fn now(&self) -> Timestamp {
        self.stage.now()
    }

    /// The subtask's [`Local`] value.
    pub fn local(&mut self) -> &mut L {
        &mut self.local
    }

    /// The subtask's counter of that name. A name has lower-case letters, digits and `_`; any other fails the job.
    #[inline]
    pub fn counter(&mut self, name: &'static str) -> &Counter {
        self.instruments.0.get(name, || self.stage.counter(name))
    }

    /// The subtask's gauge of that name.
    #[inline]
    pub fn gauge(&mut self, name: &'static str) -> &Gauge {
        self.instruments.1.get(name, || self.stage.gauge(name))
    }

    /// The subtask's histogram of that name. The first call sets the upper bounds of its buckets, which must rise.
    #[inline]
    pub fn histogram(&mut self, name: &'static str, bounds: &[f64]) -> &Histogram {
        self.instruments.2.get(name, || self.stage.histogram(name, bounds))
    }

    /// The subtask that runs the function.
    pub fn stage(&self) -> &StageContext {
        &self.stage
    }
}

/// Lent to a callback that has a key. It can also do all that a [`Context`] can.
pub struct KeyedContext<'a, K, Out, Tag = (), L = ()> {
    key: &'a K,
    /// Shared, so that the argument of `event_timers().set(..)` can read the context. Each borrow ends within a method.
    pub(super) timers: RefCell<&'a mut Timers<Owner<Tag>>>,
    context: &'a mut Context<Out, L>,
}

impl<'a, K, Out, Tag, L> KeyedContext<'a, K, Out, Tag, L> {
    #[inline(always)]
    pub(super) fn new(key: &'a K, timers: &'a mut Timers<Owner<Tag>>, context: &'a mut Context<Out, L>) -> Self {
        KeyedContext { key, timers: RefCell::new(timers), context }
    }

    /// The key.
    #[inline]
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// Emits a record with the timestamp of this callback.
    // Through `DerefMut`, the argument could not read the context.
    #[inline]
    pub fn emit(&mut self, record: Out) {
        self.context.emit(record);
    }

    /// See [`Context::emit_at`].
    pub fn emit_at(&mut self, record: Out, time: Timestamp) {
        self.context.emit_at(record, time);
    }

    /// The key's event timers that have this tag.
    #[inline]
    pub fn tagged_event_timers(&self, tag: Tag) -> TimerHandle<'_, 'a, Tag> {
        TimerHandle { timers: &self.timers, domain: TimeDomain::Event, owner: Owner::User(tag) }
    }

    /// The key's processing timers that have this tag.
    #[inline]
    pub fn tagged_processing_timers(&self, tag: Tag) -> TimerHandle<'_, 'a, Tag> {
        TimerHandle { timers: &self.timers, domain: TimeDomain::Processing, owner: Owner::User(tag) }
    }
}

impl<'a, K, Out, L> KeyedContext<'a, K, Out, (), L> {
    /// The key's event timers. Each fires when the watermark reaches its time.
    #[inline]
    pub fn event_timers(&self) -> TimerHandle<'_, 'a> {
        self.tagged_event_timers(())
    }

    /// The key's processing timers. Each fires when the clock has passed its time, unless the input ends first.
    #[inline]
    pub fn processing_timers(&self) -> TimerHandle<'_, 'a> {
        self.tagged_processing_timers(())
    }
}

impl<K, Out, Tag, L> Deref for KeyedContext<'_, K, Out, Tag, L> {
    type Target = Context<Out, L>;

    #[inline]
    fn deref(&self) -> &Context<Out, L> {
        self.context
    }
}

impl<K, Out, Tag, L> DerefMut for KeyedContext<'_, K, Out, Tag, L> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Context<Out, L> {
        self.context
    }
}

/// The timers of one key, time domain and tag.
#[must_use]
pub struct TimerHandle<'context, 'a, Tag = ()> {
    timers: &'context RefCell<&'a mut Timers<Owner<Tag>>>,
    domain: TimeDomain,
    owner: Owner<Tag>,
}

impl<Tag: TimerTag> TimerHandle<'_, '_, Tag> {
    /// Adds a timer. Setting one time twice sets one timer.
    #[inline(always)]
    pub fn set(self, time: Timestamp) {
        self.timers.borrow_mut().of(self.domain).set(time, self.owner);
    }

    /// Deletes the timer at `time`, if there is one.
    #[inline(always)]
    pub fn delete(self, time: Timestamp) {
        self.timers.borrow_mut().of(self.domain).delete(time, self.owner);
    }

    /// Leaves just one timer, at `time`.
    #[inline(always)]
    pub fn move_to(self, time: Timestamp) {
        self.timers.borrow_mut().of(self.domain).reset(Some(time), self.owner);
    }

    /// Leaves just one timer: at `time`, or at the latest of those that are set if that is later.
    #[inline(always)]
    pub fn postpone_to(self, time: Timestamp) {
        self.timers.borrow_mut().of(self.domain).postpone(time, self.owner);
    }

    /// Deletes them all.
    #[inline(always)]
    pub fn cancel(self) {
        self.timers.borrow_mut().of(self.domain).reset(None, self.owner);
    }

    /// The time of the earliest.
    pub fn earliest(self) -> Option<Timestamp> {
        self.timers.borrow_mut().of(self.domain).earliest_of(&self.owner)
    }
}

/// A function with the context of one subtask, which exists from `open` to `close`.
pub(crate) struct Running<F, Out, L> {
    pub function: F,
    pub stage: StageContext,
    pub(super) collections: SubtaskCollections,
    context: Option<Context<Out, L>>,
}

impl<F, Out: 'static, L> Running<F, Out, L> {
    pub fn new(function: F, stage: &StageContext) -> Self {
        Running { function, stage: stage.clone(), collections: SubtaskCollections::new(stage), context: None }
    }

    /// Runs a callback, and then passes on what it emitted.
    #[inline(always)]
    pub fn call<R>(
        &mut self,
        stamp: Stamp,
        watermark: Timestamp,
        out: &mut impl Chains<Port<Out>>,
        callback: impl FnOnce(&F, &mut Context<Out, L>) -> Result<R>,
    ) -> Result<R> {
        let context = self.context.as_mut().ok_or("its function is not open")?;
        (context.stamp, context.watermark) = (stamp, watermark);
        let result = callback(&self.function, context)?;
        if context.emitted.len() > 1 {
            emit_all(&mut context.emitted, out);
        } else if let Some((record, stamp)) = context.emitted.pop() {
            out.emit(record, stamp);
        }
        Ok(result)
    }

    fn with_local(&mut self, call: impl FnOnce(&mut L) -> Result) -> Result {
        self.context.as_mut().map_or(Ok(()), |context| call(&mut context.local))
    }
}

#[inline(never)]
fn emit_all<Out: 'static>(emitted: &mut Vec<(Out, Stamp)>, out: &mut impl Chains<Port<Out>>) {
    emitted.drain(..).for_each(|(record, stamp)| out.emit(record, stamp));
}

impl<F, Out: 'static, L: Local<F>> Lifecycle for Running<F, Out, L> {
    fn open(&mut self) -> Result {
        let (local, stage) = (L::open(&self.function, &self.stage)?, self.stage.clone());
        let ((emitted, instruments), collections) = (Default::default(), self.collections.clone());
        let (stamp, watermark) = (Stamp::NONE, Timestamp::MIN);
        self.context = Some(Context { emitted, instruments, stamp, watermark, stage, local, collections });
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.with_local(|local| local.snapshot(snapshot.barrier().id))
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        self.with_local(|local| local.checkpoint_completed(id))
    }

    fn checkpoint_aborted(&mut self, id: CheckpointId) -> Result {
        self.with_local(|local| local.checkpoint_aborted(id))
    }

    fn close(&mut self) -> Result {
        self.context.take().map_or(Ok(()), |context| context.local.close())
    }
}

/// The methods of [`Lifecycle`] that only the [`Running`] function in the given field cares about.
macro_rules! delegate_to_running {
    ($($field:ident).+) => {
        fn open(&mut self) -> Result {
            self.$($field).+.open()
        }

        fn checkpoint_completed(&mut self, id: millstream_core::checkpoint::CheckpointId) -> Result {
            self.$($field).+.checkpoint_completed(id)
        }

        fn checkpoint_aborted(&mut self, id: millstream_core::checkpoint::CheckpointId) -> Result {
            self.$($field).+.checkpoint_aborted(id)
        }

        fn close(&mut self) -> Result {
            self.$($field).+.close()
        }
    };
}

pub(super) use delegate_to_running;
