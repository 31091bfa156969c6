//! Turns declared stages into one worker's tasks, from the sinks back to the sources.
//!
//! Each worker assembles on its own thread, so operators need not be `Send`.

mod node;
mod tasks;

pub use node::{Node, Part};
pub use tasks::{Assembly, TaskBuilder};

use crate::chain::{Chains, Ports};
use millstream_core::plan::Planner;

/// A part of a job with the inputs `I` and the outputs `O`: one stage, a fragment or the whole job.
///
/// Only millstream implements it.
pub trait Stage<I: Ports, O: Ports>: Clone + Send + 'static {
    /// How deeply the loops inside are nested, so that the compiler can refuse a loop in a loop.
    #[doc(hidden)]
    const LOOP_DEPTH: usize = 0;

    /// Shows the planner the [`Node`]s inside, each after those that feed it.
    #[doc(hidden)]
    fn describe(&self, _planner: &mut Planner) {}

    /// Builds this worker's operators in front of `next`, and returns the chains that take the inputs.
    /// An implementation lists its type parameters in `use<..>`, so that the chains do not borrow `assembly`.
    #[doc(hidden)]
    fn attach<N: Chains<O>>(&self, next: N, assembly: &mut Assembly) -> impl Chains<I> + use<Self, I, O, N>;
}

/// The [`Stage::LOOP_DEPTH`] of a group whose members have these.
pub const fn deepest(depths: &[usize]) -> usize {
    let (mut deepest, mut index) = (0, 0);
    while index < depths.len() {
        if depths[index] > deepest {
            deepest = depths[index];
        }
        index += 1;
    }
    deepest
}
