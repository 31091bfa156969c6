//! Decides what each attempt of a job starts from, and claims the checkpoint folder for it.

use super::Claim;
use super::scheduler::CheckpointScheduler;
use crate::checkpoint::log::{Fenced, LogListing, ManifestLog, final_if_fenced};
use crate::checkpoint::manifest::Identity;
use crate::checkpoint::manifest::{Ancestry, Manifest};
use crate::checkpoint::matching::match_to_plan;
use crate::checkpoint::{Checkpointing, RestoreReport, Stored};
use crate::{Event, Settings};
use millstream_core::checkpoint::{Attempt, CheckpointId};
use millstream_core::plan::{Plan, Role};
use millstream_core::{BoxError, ErrorKind, JobError, Permanent};
use millstream_runtime::context::JobContext;
use millstream_runtime::restored::Restored;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::task::Waker;

/// Each try is lost only to a checkpoint that another run completes at that moment.
const MOST_TRIES: usize = 100;

/// What an attempt is given.
#[derive(Default)]
pub(crate) struct Start {
    pub attempt: Attempt,
    pub restored: Restored,
    /// Only the commits of the job's last checkpoint are left to do.
    pub is_finished: bool,
    pub scheduler: Option<CheckpointScheduler>,
    /// The number of the manifest by which this process has claimed the folder, and its owner.
    pub claim: (u64, u64),
    /// The checkpoint that is restored.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code, reason = "only other processes need it"))]
    pub origin: Option<Identity>,
}

impl Start {
    /// The context of the attempt's tasks, which takes the restored state.
    pub fn job_context(
        &mut self,
        plan: &Arc<Plan>,
        settings: &Settings,
        wakers: Vec<Waker>,
        coordinator: Waker,
    ) -> JobContext {
        let mut job = JobContext::new(Arc::clone(plan), settings.for_tasks(), wakers, coordinator);
        let requested = settings.checkpoints.as_ref().and_then(|config| config.restore.as_ref());
        job.attempt = self.attempt.clone();
        job.restored = std::mem::take(&mut self.restored);
        job.mode.is_finished = self.is_finished;
        job.mode.is_end_requested = requested.is_some_and(Stored::is_finished);
        job
    }

    pub fn awaits_claim(&self) -> bool {
        self.scheduler.as_ref().is_some_and(|scheduler| scheduler.claim == Claim::Pending)
    }
}

/// A start that has not claimed the folder, and so has had no effect.
pub(crate) struct Proposal {
    pub start: Start,
    /// None on a fresh start.
    pub report: Option<RestoreReport>,
    /// The job has finished and committed everything.
    pub is_over: bool,
    from: Option<Stored>,
    /// The highest number of a manifest in the folder, or 0.
    last: u64,
}

impl Proposal {
    /// Whether a run has used the folder, and so may still be at work.
    pub fn may_have_rival(&self) -> bool {
        self.last > 0
    }

    /// The same start with no hold on the folder, for a dry run.
    pub fn copy_start(&self) -> Start {
        let Start { attempt, restored, is_finished, .. } = &self.start;
        Start { attempt: attempt.clone(), restored: restored.clone(), is_finished: *is_finished, ..Start::default() }
    }
}

/// One process's dealings with a checkpoint folder, through all its attempts.
pub(crate) struct Recovery<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    owner: u64,
    first_generation: Option<u64>,
    has_warned: bool,
}

/// What the folder and the flags say to start from.
struct Choice {
    log: LogListing,
    from: Option<Stored>,
    is_savepoint: bool,
}

fn refusal(cause: impl Into<BoxError>) -> JobError {
    JobError::new(ErrorKind::Refused, cause)
}

pub(crate) fn from_storage(error: BoxError) -> JobError {
    if error.is::<Permanent>() { refusal(error) } else { JobError::new(ErrorKind::Failed, error) }
}

fn too_many_rivals(config: &Checkpointing) -> JobError {
    JobError::new(ErrorKind::Failed, format!("other runs keep writing to {:?}", config.storage))
}

