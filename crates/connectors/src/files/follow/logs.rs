//! Which files belong to a log, and in what order.

use super::names::{Rotation, Shape, name_of, split_name, without_compression};
use crate::files::cannot;
use crate::files::paths::names_in;
use crate::files::stamp::{SHORTEST_TICK, Stamp};
use crate::lock;
use millstream_core::{Result, Timestamp};
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Instant, UNIX_EPOCH};

/// A name that is written to, and how the files that are rotated out of it are called.
#[derive(Clone)]
pub struct Log {
    pub path: PathBuf,
    pub rotation: Rotation,
    /// Those of the names outside `rotation` that files of this log have been found under.
    shapes: Vec<Shape>,
}

impl Log {
    pub fn new(path: &Path, rotation: &Rotation) -> Log {
        Log { path: path.to_owned(), rotation: rotation.clone(), shapes: Vec::new() }
    }

    pub fn name(&self) -> &str {
        name_of(&self.path)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Takes the file called `name` for one of its own, and from now on all that are named like it.
    pub fn adopt(&mut self, name: &str) {
        if !self.has_name(name) {
            self.shapes.push(Shape::of(name));
        }
    }

    pub fn has_name(&self, name: &str) -> bool {
        name == self.name() || self.rotation.log_name(name) == self.name() || self.shapes.contains(&Shape::of(name))
    }
}

/// One file of a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogFile {
    pub path: PathBuf,
    pub stamp: Stamp,
}

impl LogFile {
    /// Gives none if there is no such file.
    pub fn at(path: PathBuf) -> Result<Option<LogFile>> {
        match path.metadata() {
            Ok(file) if file.is_file() => Ok(Some(LogFile { stamp: Stamp::of(&file), path })),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(cannot("read", &path)(error)),
            _ => Ok(None),
        }
    }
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
    names: Vec<String>,
    by_shape: OnceCell<HashMap<Shape, Vec<String>>>,
}

impl Listed {
    /// Whether it can stand for a new listing of a folder that has `stamp`.
    fn serves(&self, stamp: Stamp, is_fresh: bool) -> bool {
        self.stamp == stamp && (self.is_final || (self.looks_final && !is_fresh))
    }

    fn rotated_names(&self, log: &Log) -> Vec<String> {
        let group = || {
            let mut by_shape = HashMap::<_, Vec<_>>::new();
            for name in &self.names {
                by_shape.entry(Shape::of(name)).or_default().push(name.clone());
            }
            by_shape
        };
        let adopted = log.shapes.iter().filter_map(|shape| self.by_shape.get_or_init(group).get(shape));
        self.logs.get(log.name()).into_iter().chain(adopted).flatten().cloned().collect()
    }

    fn new(log: &Log, stamp: Stamp, before: Option<&Listed>, now: Instant) -> Result<Listed> {
        let since = before.filter(|before| before.stamp == stamp).map_or(now, |before| before.since);
        let checked_for = before.and_then(|before| before.checked_for);
        let looks_final = !UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(stamp.modified) < SHORTEST_TICK);
        let (mut logs, names) = (HashMap::<String, Vec<String>>::new(), names_in(log.folder())?);
        for name in &names {
            let owner = log.rotation.log_name(name);
            if owner != *name {
                logs.entry(owner).or_default().push(name.clone());
            }
        }
        let is_final = now - since >= stamp.tick();
        Ok(Listed { stamp, since, looks_final, is_final, checked_for, logs, names, by_shape: OnceCell::new() })
    }
}

/// The listings of some folders, kept while a folder is unchanged so that its logs need not each list it.
#[derive(Default)]
pub struct Folders(Mutex<HashMap<PathBuf, Listed>>);

impl Folders {
    /// The files of `log`, oldest first. Unless `is_fresh`, a rotated one that has only just appeared may be missing.
    pub fn members(&self, log: &Log, is_fresh: bool) -> Result<Vec<LogFile>> {
        Self::members_among(log, self.rotated_names(log, is_fresh)?)
    }

    /// Like [`Folders::members`], but the folder is looked at only once for all the logs that ask at `poll`.
    pub fn members_at(&self, log: &Log, poll: Timestamp) -> Result<Vec<LogFile>> {
        let checked = lock(&self.0)
            .get_mut(log.folder())
            .and_then(|listed| (listed.checked_for.replace(poll) == Some(poll)).then(|| listed.rotated_names(log)));
        Self::members_among(log, checked.map_or_else(|| self.rotated_names(log, false), Ok)?)
    }

    /// The names in the folder of `log` that are not its own, as of the last call of [`Folders::members`].
    pub fn other_names(&self, log: &Log, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let folders = lock(&self.0);
        let names = folders.get(log.folder()).map_or(&[][..], |listed| &listed.names);
        names.iter().filter(|name| is_wanted(name) && !log.has_name(name)).cloned().collect()
    }

    fn members_among(log: &Log, mut names: Vec<String>) -> Result<Vec<LogFile>> {
        names.push(log.name().into());
        names.sort_unstable();
        names.dedup();
        let log = &log.path;
        // While a file is being compressed, both exist.
        let is_unfinished = |name: &&String| {
            let plain = without_compression(name);
            plain != *name
                && names.binary_search_by(|other| other.as_str().cmp(plain)).is_ok()
                && log.with_file_name(plain).exists()
        };
        let mut members = Vec::new();
        for path in names.iter().filter(|name| !is_unfinished(name)).map(|name| log.with_file_name(name)) {
            members.extend(LogFile::at(path)?);
        }
        // Counts rise with age, and dates fall.
        let count = |member: &LogFile| split_name(name_of(&member.path)).1.parse::<u16>().ok();
        members.sort_by_cached_key(|m| (m.path == *log, m.stamp.modified, Reverse(count(m)), m.path.clone()));
        Ok(members)
    }

    fn rotated_names(&self, log: &Log, is_fresh: bool) -> Result<Vec<String>> {
        let (folder, mut folders) = (log.folder(), lock(&self.0));
        // Opening a folder makes a network file system ask its server.
        let opened = is_fresh.then(|| File::open(folder).and_then(|folder| folder.metadata()).ok()).flatten();
        let Some(stamp) = opened.or_else(|| folder.metadata().ok()).map(|folder| Stamp::of(&folder)) else {
            folders.remove(folder);
            return Ok(Vec::new());
        };
        let before = folders.get(folder);
        if !before.is_some_and(|listed| listed.serves(stamp, is_fresh)) {
            let listed = Listed::new(log, stamp, before, Instant::now())?;
            folders.insert(folder.to_owned(), listed);
        }
        Ok(folders[folder].rotated_names(log))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn log_in(folder: &Path) -> Log {
        Log::new(&folder.join("a.log"), &Rotation::default())
    }

    #[cfg(unix)]
    #[test]
    fn a_folder_is_looked_at_once_for_each_poll() {
        let (folder, folders) = (tempfile::tempdir().unwrap(), Folders::default());
        let files_at = |poll| folders.members_at(&log_in(folder.path()), poll).unwrap().len();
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
                    listed = Some(Listed::new(&log_in(folder.path()), stamp, listed.as_ref(), now).unwrap());
                    listings += 1;
                }
            }
            assert_eq!(listings, tick + 1);
            assert!(!listed.unwrap().serves(Stamp { length: 1, ..stamp }, false));
        }
    }
}
