//! The head of a task that reads exchanges: gates, the merging of their signals, and barrier alignment.

mod barriers;
mod gate;
mod merge;
mod minimum;
mod processor;
mod queues;
mod valve;

pub(crate) use gate::{Gate, GateInput};
pub(crate) use processor::{InputProcessor, Inputs};
pub use valve::Valve;

/// How one input of a task is read.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct InputMode {
    /// What its watermarks do.
    pub watermarks: WatermarkMode,
    /// The other inputs wait until this one has ended or has worked off its backlog.
    pub is_read_first: bool,
    /// No task sends to it, so checkpoints start here as they do at a source.
    pub(crate) is_injected: bool,
}

impl InputMode {
    /// An input that is read along with the others.
    pub fn new(watermarks: WatermarkMode) -> InputMode {
        InputMode { watermarks, ..InputMode::default() }
    }

    /// Says whether the other inputs wait for this one.
    pub fn read_first(self, is_read_first: bool) -> InputMode {
        InputMode { is_read_first, ..self }
    }
}

/// What the watermarks of an input do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WatermarkMode {
    /// They pass a valve of their own, and the task follows the slowest input.
    #[default]
    OwnValve,
    /// Its channels join the valve of the input before it, as in a union.
    SharedValve,
    /// They neither advance event time nor hold it back.
    Ignored,
}
