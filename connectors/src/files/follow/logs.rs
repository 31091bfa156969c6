//! Which files belong to a log, and in what order.

use crate::files::cannot;
use crate::files::paths::names_in;
use crate::lock;
use millstream_runtime::Result;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

/// What the file system says of a file. Renaming leaves it as it is, and writing does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

/// One file of a log.
#[derive(Clone, Debug)]
pub struct Member {
    pub path: PathBuf,
    pub stamp: Stamp,
}

fn without_compression(name: &str) -> &str {
    name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(name)
}

/// Parts `app.log.2.gz` or `app.log-20250301` into `app.log` and its suffix.
fn split_name(name: &str) -> (&str, &str) {
    let name = without_compression(name);
    let starts_suffix = |&(at, mark): &(usize, &str)| {
        let (stem, suffix) = (&name[..at], &name[at + 1..]);
        let is_count_or_date = suffix.starts_with(|c: char| c.is_ascii_digit())
            && suffix.bytes().all(|byte| byte.is_ascii_digit() || b"-_.".contains(&byte));
        !stem.is_empty() && (is_count_or_date || suffix == "old") && (mark == "." || stem.contains('.'))
    };
    name.match_indices(['.', '-']).find(starts_suffix).map_or((name, ""), |(at, _)| (&name[..at], &name[at + 1..]))
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn log_of(file: &Path) -> PathBuf {
    file.with_file_name(split_name(name_of(file)).0)
}

/// The names in some folders by log, kept while a folder is unchanged so that its logs need not each list it.
#[derive(Default)]
pub struct Folders(Mutex<HashMap<PathBuf, (Stamp, HashMap<String, Vec<String>>)>>);

impl Folders {
    /// The files of `log`, oldest first. Unless `is_fresh`, a rotated one that has only just appeared may be missing.
    pub fn members(&self, log: &Path, is_fresh: bool) -> Result<Vec<Member>> {
        let mut names = self.rotated_names(log, is_fresh)?;
        names.push(name_of(log).into());
        // While a file is being compressed, both exist.
        let is_unfinished = |name: &&String| {
            let plain = without_compression(name);
            plain != *name && names.iter().any(|other| other == plain && log.with_file_name(plain).exists())
        };
        let mut members = Vec::new();
        for path in names.iter().filter(|name| !is_unfinished(name)).map(|name| log.with_file_name(name)) {
            match path.metadata() {
                Ok(file) if file.is_file() => members.push(Member { stamp: Stamp::of(&file), path }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(cannot("read", &path)(error)),
                _ => {}
            }
        }
        // Counts rise with age, and dates fall.
        let count = |member: &Member| split_name(name_of(&member.path)).1.parse::<u16>().ok();
        members.sort_by_key(|m| (m.path == log, m.stamp.modified, Reverse(count(m)), m.path.clone()));
        Ok(members)
    }

    fn rotated_names(&self, log: &Path, is_fresh: bool) -> Result<Vec<String>> {
        let (folder, mut folders) = (log.parent().unwrap_or(log), lock(&self.0));
        let Ok(stamp) = folder.metadata().map(|folder| Stamp::of(&folder)) else {
            folders.remove(folder);
            return Ok(Vec::new());
        };
        if is_fresh || folders.get(folder).is_none_or(|(listed, _)| *listed != stamp) {
            let mut logs = HashMap::<String, Vec<String>>::new();
            for name in names_in(folder)?.into_iter().filter(|name| split_name(name).0 != name) {
                logs.entry(split_name(&name).0.into()).or_default().push(name);
            }
            // A clock that ticks coarsely gives the next change the same stamp, so a recent one is not trusted.
            let is_recent =
                UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(stamp.modified) < Duration::from_millis(20));
            let stamp = if is_recent { Stamp { modified: Duration::ZERO, ..stamp } } else { stamp };
            folders.insert(folder.to_owned(), (stamp, logs));
        }
        Ok(folders[folder].1.get(name_of(log)).cloned().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_belong_to_their_log_and_numbered_ones_do_not() {
        for name in
            ["app.log", "app.log.1", "app.log.12.gz", "app.log-20250301.zst", "app.log.2025-03-01", "app.log.old"]
        {
            assert_eq!(split_name(name).0, "app.log");
        }
        for name in ["part-0001", "app-1.log", "2025-03-01.csv", "v1.2.csv"] {
            assert_eq!(split_name(name).0, name);
        }
    }
}
