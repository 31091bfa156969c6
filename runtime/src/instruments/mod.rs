//! What a worker measures about its own tasks and operators.
//!
//! Records are counted in plain fields of their chain, and copied out between two steps only when someone asks. What a
//! worker cannot report while user code holds it, another thread reads from each task's [`Probe`].

mod meter;
mod probe;
mod stopwatch;

pub use meter::{Meter, Side};
pub(crate) use probe::TimeSheet;
pub use probe::{Activity, Probe};
pub(crate) use stopwatch::Stopwatch;
