//! What a stage says about its state, beyond what checkpoints record of it.

use std::any::{TypeId, type_name};

/// What a stage makes of state that was saved under another layout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upgrade {
    /// It converts the state. The text tells the user what changes.
    Possible(String),
    /// It cannot. The text tells the user what to do instead.
    Refused(String),
}

/// Takes the saved layout and the stage's own. It gives none for a layout of another kind of stage.
pub type UpgradeRule = fn(&str, &str) -> Option<Upgrade>;

/// How a keyed stage arranges the state of one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateForm {
    /// As one value.
    Value,
    /// As one value for each window or pane.
    Windows,
}

/// The type that a query of a stage must ask for.
#[derive(Clone, Copy, Debug)]
pub struct StateType {
    /// How the values are arranged.
    pub form: StateForm,
    /// That of each value.
    pub id: TypeId,
    /// Its name, for messages.
    pub name: &'static str,
}

impl StateType {
    /// Values of type `S`.
    pub fn of<S: 'static>(form: StateForm) -> StateType {
        StateType { form, id: TypeId::of::<S>(), name: type_name::<S>() }
    }
}
