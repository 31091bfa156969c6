//! Knows which windows of a stage may lack records, because an upgrade began some of its state while they were open.

use super::upgrade::Change;
use super::{Window, WindowResult};
use millstream_core::key_files::TableKind;
use millstream_core::{Result, TimeDomain, Timestamp};
use millstream_io::source::latest_restored_time;
use millstream_runtime::StageContext;
use millstream_runtime::snapshot::{Saved, Snapshot};
use serde::{Deserialize, Serialize};

/// It is the same in every subtask. The names of these fields are part of the stored format.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Bounds {
    /// A window that starts before this may have had records before some of its state began.
    starts_before: Timestamp,
    /// A window whose last moment is before this had been dropped, under a shorter lateness.
    ends_before: Timestamp,
}

impl Bounds {
    const NONE: Bounds = Bounds { starts_before: Timestamp::MIN, ends_before: Timestamp::MIN };
}

/// One subtask's knowledge of the partial windows.
pub(super) struct Partial {
    bounds: Bounds,
    domain: Option<TimeDomain>,
    /// If some state begins now: how long after the last record a window may start and still have lost something.
    begins: Option<i64>,
    pub context: StageContext,
}

impl Partial {
    /// A session that starts within the `gap` of a lost one would have been a part of it.
    pub fn new(domain: Option<TimeDomain>, gap: i64, context: &StageContext) -> Partial {
        let begins = context.attempt().restored_from.map(|_| gap);
        Partial { bounds: Bounds::NONE, domain, begins, context: context.clone() }
    }

    #[inline(always)]
    pub fn result<K, V>(&self, key: K, window: Window, value: V, is_update: bool) -> WindowResult<K, V> {
        let is_partial = (window.start < self.bounds.starts_before) | (window.end <= self.bounds.ends_before);
        WindowResult { key, window, value, is_update, is_partial }
    }

    pub fn restore(&mut self, saved: &Saved) -> Result {
        self.bounds = saved.copy()?.unwrap_or(Bounds::NONE);
        let change =
            saved.former_layout().map(|former| Change::between(former, self.context.state_layout())).transpose()?;
        self.begins = change.as_ref().filter(|change| change.has_new_member()).map(|_| 0);
        if let Some(lateness) = change.and_then(|change| change.outgrown_lateness()) {
            let watermarks = saved.table(TableKind::Keys).iter().flat_map(|keys| &keys.watermarks.0);
            let watermark = watermarks.map(|(_, watermark)| *watermark).max().unwrap_or(Timestamp::MIN);
            self.bounds.ends_before = self.bounds.ends_before.max(watermark.saturating_sub(lateness).saturating_add(1));
        }
        Ok(())
    }

    /// Only now have all sources restored their watermarks.
    pub fn open(&mut self) {
        let Some(gap) = self.begins.take() else { return };
        let latest = match self.domain {
            Some(TimeDomain::Event) => latest_restored_time(&self.context),
            Some(TimeDomain::Processing) => Some(self.context.now()),
            None => None,
        };
        if let Some(latest) = latest {
            self.bounds.starts_before = self.bounds.starts_before.max(latest.saturating_add(gap).saturating_add(1));
        }
    }

    pub fn snapshot(&self, snapshot: &mut Snapshot) -> Result {
        if self.bounds == Bounds::NONE { Ok(()) } else { snapshot.save(&self.bounds) }
    }
}

/// The methods of `Lifecycle` for a logic that has a [`Partial`] in the given field.
macro_rules! delegate_to_partial {
    ($($field:ident).+) => {
        fn restore(&mut self, saved: &millstream_runtime::snapshot::Saved) -> Result {
            self.$($field).+.restore(saved)
        }

        fn open(&mut self) -> Result {
            self.$($field).+.open();
            Ok(())
        }

        fn snapshot(&mut self, snapshot: &mut millstream_runtime::snapshot::Snapshot) -> Result {
            self.$($field).+.snapshot(snapshot)
        }
    };
}

pub(super) use delegate_to_partial;
