//! Takes a checkpoint folder over only once the restore is known to work, so that a bad upgrade leaves the job that it
//! was to replace running.

use super::dry_run::{DryRun, MOST_TRIES};
use super::{Outcome, Pipeline};
use crate::coordinator::{Claim, Proposal, Recovery, Start};
use crate::{Event, Settings};
use millstream_core::{ErrorKind, JobError};

/// One process's starts of a job, through all its attempts.
pub(crate) struct Takeover<'a> {
    recovery: Recovery<'a>,
    dry_run: DryRun<'a>,
    settings: &'a Settings,
}

impl<'a> Takeover<'a> {
    /// `workers` counts those of all processes.
    pub fn new(pipeline: &'a Pipeline, settings: &'a Settings, workers: usize) -> Result<Takeover<'a>, JobError> {
        let recovery = Recovery::new(pipeline.plan(), settings)?;
        Ok(Takeover { recovery, dry_run: DryRun::new(pipeline, settings, workers), settings })
    }

    /// For a host that makes one attempt: tries out the restore, and then claims the folder.
    /// Gives none if the job has finished.
    pub fn begin(&mut self) -> Result<Option<Start>, JobError> {
        self.try_out(|this, proposal| this.dry_run.try_state(proposal, |_| true))?;
        self.recovery.begin()
    }

    /// Runs an attempt. The first claims the folder between restoring and opening, so that state is decoded only once.
    /// If another run has taken a checkpoint by then, the attempt was the dry run for a second.
    pub fn run(&mut self, mut attempt: impl FnMut(Start) -> (Outcome, Claim)) -> Result<Outcome, JobError> {
        let tried = self.try_out(|this, proposal| {
            this.recovery.announce(proposal);
            let start = std::mem::take(&mut proposal.start);
            let own = start.attempt.clone();
            match attempt(start) {
                (outcome, Claim::Won) => {
                    this.recovery.note_claim(&own);
                    Ok(Some(outcome))
                }
                (outcome, Claim::Pending) => outcome.result.map(|()| None),
                (_, Claim::Lost) => Ok(None),
            }
        })?;
        match tried.flatten() {
            Some(outcome) => Ok(outcome),
            None => Ok(self.recovery.begin()?.map_or(Outcome::without_running(Ok(())), |start| attempt(start).0)),
        }
    }

    /// Gives `trial` what would be restored, unless no other run can be at work.
    fn try_out<T>(
        &mut self,
        mut trial: impl FnMut(&mut Self, &mut Proposal) -> Result<T, JobError>,
    ) -> Result<Option<T>, JobError> {
        if !self.recovery.awaits_first_claim() {
            return Ok(None);
        }
        for tries in 1..=MOST_TRIES {
            let mut proposal = self.recovery.propose()?;
            if proposal.is_over || !proposal.may_have_rival() {
                break;
            }
            if let Some(report) = &proposal.report {
                report.verdict()?;
            }
            let error = match self.dry_run.try_sinks(&proposal, |_| true).and_then(|()| trial(self, &mut proposal)) {
                Ok(value) => return Ok(Some(value)),
                Err(error) => error,
            };
            if error.kind() == ErrorKind::Cancelled || !self.recovery.is_outdated(&proposal) {
                return Err(error);
            }
            if tries == MOST_TRIES {
                if !self.recovery.has_lost_files(&proposal) {
                    return Err(error);
                }
                let text = "a running job deletes its checkpoints faster than they are restored, so this one takes over \
                            before it knows that it can restore them";
                self.settings.observer.tell(Event::Warning(text.into()));
            }
        }
        Ok(None)
    }
}
