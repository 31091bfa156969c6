//! A checkpoint folder as a log of numbered manifests, which only the newest run can extend.
//!
//! A run claims the folder by publishing the next number, with a higher generation. Publishing never replaces a file,
//! so of a claim and an older run's checkpoint only one can get a number, and the loser sees the winner. Clean-up frees
//! old numbers, so each publication is also followed by a look for a higher one.

use super::manifest::{Checkpoint, Identity, Manifest};
use super::savepoint;
use millstream_core::checkpoint::Unavailable;
use millstream_core::key_files::KeyFileName;
use millstream_core::{BoxError, Permanent, Result};
use millstream_io::storage::{Place, Storage};
use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::{fmt, io};

/// Another run has claimed the folder.
#[derive(Debug)]
pub(crate) struct Fenced(pub String);

impl fmt::Display for Fenced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a newer run has taken over {}, so this one stops and commits nothing more", self.0)
    }
}

impl std::error::Error for Fenced {}

/// The manifests of a folder at one moment.
pub(crate) struct LogListing {
    pub readable: BTreeMap<u64, Manifest>,
    /// The highest number in use, or 0.
    pub last: u64,
    /// Why the last manifest cannot be read.
    pub damage: Option<BoxError>,
}

impl LogListing {
    /// Gives none if another run added to the log meanwhile.
    pub fn read(storage: &dyn Storage) -> Result<Option<LogListing>> {
        let names = list(storage)?;
        let mut log = LogListing { readable: BTreeMap::new(), last: last_number(&names), damage: None };
        for (number, name) in names.iter().filter_map(|name| Some((Manifest::number_of(name)?, name))) {
            match Manifest::read(Place(storage, name)) {
                Ok(manifest) => drop(log.readable.insert(number, manifest)),
                Err(error) if error.is::<Unavailable>() => return Err(error),
                Err(error) if number == log.last => log.damage = Some(error),
                Err(_) => {}
            }
        }
        if log.last == 0 && names.iter().any(|name| KeyFileName::generation_of(name).is_some()) {
            log.damage = Some(Place(storage, "").damaged("it has files of keys, and no manifest"));
        }
        Ok((log.damage.is_none() || LogListing::last_in(storage)? == log.last).then_some(log))
    }

    pub fn last_in(storage: &dyn Storage) -> Result<u64> {
        list(storage).map(|names| last_number(&names))
    }
}

fn list(storage: &dyn Storage) -> Result<Vec<String>> {
    storage.list().map_err(|error| Place(storage, "").cannot("list", error))
}

fn last_number(names: &[String]) -> u64 {
    names.iter().filter_map(|name| Manifest::number_of(name)).max().unwrap_or(0)
}

/// One attempt's hold on a checkpoint folder.
pub(crate) struct ManifestLog {
    pub storage: Arc<dyn Storage>,
    /// The last manifest that this attempt is sure to have published.
    pub head: Manifest,
    pub last: u64,
    /// The checkpoints that are kept, by the number of their manifest.
    kept: BTreeMap<u64, Arc<Checkpoint>>,
    /// The folder's latest checkpoint when it was claimed.
    inherited: Option<Identity>,
    /// A checkpoint that is being copied, so that its files must stay.
    pub pinned: Option<Arc<Checkpoint>>,
}

impl ManifestLog {
    /// A hold that begins once [`ManifestLog::claim`] has published `claim`.
    pub fn unclaimed(storage: &Arc<dyn Storage>, log: LogListing, claim: Manifest) -> ManifestLog {
        let kept = log.readable.into_iter().filter_map(|(number, old)| Some((number, old.checkpoint?))).collect();
        let inherited = claim.checkpoint.as_ref().map(|checkpoint| checkpoint.identity);
        ManifestLog { storage: Arc::clone(storage), head: claim, last: log.last, kept, inherited, pinned: None }
    }

