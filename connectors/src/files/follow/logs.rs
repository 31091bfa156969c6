//! Which files belong to a log, and in what order.

use crate::files::cannot;
use crate::files::paths::names_in;
use crate::lock;
use millstream_runtime::{Result, Timestamp};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// One file of a log.
#[derive(Clone, Debug, PartialEq, Eq)]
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

/// The rotated names in a folder, by log.
struct Listed {
    stamp: Stamp,
    /// When the folder was first seen with that stamp.
    since: Instant,
    /// By this machine's clock, the stamp was from an earlier tick than the listing.
    looks_final: bool,
    /// The stamp had stood for a whole tick before the listing, so any later change gives another, by any clock.
    is_final: bool,
    /// The last poll for which the stamp was compared.
    checked_for: Option<Timestamp>,
    logs: HashMap<String, Vec<String>>,
}

impl Listed {
    /// Whether it can stand for a new listing of a folder that has `stamp`.
    fn serves(&self, stamp: Stamp, is_fresh: bool) -> bool {
        self.stamp == stamp && (self.is_final || (self.looks_final && !is_fresh))
    }

    fn rotated_names(&self, log: &Path) -> Vec<String> {
        self.logs.get(name_of(log)).cloned().unwrap_or_default()
    }

    fn new(folder: &Path, stamp: Stamp, before: Option<&Listed>, now: Instant) -> Result<Listed> {
        let since = before.filter(|before| before.stamp == stamp).map_or(now, |before| before.since);
        let checked_for = before.and_then(|before| before.checked_for);
        let looks_final = !UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(stamp.modified) < SHORTEST_TICK);
        let mut logs = HashMap::<String, Vec<String>>::new();
        for name in names_in(folder)?.into_iter().filter(|name| split_name(name).0 != name) {
            logs.entry(split_name(&name).0.into()).or_default().push(name);
        }
        Ok(Listed { stamp, since, looks_final, is_final: now - since >= stamp.tick(), checked_for, logs })
    }
}

/// The listings of some folders, kept while a folder is unchanged so that its logs need not each list it.
#[derive(Default)]
pub struct Folders(Mutex<HashMap<PathBuf, Listed>>);

impl Folders {
    /// The files of `log`, oldest first. Unless `is_fresh`, a rotated one that has only just appeared may be missing.
    pub fn members(&self, log: &Path, is_fresh: bool) -> Result<Vec<Member>> {
        Self::members_among(log, self.rotated_names(log, is_fresh)?)
    }

    /// Like [`Folders::members`], but the folder is looked at only once for all the logs that ask at `poll`.
    pub fn members_at(&self, log: &Path, poll: Timestamp) -> Result<Vec<Member>> {
        let folder = log.parent().unwrap_or(log);
        let checked = lock(&self.0)
            .get_mut(folder)
            .and_then(|listed| (listed.checked_for.replace(poll) == Some(poll)).then(|| listed.rotated_names(log)));
        Self::members_among(log, checked.map_or_else(|| self.rotated_names(log, false), Ok)?)
    }

    fn members_among(log: &Path, mut names: Vec<String>) -> Result<Vec<Member>> {
        names.push(name_of(log).into());
        names.sort_unstable();
        // While a file is being compressed, both exist.
        let is_unfinished = |name: &&String| {
            let plain = without_compression(name);
            plain != *name
                && names.binary_search_by(|other| other.as_str().cmp(plain)).is_ok()
                && log.with_file_name(plain).exists()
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
        members.sort_by_cached_key(|m| (m.path == log, m.stamp.modified, Reverse(count(m)), m.path.clone()));
        Ok(members)
    }

    fn rotated_names(&self, log: &Path, is_fresh: bool) -> Result<Vec<String>> {
        let (folder, mut folders) = (log.parent().unwrap_or(log), lock(&self.0));
        // Opening a folder makes a network file system ask its server.
        let opened = is_fresh.then(|| File::open(folder).and_then(|folder| folder.metadata()).ok()).flatten();
        let Some(stamp) = opened.or_else(|| folder.metadata().ok()).map(|folder| Stamp::of(&folder)) else {
            folders.remove(folder);
            return Ok(Vec::new());
        };
        let before = folders.get(folder);
        if !before.is_some_and(|listed| listed.serves(stamp, is_fresh)) {
            let listed = Listed::new(folder, stamp, before, Instant::now())?;
            folders.insert(folder.to_owned(), listed);
        }
        Ok(folders[folder].rotated_names(log))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn a_folder_is_looked_at_once_for_each_poll() {
        let (folder, folders) = (tempfile::tempdir().unwrap(), Folders::default());
        let files_at = |poll| folders.members_at(&folder.path().join("a.log"), poll).unwrap().len();
        assert_eq!([1, 2].map(files_at), [0, 0]);
        std::fs::write(folder.path().join("a.log.1"), "").unwrap();
        File::open(&folder).and_then(|folder| folder.set_modified(UNIX_EPOCH)).unwrap();
        assert_eq!([2, 3].map(files_at), [0, 1]);
    }

    #[test]
    fn a_listing_serves_every_log_once_its_stamp_has_stood_for_a_tick() {
        let (folder, start) = (tempfile::tempdir().unwrap(), Instant::now());
        for (modified, tick) in [(Duration::from_millis(1500), 20), (Duration::from_secs(1), 2000)] {
            let (stamp, mut listed) = (Stamp { number: 1, length: 0, modified }, None::<Listed>);
            let mut listings = 0;
            for now in (0..5000).map(|millis| start + Duration::from_millis(millis)) {
                if !listed.as_ref().is_some_and(|listed| listed.serves(stamp, true)) {
                    listed = Some(Listed::new(folder.path(), stamp, listed.as_ref(), now).unwrap());
                    listings += 1;
                }
            }
            assert_eq!(listings, tick + 1);
            assert!(!listed.unwrap().serves(Stamp { length: 1, ..stamp }, false));
        }
    }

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
