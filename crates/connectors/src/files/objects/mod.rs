//! Input that never changes once it has its name: objects in S3, and local files in a binary format.
//!
//! Both are called *objects* here. An object is known by its address and its content, is cut into *pieces* that are
//! splits, and is read by ranges. [`Objects`] does what its sources have in common.

mod feed;
#[cfg(feature = "s3")]
mod listing;
mod opened;
mod piece;
mod ranges;
mod relocation;

pub use feed::{Feed, Producer};
#[cfg(feature = "s3")]
pub use listing::refusal;
pub use opened::Opened;
pub use piece::{Object, Piece};
pub use ranges::RangeReader;

use super::identity::Digests;
use super::parallel::map_in_parallel;
use super::paths::{is_pipe, list_files, list_present};
use crate::{lock, permanent};
use millstream_core::plan::SourceProperties;
use millstream_core::{BoxError, Permanent, Result, Span};
use millstream_io::source::{ListContext, SplitId};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// The pieces of so many objects in S3 are counted at once.
const COUNTED_AT_ONCE: usize = 16;

/// The cause of the error for a file that may be whole once its writer has finished.
#[derive(Debug)]
pub struct Unfinished(pub String);

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unfinished {}

/// The paths of one source.
#[derive(Clone)]
pub struct Objects {
    pub paths: Vec<PathBuf>,
    pub watches_every: Option<Span>,
    #[cfg(feature = "s3")]
    pub buckets: crate::s3::Buckets,
    digests: Arc<Digests>,
    last: Arc<Mutex<LastListing>>,
    /// Each open object holds it, so that together they stay within a budget.
    open_count: Arc<()>,
}

#[derive(Default)]
struct LastListing {
    splits: Vec<SplitId>,
    /// For how many listings in a row each of these could not be cut into pieces.
    failures: HashMap<Object, u64>,
    is_store_away: bool,
}

impl Objects {
    pub fn new(paths: Vec<PathBuf>) -> Objects {
        let (digests, last, open_count) = Default::default();
        Objects {
            paths,
            watches_every: None,
            #[cfg(feature = "s3")]
            buckets: Default::default(),
            digests,
            last,
            open_count,
        }
    }

    #[cfg_attr(not(any(feature = "avro", feature = "parquet")), expect(dead_code))]
    pub fn properties(&self, format: &str) -> SourceProperties {
        let properties = SourceProperties::new(super::address::describe(format, &self.paths));
        self.watches_every
            .into_iter()
            .fold(properties.bounded(true).replayable(true), SourceProperties::discovers_every)
    }

    /// The objects at the paths. A path may have none left if it has held one of the `known` addresses.
    fn list(&self, known: &[&str]) -> Result<Vec<Object>> {
        if let Some(interval) = self.watches_every {
            interval.require_positive("the interval of `watch_every`").map_err(permanent)?;
        }
        let (mut objects, mut local) = (Vec::new(), Vec::new());
        for path in &self.paths {
            #[cfg(feature = "s3")]
            if let Some(address) = super::address::s3_address(path) {
                objects.extend(listing::list(&self.buckets, address, self.watches_every.is_some(), known)?);
                continue;
            }
            if is_pipe(path) {
                return Err(permanent(format!(
                    "{} is a pipe or a device, but this format needs a file",
                    path.display()
                )));
            }
            local.push(path.clone());
        }
        let files = match self.watches_every {
            _ if local.is_empty() && !self.paths.is_empty() => Vec::new(),
            Some(_) => list_present(&local)?,
            None => list_files(&local, known)?,
        };
        let addresses = objects.iter().map(|object: &Object| object.address.as_str());
        let (mut names, mut seen) = (addresses.chain(files.iter().filter_map(|file| file.to_str())), HashSet::new());
        if let Some(twice) = names.find(|&name| !seen.insert(name)).filter(|_| self.watches_every.is_none()) {
            return Err(permanent(format!("`{twice}` is among the inputs twice")));
        }
        drop(names);
        objects.extend(self.digests.of(files)?.into_iter().map(Object::of_file));
        Ok(objects)
    }

