//! Tells from its metadata whether a file or a folder has changed.

use serde::{Deserialize, Serialize};
use std::fs::Metadata;
use std::io;
use std::time::{Duration, UNIX_EPOCH};

pub const SHORTEST_TICK: Duration = Duration::from_millis(20);

/// What the file system says of a file. Renaming leaves it as it is, and writing does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    /// Tells the file from the others that exist at the same time.
    pub number: u64,
    pub length: u64,
    pub modified: Duration,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        let since_epoch = |time: io::Result<std::time::SystemTime>| {
            time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default()
        };
        #[cfg(unix)]
        let number = std::os::unix::fs::MetadataExt::ino(file);
        #[cfg(not(unix))]
        let number = since_epoch(file.created()).as_nanos() as u64;
        Stamp { number, length: file.len(), modified: since_epoch(file.modified()) }
    }

    /// How long the file system's clock may give the same time to one change after another.
    pub fn tick(self) -> Duration {
        if self.modified.subsec_nanos() == 0 { Duration::from_secs(2) } else { SHORTEST_TICK }
    }

    /// Whether another change could still get the same time, by this machine's clock.
    pub fn is_recent(self) -> bool {
        UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(self.modified) < self.tick())
    }
}
