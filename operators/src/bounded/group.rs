//! One accumulator for each key.

use super::staged::{Gather, emit_all};
use super::{Table, owns};
use millstream_runtime::chain::Push;
use millstream_runtime::{Data, KeySelector, StageContext, Subtask};
use serde::Serialize;
use std::marker::PhantomData;
use std::vec::IntoIter;

pub(super) struct Grouping<T, S: KeySelector<T>, A, Step, Finish> {
    selector: S,
    step: Step,
    finish: Finish,
    /// An accumulator is missing only while `step` has it.
    groups: Table<S::Key, (S::Key, Option<A>)>,
    sealed: IntoIter<(S::Key, Option<A>)>,
    records: PhantomData<T>,
}

impl<T, S: KeySelector<T>, A, Step, Finish> Grouping<T, S, A, Step, Finish> {
    pub fn new<U>(selector: S, step: Step, finish: Finish) -> Self
    where
        Step: Fn(Option<A>, T) -> A,
        Finish: Fn(S::Key, A) -> U,
    {
        Grouping { selector, step, finish, groups: Table::default(), sealed: IntoIter::default(), records: PhantomData }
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
    fn add(&mut self, record: T) -> bool {
        let key = self.selector.select(&record);
        let place = self.groups.find(key).unwrap_or_else(|| self.groups.insert(key.clone(), (key.clone(), None)));
        let accumulator = &mut self.groups.values[place].1;
        *accumulator = Some((self.step)(accumulator.take(), record));
        false
    }

    fn seal(&mut self) {
        self.sealed = self.groups.take().into_iter();
    }

    fn emit(&mut self, out: &mut impl Push<U>, context: &StageContext) -> bool {
        let mut results = self.sealed.by_ref().filter_map(|(key, accumulator)| Some((self.finish)(key, accumulator?)));
        emit_all(&mut results, out, context)
    }

    fn reset(&mut self, is_last: bool) {
        self.sealed = IntoIter::default();
        if is_last {
            self.groups = Table::default();
        }
    }

    fn contents(&self) -> impl Serialize {
        &self.groups.values
    }

    fn restore(&mut self, groups: Self::Contents, _: usize, subtask: Subtask) {
        for group in groups.into_iter().filter(|(key, _)| owns(subtask, key)) {
            self.groups.insert(group.0.clone(), group);
        }
    }
}
