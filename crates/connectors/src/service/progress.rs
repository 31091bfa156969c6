//! The rules by which a destination's progress markers admit a run and its batches.
//!
//! A destination commits each batch together with a marker: the number of the batch, under the name of its writer.

use super::retry::{Failure, Outcome};
use millstream_core::checkpoint::Attempt;
use millstream_runtime::StageContext;
use std::cmp::Ordering;
use std::hash::{BuildHasher, RandomState};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// One writer of one sink, in one attempt.
#[derive(Clone, Debug)]
pub struct SinkAttempt {
    /// Stands for the job's lineage and the sink's uid. Without checkpoints, it is this writer's alone.
    pub owner: u64,
    #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
    pub writers: u32,
    pub attempt: Attempt,
}

/// What a destination knows of the earlier runs of a sink.
#[derive(Clone, Copy, Debug)]
pub struct History {
    pub generation: u64,
    /// The highest marker of any writer, or 0.
    pub committed: u64,
}

impl SinkAttempt {
    pub fn of(context: &StageContext) -> SinkAttempt {
        let (attempt, subtask) = (context.attempt().clone(), context.subtask());
        let seed = if attempt.checkpointing { attempt.lineage } else { RandomState::new().hash_one(0) };
        let owner = xxh3_64_with_seed(context.uid().as_bytes(), seed);
        SinkAttempt { owner, writers: subtask.count as u32, attempt }
    }

    /// The checkpoint that the run starts from, or 0.
    pub fn restored(&self) -> u64 {
        self.attempt.restored_from.map_or(0, |id| id.0)
    }

    /// Whether the run may take over the markers in `place`. It `has_batches` if its checkpoint holds output.
    pub fn check_start(&self, history: Option<History>, has_batches: bool, place: &str) -> Outcome {
        let refusal = match history {
            _ if self.attempt.allow_repeated_output => return Ok(()),
            None if has_batches => format!(
                "{place} has lost this job's progress, so the output in checkpoint {} may have been written already; \
                 to write it all the same, pass --allow-repeated-output",
                self.restored()
            ),
            Some(History { committed, .. }) if committed > self.restored() => format!(
                "output of checkpoint {committed} is committed, so a run from {} would write some of it again; \
                 restore the latest checkpoint, or pass --allow-repeated-output",
                self.attempt.restored_from.map_or("the beginning".into(), |id| format!("checkpoint {id}"))
            ),
            Some(history) => return self.check_fence(history.generation),
            None => return Ok(()),
        };
        Err(Failure::Permanent(refusal))
    }

    pub fn check_fence(&self, newest: u64) -> Outcome {
        let own = self.attempt.generation;
        if newest <= own {
            return Ok(());
        }
        Err(Failure::Permanent(format!("a newer run of this job (generation {newest}; this is {own}) has taken over")))
    }
}

/// What a running writer knows of its own marker. It finds a marker that someone else has moved.
#[derive(Debug, Default)]
pub struct OwnMarker {
    confirmed: Option<u64>,
    /// A batch whose commit was sent and never answered.
    in_doubt: Option<u64>,
}

impl OwnMarker {
    /// Whether batch `number` is yet to be written, given the marker that the destination has now.
    pub fn needs(&mut self, number: u64, found: u64) -> Outcome<bool> {
        if found == number && self.in_doubt == Some(number) {
            return Ok(false);
        }
        let expected = *self.confirmed.get_or_insert(found.min(number - 1));
        match found.cmp(&expected) {
            Ordering::Equal => Ok(true),
            Ordering::Less => Err(Failure::Permanent(format!(
                "it had confirmed batch {expected} and is now back at batch {found}, so it has lost output"
            ))),
            Ordering::Greater => Err(Failure::Permanent(format!(
                "another run of this job, with another checkpoint folder, has written batch {found}"
            ))),
        }
    }

    pub fn committing(&mut self, number: u64) {
        self.in_doubt = Some(number);
    }

    pub fn confirm(&mut self, number: u64) {
        *self = OwnMarker { confirmed: Some(number), in_doubt: None };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_may_move_only_by_its_own_writer() {
        let cause = |outcome: Outcome<bool>| format!("{:?}", outcome.unwrap_err());
        let mut marker = OwnMarker::default();
        assert_eq!(marker.needs(5, 3), Ok(true));
        assert!(cause(marker.needs(5, 5)).contains("another run"));
        marker.committing(5);
        assert_eq!([marker.needs(5, 3), marker.needs(5, 5)], [Ok(true), Ok(false)]);
        marker.confirm(5);
        assert!(cause(marker.needs(8, 3)).contains("has lost output"));
        assert!(cause(OwnMarker::default().needs(5, 5)).contains("another run"));
    }
}
