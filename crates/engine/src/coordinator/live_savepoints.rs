//! Takes savepoints while the job goes on, one at a time.
//!
//! Each is an aligned checkpoint, whose files another thread then copies. It leaves out what the sinks had prepared, so
//! that it can be restored with other outputs. Its manifest therefore waits until they have committed that, which the
//! next checkpoint shows: no sink lets a barrier pass while it is still committing.

use crate::Event;
use crate::checkpoint::log::ManifestLog;
use crate::checkpoint::manifest::{Ancestry, Identity, Manifest};
use crate::checkpoint::{Checkpointing, savepoint};
use crate::execution::Execution;
use millstream_core::{Reply, Result, Span, Timestamp};
use millstream_io::storage::Storage;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

#[derive(Default)]
pub(super) struct LiveSavepoints {
    /// Who waits for a savepoint whose checkpoint has not been started.
    requested: Vec<Reply<String>>,
    /// Who waits for the checkpoint under way, or for its next try.
    started: Vec<Reply<String>>,
    /// When the schedule next wants one.
    due_at: Option<Timestamp>,
    /// The checkpoint under way is for the schedule.
    is_scheduled: bool,
    copy: Option<Copy>,
}

struct Copy {
    manifest: Manifest,
    identity: Identity,
    replies: Vec<Reply<String>>,
    storage: Arc<dyn Storage>,
    /// Until the files have been copied.
    files: Option<mpsc::Receiver<Result>>,
    is_abandoned: Arc<AtomicBool>,
    awaits_commit: bool,
}

impl LiveSavepoints {
    pub fn request(&mut self, replies: Vec<Reply<String>>) {
        self.requested.extend(replies);
    }

    /// When the schedule wants the next, if one can be started at all.
    pub fn due_at(&mut self, interval: Option<Span>, now: Timestamp) -> Option<Timestamp> {
        let next_multiple = |interval: i64| (now - now.rem_euclid(interval)).saturating_add(interval);
        self.due_at = self.due_at.or(interval.map(|interval| next_multiple(interval.as_millis())));
        self.due_at.filter(|_| self.copy.is_none())
    }

    /// Whether the checkpoint that starts now is to be a savepoint.
    pub fn start(&mut self, interval: Option<Span>, now: Timestamp) -> bool {
        if self.copy.is_some() {
            return false;
        }
        if self.due_at(interval, now).is_some_and(|due| due <= now) {
            (self.due_at, self.is_scheduled) = (None, true);
        }
        self.started.append(&mut self.requested);
        self.is_scheduled || !self.started.is_empty()
    }

    /// Whether a savepoint waits for the next checkpoint.
    pub fn needs_checkpoint(&self) -> bool {
        self.copy.as_ref().is_some_and(|copy| copy.awaits_commit)
    }

    /// Notes what the manifest of a savepoint's checkpoint must say. One that somebody has asked for is never deleted.
    pub fn add_to(&self, ancestry: &mut Ancestry, identity: Identity) {
        ancestry.copying = Some(identity);
        ancestry.scheduled.extend((self.is_scheduled && self.started.is_empty()).then_some(identity));
    }

    /// Starts to copy the checkpoint of `manifest`, from which the sinks' output has been taken if it `had_output`.
    pub fn begin_copy(
        &mut self,
        (manifest, had_output): (Manifest, bool),
        log: &mut ManifestLog,
        execution: &Execution,
    ) {
        let Some(checkpoint) = manifest.checkpoint.clone() else { return };
        let ((sender, files), is_abandoned) = (mpsc::sync_channel(1), Arc::<AtomicBool>::default());
        (log.pinned, self.is_scheduled) = (Some(Arc::clone(&checkpoint)), false);
        self.copy = Some(Copy {
            manifest,
            identity: checkpoint.identity,
            replies: std::mem::take(&mut self.started),
            storage: Arc::clone(&log.storage),
            files: Some(files),
            is_abandoned: Arc::clone(&is_abandoned),
            awaits_commit: had_output,
        });
        let (storage, job) = (Arc::clone(&log.storage), Arc::clone(&execution.job));
        let copy = move || {
            let copy = std::panic::AssertUnwindSafe(|| savepoint::copy_files(&*storage, &checkpoint, &is_abandoned));
            let _ = sender.send(std::panic::catch_unwind(copy).unwrap_or_else(|_| Err("the storage panicked".into())));
            job.reports.wake_coordinator();
        };
        if execution.job.mode.is_stepped {
            copy();
        } else {
            // A thread that does not start drops the sender, which `finish` reports.
            let _ = std::thread::Builder::new().name("millstream-savepoint".into()).spawn(copy);
        }
    }

    /// The sinks have committed all that they had prepared before the last checkpoint.
    pub fn note_committed(&mut self) {
        if let Some(copy) = &mut self.copy {
            copy.awaits_commit = false;
        }
    }

    /// Publishes the savepoint under way if it is ready, or gives it up if it has failed. Returns whether it did either.
    pub fn finish(&mut self, waits: bool, log: &mut ManifestLog, execution: &Execution) -> bool {
        let Some(copied) = self.copy.as_mut().and_then(|copy| copy.readiness(waits)) else { return false };
        let Some(mut copy) = self.copy.take() else { return false };
        let published = copied.and_then(|()| savepoint::publish(&*copy.storage, &copy.manifest));
        let outcome = published.map_err(|error| savepoint::give_up(&*copy.storage, copy.identity, error).to_string());
        execution.settings.observer.tell(match outcome.clone() {
            Ok(savepoint) => Event::SavepointTaken { savepoint },
            Err(cause) => Event::Warning(format!("the savepoint of checkpoint {} failed: {cause}", copy.identity.id)),
        });
        for reply in copy.replies.drain(..) {
            reply.send(outcome.clone().map_err(Into::into));
        }
        log.pinned = None;
        true
    }
}

impl Copy {
    /// Gives none while it must go on waiting.
    fn readiness(&mut self, waits: bool) -> Option<Result> {
        if let Some(files) = &self.files {
            let copied = match if waits { files.recv().map_err(Into::into) } else { files.try_recv() } {
                Ok(copied) => copied,
                Err(mpsc::TryRecvError::Empty) => return None,
                Err(mpsc::TryRecvError::Disconnected) => Err("cannot start a thread to copy its files".into()),
            };
            self.files = None;
            if copied.is_err() {
                return Some(copied);
            }
        }
        (!self.awaits_commit).then_some(Ok(()))
    }
}

/// The next attempt deletes what the copy leaves, so its thread must have ended by then.
impl Drop for Copy {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
        if let Some(files) = &self.files {
            let _ = files.recv();
        }
    }
}

/// Deletes an unfinished savepoint and the oldest scheduled ones. No copy may be under way.
pub(super) fn clean_up(ancestry: &mut Ancestry, config: &Checkpointing) -> Result {
    let storage = &*config.storage;
    if let Some(identity) = ancestry.copying.take() {
        savepoint::delete_if_unfinished(storage, identity);
    }
    let (mut kept, mut newer) = (Vec::new(), 0);
    for &identity in ancestry.scheduled.iter().rev() {
        // One that failed, or that somebody has moved away, does not count.
        if newer < config.retained_savepoints && savepoint::exists(storage, identity)? {
            kept.insert(0, identity);
            newer += 1;
        } else {
            savepoint::delete(storage, identity)?;
        }
    }
    ancestry.scheduled = kept;
    Ok(())
}
