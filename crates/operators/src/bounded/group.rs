//! One accumulator for each key.

use super::sorted::ByKey;
use super::staged::{Gather, emit_all};
use super::{Lookups, Table, owns};
use millstream_core::{Data, KeySelector, Result, Stamp, Subtask};
use millstream_runtime::StageContext;
use millstream_runtime::chain::Push;
use serde::Serialize;
use std::vec::IntoIter;

pub(super) struct Grouping<T, S: KeySelector<T>, A, Step, Finish> {
    selector: S,
    step: Step,
    finish: Finish,
    /// An accumulator is missing only while `step` has it.
    groups: Table<S::Key, Option<A>>,
    sealed: IntoIter<(S::Key, Option<A>)>,
    waiting: Lookups<T>,
}

impl<T, S: KeySelector<T>, A, Step, Finish> Grouping<T, S, A, Step, Finish> {
    pub fn new<U>(selector: S, step: Step, finish: Finish) -> Self
    where
        Step: Fn(Option<A>, T) -> A,
        Finish: Fn(S::Key, A) -> U,
    {
        Grouping {
            selector,
            step,
            finish,
            groups: Table::default(),
            sealed: IntoIter::default(),
            waiting: Lookups::default(),
        }
    }

    #[inline(never)]
    fn add_waiting(&mut self)
    where
        Step: Fn(Option<A>, T) -> A,
    {
        for (record, place) in self.waiting.drain(&mut self.groups, &mut self.selector) {
            let accumulator = match place {
                Some(place) => self.groups.at(place),
                None => self.groups.value(self.selector.select(&record), || None),
            };
            *accumulator = Some((self.step)(accumulator.take(), record));
        }
    }
}

impl<T: 'static, S: KeySelector<T>, A: Data, U: 'static, Step, Finish> Gather for Grouping<T, S, A, Step, Finish>
where
    Step: Fn(Option<A>, T) -> A + 'static,
    Finish: Fn(S::Key, A) -> U + 'static,
{
    type In = T;
    type Out = U;
    type Contents = Vec<(S::Key, Option<A>)>;

    #[inline]
    fn add(&mut self, record: T, _: Stamp) -> Result<bool> {
        if self.waiting.push(record) {
            self.add_waiting();
        }
        Ok(false)
    }

    fn seal(&mut self) -> Result {
        self.add_waiting();
        // The next round is likely to be as large.
        let next = Table::with_room_for(self.groups.len());
        self.sealed = std::mem::replace(&mut self.groups, next).into_entries().into_iter();
        Ok(())
    }

    fn emit(&mut self, out: &mut impl Push<U>, context: &StageContext) -> Result<bool> {
        let mut results = self.sealed.by_ref().filter_map(|(key, accumulator)| Some((self.finish)(key, accumulator?)));
        Ok(emit_all(&mut results, out, context))
    }

    fn reset(&mut self, is_last: bool) {
        self.sealed = IntoIter::default();
        if is_last {
            self.groups = Table::default();
        }
    }

    fn contents(&mut self) -> impl Serialize {
        self.add_waiting();
        self.groups.entries()
    }

    fn restore(&mut self, groups: Self::Contents, _: usize, subtask: Subtask) {
        for (key, accumulator) in groups.into_iter().filter(|(key, _)| owns(subtask, key)) {
            self.groups.insert(&key, accumulator);
        }
    }
}

impl<T: Data, S: KeySelector<T>, A: Data, U: 'static, Step, Finish> ByKey for Grouping<T, S, A, Step, Finish>
where
    Step: Fn(Option<A>, T) -> A + 'static,
    Finish: Fn(S::Key, A) -> U + 'static,
{
    type Key = S::Key;

    fn place<'a>(&'a mut self, record: &'a T, stamp: Stamp) -> (&'a S::Key, Stamp) {
        (self.selector.select(record), stamp)
    }
}
