//! Follows which streams flow in every round of a loop, and refuses a step that could not tell its rounds apart.

use super::{Declaration, Edge, Role, StageId};

/// How often the records of a stream come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopScope {
    /// Once: the stream is outside any loop, or is made only of a loop's further inputs.
    Once,
    /// In every round of a loop. The watermark `n` ends round `n`.
    EachRound,
}

/// What a stage is to a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopRole {
    /// It can be part of a step, if its inputs have one cadence.
    Plain,
    /// It keeps a second input that comes once, for a first that comes in each round.
    KeepsSecondInput,
    /// It makes watermarks or waits for a clock, so it cannot be part of a step.
    KeepsTime,
    /// It begins a loop. Only its first output flows in each round.
    Head,
    /// It ends the loop.
    Tail,
}

#[derive(Default)]
pub(super) struct Loops {
    /// For each stage, its role and the cadence of its first output.
    stages: Vec<(LoopRole, LoopScope)>,
    /// Heads whose tails have not come yet. The stages of a step are described between the two.
    depth: usize,
}

impl Loops {
    pub fn is_open(&self) -> bool {
        self.depth > 0
    }

    pub fn loop_scope(&self, stage: StageId, port: usize) -> LoopScope {
        match self.stages[stage.0] {
            (LoopRole::Head, _) if port > 0 => LoopScope::Once,
            (_, loop_scope) => loop_scope,
        }
    }

    pub fn add(&mut self, stage: &Declaration, inputs: &[Edge]) -> Result<(), &'static str> {
        let repeats = |edge: &Edge| edge.loop_scope == LoopScope::EachRound;
        let (any_repeats, is_inside) = (inputs.iter().any(repeats), self.is_open());
        let is_mixed = any_repeats && !inputs.iter().all(repeats);
        let (depth, output_repeats) = match stage.loop_role {
            LoopRole::Head => (self.depth + 1, true),
            LoopRole::Tail => (self.depth.saturating_sub(1), false),
            _ => (self.depth, any_repeats),
        };
        self.depth = depth;
        self.stages.push((stage.loop_role, if output_repeats { LoopScope::EachRound } else { LoopScope::Once }));
        match (stage.loop_role, &stage.role) {
            _ if !is_inside => Ok(()),
            (_, Role::Source(_)) => Err("a step cannot hold a source; pass its stream to the loop as a further input"),
            (_, Role::Sink(_)) => Err("a step cannot hold a sink; only the result leaves a loop"),
            (LoopRole::Head, _) => Err("a step cannot hold another loop"),
            (LoopRole::KeepsTime, _) => Err("a step has rounds in place of time, so it cannot hold this stage"),
            (LoopRole::Tail, _) if !any_repeats => Err("the result of the step does not depend on its first input"),
            (LoopRole::Tail, _) if is_mixed => Err("each result of the step must depend on its first input"),
            (LoopRole::KeepsSecondInput, _) if is_mixed && !repeats(&inputs[0]) => {
                Err("only its second input is kept between rounds; put the stream that changes in each round first")
            }
            (LoopRole::Plain, _) if is_mixed => Err("one of its inputs comes in each round and another only once; \
                 combine those with `hash_join`, `left_hash_join` or `cross`, which keep their second input"),
            _ => Ok(()),
        }
    }
}
