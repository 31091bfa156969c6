//! A trigger whose type is hidden. Its state is kept encoded, which costs a decoding and an encoding for each call.

use super::{Action, Trigger, TriggerContext};
use millstream_core::{Data, Result, codec};
use millstream_runtime::timers::Timer;

type State = Option<Vec<u8>>;

/// Any trigger for `T`, made by [`Trigger::boxed`].
pub struct BoxedTrigger<T>(Box<dyn AnyTrigger<T>>);

enum Call<'a, T> {
    Record(&'a T),
    Timer(Timer),
    Merge(&'a [u8]),
    Clear,
}

trait AnyTrigger<T>: Send {
    fn duplicate(&self) -> Box<dyn AnyTrigger<T>>;
    fn settings(&self) -> (String, Result<(), String>, bool);
    fn call(&self, call: Call<'_, T>, state: &mut State, context: &mut TriggerContext) -> Result<Action>;
}

fn encode(state: impl Data) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    codec::encode_into(&state, &mut bytes).map(|()| bytes)
}

impl<T, Inner: Trigger<T>> AnyTrigger<T> for Inner {
    fn duplicate(&self) -> Box<dyn AnyTrigger<T>> {
        Box::new(self.clone())
    }

    fn settings(&self) -> (String, Result<(), String>, bool) {
        (self.describe(), self.check(), self.can_merge())
    }

    fn call(&self, call: Call<'_, T>, encoded: &mut State, context: &mut TriggerContext) -> Result<Action> {
        let mut state = encoded.as_deref().map(codec::decode).transpose()?;
        let action = match call {
            Call::Record(record) => self.on_record(record, &mut state, context)?,
            Call::Timer(timer) => self.on_timer(timer, &mut state, context)?,
            Call::Merge(old) => self.merge(&mut state, &codec::decode(old)?, context).map(|()| Action::Continue)?,
            Call::Clear => self.clear(state.as_ref(), context).map(|()| Action::Continue)?,
        };
        *encoded = state.map(encode).transpose()?;
        Ok(action)
    }
}

impl<T> BoxedTrigger<T> {
    pub(super) fn new(trigger: impl Trigger<T>) -> Self {
        BoxedTrigger(Box::new(trigger))
    }
}

impl<T> Clone for BoxedTrigger<T> {
    fn clone(&self) -> Self {
        BoxedTrigger(self.0.duplicate())
    }
}

impl<T: 'static> Trigger<T> for BoxedTrigger<T> {
    type State = Vec<u8>;

    fn describe(&self) -> String {
        format!("boxed ({})", self.0.settings().0)
    }

    fn check(&self) -> Result<(), String> {
        self.0.settings().1
    }

    fn on_record(&self, record: &T, state: &mut State, context: &mut TriggerContext) -> Result<Action> {
        self.0.call(Call::Record(record), state, context)
    }

    fn on_timer(&self, timer: Timer, state: &mut State, context: &mut TriggerContext) -> Result<Action> {
        self.0.call(Call::Timer(timer), state, context)
    }

    fn can_merge(&self) -> bool {
        self.0.settings().2
    }

    fn merge(&self, state: &mut State, old: &Vec<u8>, context: &mut TriggerContext) -> Result {
        self.0.call(Call::Merge(old), state, context).map(drop)
    }

    fn clear(&self, state: Option<&Vec<u8>>, context: &mut TriggerContext) -> Result {
        self.0.call(Call::Clear, &mut state.cloned(), context).map(drop)
    }
}
