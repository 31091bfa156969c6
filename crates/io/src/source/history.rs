//! Tells the subtasks of a source how far all of them are with its history, which is read before anything else.
//!
//! A subtask that has no history left emits the watermark of the slowest other one. So it neither holds event time back
//! nor runs ahead. In the end all reach the highest watermark that the history had.

use super::alignment::AlignedSubtask;
use millstream_core::Timestamp;
use millstream_runtime::StageContext;

/// One subtask's view of the history of its source.
pub(super) struct History {
    /// The watermark of each subtask's unread history.
    progress: AlignedSubtask,
    /// A subtask that has finished publishes the complement of its highest watermark. The slowest of these is thus the
    /// highest watermark of all, or else shows that some subtask has not finished.
    ends: AlignedSubtask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HistoryProgress {
    /// Some subtask is still at it, and this one may emit that watermark.
    Reading(Timestamp),
    /// It has been read, up to that watermark.
    Ended(Timestamp),
}

impl History {
    pub fn join(context: &StageContext) -> History {
        // A NUL keeps these names apart from those that users give to `aligned`.
        let join = |topic| AlignedSubtask::join(&format!("\0{topic} {}", context.stage().0), context);
        History { progress: join("history"), ends: join("end of history") }
    }

    /// Takes the watermark of this subtask's unread history, if it has any, and the highest that it has reached.
    pub fn report(&self, unread: Option<Timestamp>, highest: Timestamp) -> HistoryProgress {
        // The last moment would fire every window, and its complement means that a subtask has not finished.
        const LATEST: Timestamp = Timestamp::MAX - 1;
        if let Some(own) = unread {
            self.progress.publish(own.min(LATEST));
            return HistoryProgress::Reading(own.min(LATEST));
        }
        self.ends.publish(!highest.min(LATEST));
        self.progress.publish(Timestamp::MAX);
        match (self.progress.slowest(), self.ends.slowest()) {
            (Timestamp::MAX, Timestamp::MIN) => HistoryProgress::Reading(Timestamp::MIN),
            (slowest, Timestamp::MIN) => HistoryProgress::Reading(slowest),
            (_, complement) => HistoryProgress::Ended(!complement),
        }
    }
}
