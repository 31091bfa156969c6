//! Lets the other processes of a job start from what the leader has chosen.

use crate::checkpoint::Stored;
use crate::checkpoint::manifest::{Identity, Manifest};
use crate::checkpoint::matching::match_to_plan;
use crate::coordinator::Start;
use crate::{Event, Settings};
use millstream_core::checkpoint::Attempt;
use millstream_core::plan::Plan;
use millstream_core::{BoxError, ErrorKind, JobError};
use millstream_io::storage::Place;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// It holds no state, which each process reads from the storage.
#[derive(Serialize, Deserialize)]
pub(crate) struct StartInfo {
    pub(crate) attempt: Attempt,
    /// The number of the manifest by which the leader has claimed the folder, and its owner.
    pub(crate) claim: (u64, u64),
    pub(crate) origin: Option<Identity>,
}

impl StartInfo {
    pub fn of(start: &Start) -> StartInfo {
        StartInfo { attempt: start.attempt.clone(), claim: start.claim, origin: start.origin }
    }

    /// Finding the leader's claim shows that the folder is shared, so that what this process saves can be restored.
    pub fn follow(self, plan: &Plan, settings: &Settings) -> Result<Start, JobError> {
        let StartInfo { attempt, claim: (number, owner), origin } = self;
        let Some(config) = &settings.checkpoints else { return Ok(Start::default()) };
        let name = Manifest::name(number);
        let unshared = |error: BoxError| {
            let cause = format!("all processes must share the checkpoint folder, but process 0 wrote {name}: {error}");
            JobError::new(ErrorKind::Refused, cause)
        };
        let (claim, location) = (Manifest::read(Place(&*config.storage, &name)), config.storage.locate(&name));
        let claim = claim.map_err(unshared)?;
        if (claim.owner, claim.generation) != (owner, attempt.generation) {
            return Err(unshared(format!("{location} is another file").into()));
        }
        let Some(origin) = origin else { return Ok(Start { attempt, ..Start::default() }) };
        let latest = Stored::latest_of_job(&claim, Arc::clone(&config.storage), location);
        let from = config.restore.iter().chain(&latest).find(|stored| stored.checkpoint.identity == origin);
        let from = from.ok_or_else(|| {
            let cause = format!("process 0 restores checkpoint {}; give every process the same --restore", origin.id);
            JobError::new(ErrorKind::Refused, cause)
        })?;
        let (report, restored) = match_to_plan(from, plan, &config.drop_state)?;
        report.verdict()?;
        settings.observer.tell(Event::Restoring { id: origin.id, report });
        Ok(Start { attempt, restored, is_finished: from.checkpoint.is_finished, ..Start::default() })
    }
}
