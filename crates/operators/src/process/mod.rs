//! Process functions: your own logic, with state and timers.
//!
//! Every callback takes `&self`, so whatever must survive a crash has to be in the state that it is lent. State is
//! `None` until it is set, and setting it to `None` again frees it.

mod broadcast;
mod collections;
mod context;
mod keyed;
mod lender;
mod local;
mod plain;

pub use broadcast::BroadcastProcess;
pub(crate) use broadcast::{BroadcastLogic, Enrich};
pub use collections::{ListState, MapState};
pub use context::{Context, KeyedContext, TimerHandle};
pub use keyed::{CoProcess, KeyedProcess};
pub(crate) use keyed::{ProcessLogic, ToCo, ToKeyed};
pub use local::Local;
pub use millstream_runtime::timers::Timer;
pub use millstream_state::Visit;
pub(crate) use plain::PlainOperator;
pub use plain::Process;

use crate::Stream;
use crate::keyed::expiry::Expiry;
use crate::partitioning::{Partitioning, Unkeyed};
use millstream_core::plan::{Declaration, StateForm, StateSpec, StateType};
use millstream_core::time::TimeKind;
use millstream_core::{Data, KeySelector};
use millstream_runtime::exchange::ByKey;
use millstream_runtime::timers::TimerTag;
use millstream_state::KeyedOperator;

impl<T: 'static, Time: TimeKind, S: KeySelector<T>> Stream<T, Time, ByKey<S>> {
    /// Runs a [`KeyedProcess`], whose own example has a timer.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// /// Emits the second record of each key.
    /// #[derive(Clone)]
    /// struct Second;
    ///
    /// impl KeyedProcess for Second {
    ///     type Key = char;
    ///     type In = (char, u32);
    ///     type Out = u32;
    ///     type State = u32;
    ///
    ///     fn on_record(&self, sale: Self::In, n: &mut Option<u32>, context: &mut KeyedContext<char, u32>) -> Result {
    ///         if *n.insert(n.unwrap_or(0) + 1) == 2 {
    ///             context.emit(sale.1);
    ///         }
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 1), ('b', 5), ('a', 2)]))
    ///         .key_by(|sale| sale.0)
    ///         .process(Second)
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [2]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn process<F, Tag: TimerTag, L: Local<F>>(
        mut self,
        function: F,
    ) -> (node!([T] => [F::Out]), Stream<F::Out, Time>)
    where
        T: Data,
        F: KeyedProcess<Tag, L, Key = S::Key, In = T>,
    {
        let (selector, expiry) = (self.partitioning.0.clone(), Expiry::take(&mut self.pending_options));
        let declaration = Declaration::new("process")
            .state(StateSpec::keyed::<S::Key>("state and timers"))
            .queryable(StateType::of::<F::State>(StateForm::Value));
        self.then(expiry.declare(declaration), move |context| {
            let dispatch = ToKeyed(|record: T| record);
            let logic =
                ProcessLogic::<_, _, _, _, Tag, L>::new(selector.clone(), function.clone(), dispatch, expiry, context);
            KeyedOperator::new(logic, context).sortable(Default::default())
        })
    }
}

impl<T: 'static, Time: TimeKind, P: Unkeyed> Stream<T, Time, P> {
    /// Runs a [`Process`].
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// /// Numbers the records of each subtask.
    /// #[derive(Clone)]
    /// struct Number;
    ///
    /// impl Process for Number {
    ///     type In = char;
    ///     type Out = (u32, char);
    ///     type State = u32;
    ///
    ///     fn on_record(&self, letter: char, seen: &mut Option<u32>, context: &mut Context<Self::Out>) -> Result {
    ///         context.emit((*seen.insert(seen.unwrap_or(0) + 1), letter));
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter("ab".chars())).process(Number).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [(1, 'a'), (2, 'b')]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn process<F, L: Local<F>>(self, function: F) -> (node!([T] => [F::Out]), Stream<F::Out, Time>)
    where
        P: Partitioning<T>,
        F: Process<L, In = T>,
    {
        let declaration = Declaration::new("process").state(StateSpec::of_subtask("operator state"));
        self.then(declaration, move |context| PlainOperator::new(function.clone(), |record| record, context))
    }
}
