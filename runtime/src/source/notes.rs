//! What the processes of a cluster tell each other about one source.

use super::group::{Group, Standing};
use super::known::Change;
use super::relocation::Relocation;
use crate::execution::Execution;
use crate::plan::StageId;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Serialize, Deserialize)]
pub(crate) enum SourceNote {
    /// From process 0, before it has opened: the saved splits, as the source has relocated them.
    Relocated(ByteBuf),
    /// From process 0, once all have taken the change before.
    Changed(Change),
    Standing(Standing),
}

impl SourceNote {
    pub fn deliver(self, from: usize, stage: StageId, execution: &Execution) {
        let group = || execution.shared(stage, 0, Group::default);
        match self {
            SourceNote::Relocated(splits) => execution.shared(stage, 0, Relocation::default).hear(splits.into_vec()),
            SourceNote::Changed(change) => group().hear_change(change),
            SourceNote::Standing(standing) => group().hear_standing(from, standing),
        }
    }
}