impl<'a> Recovery<'a> {
    pub fn new(plan: &'a Plan, settings: &'a Settings) -> Result<Recovery<'a>, JobError> {
        settings.check().map_err(refusal)?;
        if settings.checkpoints.is_some() {
            plan.require_distinct_state()?;
        }
        if settings.ends_with_savepoint() {
            plan.require_end_of_history()?;
        } else if settings.batch_memory.is_some() {
            plan.require_bounded_sources()?;
        }
        let given = settings.checkpoints.as_ref().and_then(|config| config.process_id);
        Ok(Recovery {
            plan,
            settings,
            owner: given.unwrap_or_else(|| RandomState::new().hash_one(0)),
            first_generation: None,
            has_warned: false,
        })
    }

    /// Claims the folder at once. Gives none if the job has finished and committed everything.
    pub fn begin(&mut self) -> Result<Option<Start>, JobError> {
        let Some(config) = &self.settings.checkpoints else { return Ok(Some(Start::default())) };
        for _ in 0..MOST_TRIES {
            let mut proposal = self.propose()?;
            if proposal.is_over {
                self.settings.observer.tell(Event::AlreadyFinished { folder: config.storage.locate("") });
                return Ok(None);
            }
            if let Some(report) = &proposal.report {
                report.verdict()?;
            }
            if let Some(number) =
                proposal.start.scheduler.as_mut().map(CheckpointScheduler::claim).transpose()?.flatten()
            {
                self.announce(&proposal);
                self.note_claim(&proposal.start.attempt);
                proposal.start.claim = (number, self.owner);
                return Ok(Some(proposal.start));
            }
        }
        Err(too_many_rivals(config))
    }

    /// What `begin` would start from. It changes nothing.
    pub fn propose(&self) -> Result<Proposal, JobError> {
        let config = self.config()?;
        let choice = (0..MOST_TRIES).find_map(|_| self.choose(config).transpose()).transpose()?;
        self.proposal_for(config, choice.ok_or_else(|| too_many_rivals(config))?)
    }

    pub fn config(&self) -> Result<&'a Checkpointing, JobError> {
        self.settings.checkpoints.as_ref().ok_or_else(|| refusal("there is no checkpoint folder"))
    }

    /// Whether the job takes checkpoints, and no attempt of this process has held the folder.
    pub fn awaits_first_claim(&self) -> bool {
        self.settings.checkpoints.is_some() && self.first_generation.is_none()
    }

    pub fn note_claim(&mut self, attempt: &Attempt) {
        self.first_generation.get_or_insert(attempt.generation);
    }

    /// Whether another run has added to the folder since the proposal was made.
    pub fn is_outdated(&self, proposal: &Proposal) -> bool {
        self.config().is_ok_and(|config| LogListing::last_in(&*config.storage).is_ok_and(|last| last > proposal.last))
    }

    /// Whether clean-up has deleted a file that the proposal needs.
    pub fn has_lost_files(&self, proposal: &Proposal) -> bool {
        let Some(from) = &proposal.from else { return false };
        let names = HashSet::<String>::from_iter(from.storage.list().unwrap_or_default());
        from.checkpoint.files().any(|file| !names.contains(&file.name.to_string()))
    }

    pub fn announce(&mut self, proposal: &Proposal) {
        if !std::mem::replace(&mut self.has_warned, true) {
            self.warn_of_lossy_sources();
        }
        if let Some((id, report)) = proposal.start.attempt.restored_from.zip(proposal.report.clone()) {
            self.settings.observer.tell(Event::Restoring { id, report });
        }
    }

    fn choose(&self, config: &Checkpointing) -> Result<Option<Choice>, JobError> {
        let Some(mut log) = LogListing::read(&*config.storage).map_err(from_storage)? else { return Ok(None) };
        let folder = config.storage.locate("");
        let is_forced = config.restore.is_some() && config.allow_repeated_output;
        if let Some(damage) = log.damage.take().filter(|_| !is_forced) {
            let help =
                "to go back to an older manifest or a savepoint, give it to --restore, with --allow-repeated-output";
            return Err(refusal(format!("{damage}\nhelp: {help}")));
        }
        let head = log.readable.values().next_back();
        if head.is_some_and(|head| head.is_savepoint) {
            return Err(refusal(format!("{folder} is a savepoint: give it to --restore, and not to --checkpoint-dir")));
        }
        // A run that failed because it was taken over must not take the folder back.
        if self.first_generation.is_some() && head.is_some_and(|head| head.owner != self.owner) {
            return Err(JobError::new(ErrorKind::Failed, final_if_fenced(Fenced(folder).into())));
        }
        let location = config.storage.locate(&Manifest::name(log.last));
        let latest = head.and_then(|head| Stored::latest_of_job(head, Arc::clone(&config.storage), location));
        let savepoint = match (&config.restore, &latest) {
            (None, _) => match head.and_then(|head| head.restoring.as_ref()) {
                Some(savepoint) => {
                    let cause = format!("the last run in {folder} started from {savepoint} and took no checkpoint");
                    return Err(refusal(format!("{cause}; say with --restore what to start from")));
                }
                None => None,
            },
            (Some(savepoint), None) => Some(savepoint),
            (Some(savepoint), Some(latest)) => self.prefers(savepoint, latest, is_forced)?.then_some(savepoint),
        };
        Ok(Some(Choice { is_savepoint: savepoint.is_some(), from: savepoint.cloned().or(latest), log }))
    }

    /// Whether to start from `savepoint` although the folder holds `latest`.
    fn prefers(&self, savepoint: &Stored, latest: &Stored, is_forced: bool) -> Result<bool, JobError> {
        let (wanted, found) = (savepoint.checkpoint.identity, latest.checkpoint.identity);
        let descends = latest.checkpoint.ancestry.restored == Some(wanted);
        if descends && (!is_forced || self.first_generation.is_some_and(|first| found.generation >= first)) {
            return Ok(false);
        }
        let is_newer = wanted.lineage == found.lineage && wanted.generation > found.generation && wanted.id > found.id;
        let is_edit = Identity { edit: None, ..wanted } == found;
        if wanted == found || is_newer || is_edit || is_forced {
            return Ok(true);
        }
        let conflict = match wanted.lineage == found.lineage {
            true => "whose output would be written again",
            false => "which belongs to another job",
        };
        Err(refusal(format!(
            "{} is checkpoint {}, but {} is checkpoint {}, {conflict}; leave out --restore to go on from there, or add \
             --allow-repeated-output",
            savepoint.location, wanted.id, latest.location, found.id
        )))
    }

    fn proposal_for(&self, config: &Checkpointing, choice: Choice) -> Result<Proposal, JobError> {
        let Choice { log, from, is_savepoint } = choice;
        let (number, head) = log.readable.last_key_value().map_or((0, None), |(number, head)| (*number, Some(head)));
        let is_over = !is_savepoint && head.is_some_and(|head| head.is_committed);
        if let Some(from) = from.as_ref().filter(|_| self.settings.batch_memory.is_some() && !is_over) {
            let cause =
                format!("batch mode cannot start from {}; to go on from there, leave out --batch", from.location);
            return Err(refusal(cause));
        }
        let matched = from.as_ref().map(|from| match_to_plan(from, self.plan, &config.drop_state)).transpose();
        // A job that is over restores nothing, so its flags need not fit.
        let (report, restored) = matched.or_else(|error| if is_over { Ok(None) } else { Err(error) })?.unzip();

        let latest = head.and_then(|head| head.checkpoint.clone());
        let origin = from.as_ref().map(|from| from.checkpoint.identity);
        let is_elsewhere = origin != latest.as_ref().map(|latest| latest.identity);
        let ids = origin.into_iter().chain(latest.as_ref().map(|latest| latest.identity));
        let next_id = CheckpointId(ids.map(|identity| identity.id.0).max().unwrap_or(0) + 1);
        // Each manifest that cannot be read may have been a claim.
        let generation = head.map_or(0, |head| head.generation) + (log.last - number);
        let own_lineage = head.map(|head| head.lineage);
        let inherited_lineage = origin.map(|origin| origin.lineage);
        if config.is_fork && is_savepoint && own_lineage == inherited_lineage {
            let folder = config.storage.locate("");
            return Err(refusal(format!(
                "a new job needs a checkpoint folder of its own, and {folder} is the old one's"
            )));
        }
        let claim = Manifest {
            owner: self.owner,
            lineage: inherited_lineage
                .filter(|_| !(config.is_fork && is_savepoint))
                .or(own_lineage)
                .unwrap_or(self.owner),
            generation: generation.max(origin.map_or(0, |origin| origin.generation)) + 1,
            is_savepoint: false,
            restoring: from.as_ref().filter(|_| is_elsewhere).map(|from| from.location.clone()),
            checkpoint: latest,
            is_committed: false,
        };
        let mut attempt = Attempt::new(claim.generation, origin.map(|origin| origin.id));
        attempt.lineage = claim.lineage;
        attempt.allow_repeated_output = config.allow_repeated_output;
        attempt.follows_stop = from.as_ref().is_some_and(|from| from.is_of_stop);
        let inherited = from.as_ref().and_then(|from| from.checkpoint.ancestry.restored);
        // The savepoints in this folder stay the job's to clean up, whatever it starts from.
        let of_folder = claim.checkpoint.as_ref().map(|latest| latest.ancestry.clone()).unwrap_or_default();
        let (restored_from, dropped) = (if is_savepoint { origin } else { inherited }, config.drop_state.clone());
        let ancestry = Ancestry { restored: restored_from, dropped, ..of_folder };
        let (last, manifests) = (log.last, ManifestLog::unclaimed(&config.storage, log, claim));
        let start = Start {
            claim: (0, 0),
            origin,
            attempt,
            restored: restored.unwrap_or_default(),
            is_finished: from.as_ref().is_some_and(|from| from.checkpoint.is_finished),
            scheduler: Some(CheckpointScheduler::new(config.clone(), manifests, next_id, ancestry)),
        };
        Ok(Proposal { start, report, is_over, from, last })
    }

    fn warn_of_lossy_sources(&self) {
        for stage in self.plan.stages() {
            if matches!(&stage.role, Role::Source(source) if !source.replayable) {
                let loss = "cannot replay, so a crash loses the records that it read after the last checkpoint";
                self.settings.observer.tell(Event::Warning(format!("{} {loss}", stage.label)));
            }
        }
    }
}