    /// Lists the splits. `count` says how many pieces an object has, and is not asked about one that is known.
    pub fn splits(
        &self,
        context: Option<ListContext<'_>>,
        count: impl Fn(&Object) -> Result<u64> + Sync,
    ) -> Result<Vec<SplitId>> {
        let (mut last, warn) =
            (lock(&self.last), |text: String| context.iter().for_each(|context| context.warn(&text)));
        let known = context.map_or_else(|| last.splits.clone(), |context| context.known().to_vec());
        let is_repeat = self.watches_every.is_some() && context.is_none_or(|context| !context.is_first());
        match self.cut(&known, &mut last.failures, &count, &warn) {
            Ok(splits) => (last.splits, last.is_store_away) = (splits, false),
            Err(error) if is_repeat && !error.is::<Permanent>() => {
                if !std::mem::replace(&mut last.is_store_away, true) {
                    warn(format!("{error}; no new file is found until that has passed"));
                }
            }
            Err(error) => return Err(error),
        }
        Ok(last.splits.clone())
    }

    fn cut(
        &self,
        known: &[SplitId],
        failures: &mut HashMap<Object, u64>,
        count: &(dyn Fn(&Object) -> Result<u64> + Sync),
        warn: &dyn Fn(String),
    ) -> Result<Vec<SplitId>> {
        let known = Vec::from_iter(known.iter().filter_map(Piece::of));
        let found = self.list(&Vec::from_iter(known.iter().map(|piece| piece.object.address.as_str())))?;
        let present = HashSet::<_>::from_iter(found.iter().map(Object::at_address));
        let by_address = HashMap::<_, _>::from_iter(known.iter().map(|piece| (piece.object.at_address(), piece)));
        // A file that is renamed while the job runs keeps the names of its splits.
        let absent = known.iter().filter(|piece| !present.contains(&piece.object.at_address()));
        let by_inode = HashMap::<_, _>::from_iter(absent.filter_map(|piece| Some((piece.object.by_inode()?, piece))));
        let recognize = |object: &Object| {
            by_address
                .get(&object.at_address())
                .or_else(|| by_inode.get(&object.by_inode()?))
                .map(|&piece| piece.clone())
        };

        let new = Vec::from_iter(found.iter().filter(|object| recognize(object).is_none()));
        let threads = if new.iter().any(|object| object.is_remote()) { COUNTED_AT_ONCE } else { 1 };
        let mut counts = map_in_parallel(&new, threads, |object| match count(object) {
            Err(error) if self.watches_every.is_none() || !error.is::<Permanent>() => Err(error),
            outcome => Ok(outcome),
        })?
        .into_iter();

        let (earlier_failures, mut splits) = (std::mem::take(failures), Vec::new());
        for object in &found {
            let first = match recognize(object).ok_or_else(|| counts.next().unwrap_or(Ok(1))) {
                Ok(known) => known,
                Err(Ok(count)) => Piece { object: object.clone(), index: 0, count: count.max(1) },
                Err(Err(error)) => {
                    let times = earlier_failures.get(object).map_or(1, |times| times + 1);
                    failures.insert(object.clone(), times);
                    excuse(object, error, times, warn)?;
                    continue;
                }
            };
            splits.extend((0..first.count).map(|index| first.id_of(index)));
        }
        Ok(splits)
    }
}

/// A watched object may have changed since it was listed, so only one that fails a second time is at fault.
fn excuse(object: &Object, error: BoxError, times: u64, warn: &dyn Fn(String)) -> Result {
    let is_unfinished = error.downcast_ref::<Permanent>().is_some_and(|cause| cause.0.is::<Unfinished>());
    match times {
        1 => {}
        _ if object.is_remote() || !is_unfinished => return Err(error),
        2 => warn(format!("{error}; it will be read once it is whole")),
        _ => {}
    }
    Ok(())
}

/// The methods `watch` and `watch_every` of a source that has a field `objects`.
#[cfg(any(feature = "avro", feature = "parquet"))]
macro_rules! watch_methods {
    () => {
        /// Never ends, and looks each second for new files, each of which is read once.
        pub fn watch(self) -> Self {
            self.watch_every(millstream_core::time::seconds(1))
        }

        /// Like [`watch`](Self::watch), at another interval.
        pub fn watch_every(mut self, interval: millstream_core::Span) -> Self {
            self.objects.watches_every = Some(interval);
            self
        }
    };
}
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(super) use watch_methods;