    /// Returns false if another run has added to the log since it was read.
    pub fn claim(&mut self) -> Result<bool> {
        if LogListing::last_in(&*self.storage)? != self.last {
            return Ok(false);
        }
        let mut published = self.publish(self.head.clone());
        if published.as_ref().is_err_and(|error| error.is::<Unavailable>()) && self.make_room() {
            published = self.publish(self.head.clone());
        }
        match published {
            Err(error) if error.is::<Fenced>() => Ok(false),
            published => published.map(|()| true),
        }
    }

    /// After a write has failed, deletes a savepoint that the run before left unfinished. Returns whether it found one.
    pub fn make_room(&self) -> bool {
        self.inherited.is_some_and(|identity| savepoint::delete_if_unfinished(&*self.storage, identity))
    }

    /// After success, every later run sees the manifest. After an error other than [`Fenced`], one may.
    pub fn publish(&mut self, manifest: Manifest) -> Result {
        let (storage, bytes) = (&*self.storage, manifest.to_file()?);
        loop {
            let place = Place(storage, &Manifest::name(self.last + 1));
            match storage.publish(place.1, &bytes) {
                Ok(()) => break,
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(place.cannot("write", error)),
                // It may be this attempt's own, from a write that reported failure.
                Err(_) => match Manifest::read(place) {
                    Ok(found) if (found.owner, found.generation) == (manifest.owner, manifest.generation) => {
                        self.last += 1
                    }
                    Err(error) if error.is::<Unavailable>() => return Err(error),
                    _ => return Err(Fenced(storage.locate("")).into()),
                },
            }
        }
        self.last += 1;
        match LogListing::last_in(storage)?.cmp(&self.last) {
            Ordering::Greater => return Err(Fenced(storage.locate("")).into()),
            // A listing that lags could hide a newer run as well.
            Ordering::Less => {
                let lag = io::Error::other("it leaves out the manifest that was just written");
                return Err(Place(storage, "").cannot("list", lag));
            }
            Ordering::Equal => {}
        }
        if let Some(checkpoint) = &manifest.checkpoint {
            self.kept.retain(|_, older| older.identity != checkpoint.identity);
            self.kept.insert(self.last, Arc::clone(checkpoint));
        }
        self.head = manifest;
        Ok(())
    }

    /// Deletes all but the newest `retained` checkpoints, and what failed ones left. Call it only after `publish` has
    /// succeeded: until then a manifest that is in doubt may be the latest.
    pub fn clean_up(&mut self, retained: usize) -> Result {
        while self.kept.len() > retained {
            self.kept.pop_first();
        }
        let needed: HashSet<String> = self
            .kept
            .values()
            .chain(&self.pinned)
            .flat_map(|kept| kept.files())
            .map(|file| file.name.to_string())
            .collect();
        let is_old_manifest = |name: &&String| {
            let (stem, is_temporary) = name.split_once('.').map_or((name.as_str(), false), |(stem, _)| (stem, true));
            Manifest::number_of(stem).is_some_and(|n| n < self.last && (is_temporary || !self.kept.contains_key(&n)))
        };
        // A run that was taken over while it paused here must leave its successor's files alone.
        let is_old_file = |name: &&String| {
            KeyFileName::generation_of(name).is_some_and(|by| by <= self.head.generation) && !needed.contains(*name)
        };
        let names = list(&*self.storage)?;
        names
            .iter()
            .filter(is_old_manifest)
            .chain(names.iter().filter(is_old_file))
            .try_for_each(|name| self.delete(name))
    }

    pub fn delete(&self, name: &str) -> Result {
        self.storage.delete(name).map_err(|error| Place(&*self.storage, name).cannot("delete", error))
    }
}

/// Stops the job for good if `error` is [`Fenced`].
pub(crate) fn final_if_fenced(error: BoxError) -> BoxError {
    if error.is::<Fenced>() { Permanent(error).into() } else { error }
}
