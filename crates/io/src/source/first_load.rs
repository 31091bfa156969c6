//! Holds a `load_first` input back for readers that do not say whether they are behind.
//!
//! Such a reader gives `Pending` both while it fetches and when it has caught up. It is taken to fetch until its first
//! record, and while its subtask has work in the background. Both can last for ever, so the wait is limited.

use super::split::{Activity, Split};
use super::{SplitReader, Timing};
use millstream_core::time::seconds;
use millstream_core::{Span, Timestamp};
use millstream_runtime::StageContext;

const LONGEST_WAIT: Span = seconds(10);

#[derive(Default)]
pub(super) struct FirstLoad {
    gives_up_after: Option<Timestamp>,
}

impl FirstLoad {
    /// Whether records may still be on their way, although every split is dry and none says that it is behind.
    pub fn goes_on<R: SplitReader, W: Timing<R::Record>>(
        &mut self,
        splits: &[Split<R, W>],
        context: &StageContext,
    ) -> bool {
        let may_fetch = |split: &&Split<R, W>| {
            split.activity != Activity::Ended
                && !split.was_behind
                && (!split.has_given || context.has_background_tasks())
        };
        let Some(split) = splits.iter().find(may_fetch) else { return false };
        let goes_on = context.now() <= *self.gives_up_after.get_or_insert(context.now() + LONGEST_WAIT.as_millis());
        if !goes_on {
            context.warn(format_args!(
                "`load_first` has waited {LONGEST_WAIT} for `{}` and goes on; its reader should say in `is_behind` \
                 whether it has more to fetch, and its source in `reports_backlog` that it does so",
                split.id
            ));
        }
        goes_on
    }

    pub fn next_alarm(&self, now: Timestamp) -> Option<Timestamp> {
        self.gives_up_after.filter(|&time| time >= now)
    }
}
