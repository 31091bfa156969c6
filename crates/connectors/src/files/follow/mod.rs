//! Follows files as they grow and are rotated.
//!
//! A split is a *log*: a name such as `app.log` with its rotated copies, such as `app.log.2.gz`. One reader goes through
//! them from the oldest, so rotation disturbs neither their order nor their watermark. It knows each by its content,
//! because names move on and the number of a deleted file is soon given to another.

mod adoption;
mod cursor;
mod growing;
mod logs;
mod names;
mod reader;
mod relocation;
mod renames;

use super::Files;
use super::paths::{is_pattern, is_pipe, list_present, utf8_name};
use crate::formats::Format;
use crate::{lock, permanent};
use cursor::Cursor;
use logs::{Folders, Log};
use millstream_core::plan::SourceProperties;
use millstream_core::time::millis;
use millstream_core::{Result, Span};
use millstream_io::source::{SavedSplit, Source, SplitId};
use millstream_runtime::StageContext;
use names::{Rotation, name_of};
use reader::LogReader;
use relocation::Relocation;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Files that are read as they grow; see [`Files::follow`].
pub struct Followed<F>(Arc<Settings<F>>);

struct Settings<F> {
    files: Files<F>,
    interval: Span,
    allows_gaps: bool,
    rotation: Rotation,
    /// The logs that a path named by itself in the last listing.
    named: Mutex<HashSet<PathBuf>>,
}

impl<F> Settings<F> {
    /// The log of a split, which has all the names that its `cursors` have been at.
    fn log(&self, split: &SplitId, cursors: &[Cursor]) -> Log {
        let mut log = Log::new(Path::new(&split.0), &self.rotation);
        for cursor in cursors.iter().filter(|_| self.rotation.is_usual()) {
            let path = Path::new(&cursor.path);
            // An earlier version may have put the file into this log by another rule.
            if !name_of(path).starts_with(&format!("{}.", log.name())) {
                log.adopt(name_of(path));
            }
        }
        log
    }
}

impl<F: Format> Files<F> {
    /// Never ends, and reads what is added to the files, and the files that are added to the folders or match the
    /// patterns. It goes on through rotation and truncation, and holds back a last line until it is finished.
    pub fn follow(self) -> Followed<F> {
        let (rotation, named) = Default::default();
        Followed(Arc::new(Settings { files: self, interval: millis(250), allows_gaps: false, rotation, named }))
    }
}

impl<F: Format> Followed<F> {
    /// Sets how often quiet files and folders are looked at. It is 250 ms by default.
    pub fn poll_every(self, interval: Span) -> Self {
        Followed(Arc::new(Settings { interval, ..self.settings() }))
    }

    /// Goes on with a warning when a file is deleted or cut before it has been read, which by default stops the job.
    pub fn allow_gaps(self) -> Self {
        Followed(Arc::new(Settings { allows_gaps: true, ..self.settings() }))
    }

    /// Says which files are rotated, in place of the rule that knows `app.log.1` and `app.log-20250301`. `log_of` gets
    /// the name of a file, without any `.gz` or `.zst`, and gives that of the log which it was rotated out of. With
    /// `|_| None`, each file is a log by itself.
    pub fn rotated_from(self, log_of: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Followed(Arc::new(Settings { rotation: Rotation::by(log_of), ..self.settings() }))
    }

    fn settings(&self) -> Settings<F> {
        let Settings { files, interval, allows_gaps, rotation, .. } = &*self.0;
        let (files, rotation) = (files.clone(), rotation.clone());
        Settings { files, interval: *interval, allows_gaps: *allows_gaps, rotation, named: Mutex::default() }
    }
}

/// The log that `path` names, unless it is a folder or a pattern. A link is followed anew each time it is opened.
fn named_log(path: &Path) -> Result<Option<PathBuf>> {
    super::address::require_local(path)?;
    if is_pipe(path) {
        return Err(permanent(format!("{} is a pipe or a device; read it without `follow`", path.display())));
    }
    let (Some(name), false) = (path.file_name(), path.is_dir() || is_pattern(path)) else { return Ok(None) };
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new(".")).canonicalize();
    folder.map(|folder| Some(folder.join(name))).map_err(|_| permanent(format!("{} does not exist", path.display())))
}

impl<F: Format> Source for Followed<F> {
    type Record = F::Record;
    type Reader = LogReader<F>;

    fn properties(&self) -> SourceProperties {
        let properties = SourceProperties::new(format!("{}, followed", self.0.files.describe()));
        properties.replayable(true).reopens_splits().discovers_every(self.0.interval)
    }

    /// The starts of a subtask's logs are settled together, so that one checkpoint saves them all.
    fn begin(&self, is_new: bool, context: &StageContext) -> Result<Vec<(SplitId, Vec<Cursor>)>> {
        let (mut starts, mut seen, subtask) = (Vec::new(), HashSet::new(), context.subtask());
        for path in self.0.files.paths.iter().filter(|_| is_new) {
            let Some(log) = named_log(path)? else { continue };
            let split = SplitId(utf8_name(&log)?.into());
            if self.home_of(&split) % subtask.count as u64 == subtask.index as u64 && seen.insert(split.clone()) {
                let log = self.0.log(&split, &[]);
                starts.extend(reader::start_of_named::<F>(&log, context)?.map(|cursors| (split, cursors)));
            }
        }
        Ok(starts)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.0.interval.require_positive("the interval of `poll_every`").map_err(permanent)?;
        let mut logs = if self.0.files.paths.is_empty() { list_present(&[])? } else { Vec::new() };
        let mut named = HashSet::new();
        for path in &self.0.files.paths {
            match named_log(path)? {
                Some(log) => {
                    named.insert(log.clone());
                    logs.push(log);
                }
                None => {
                    let files = list_present(std::slice::from_ref(path))?;
                    logs.extend(files.iter().map(|file| self.0.rotation.log_of(file)));
                }
            }
        }
        *lock(&self.0.named) = named;
        logs.iter().map(|log| Ok(SplitId(utf8_name(log)?.into()))).collect()
    }

    fn relocate(
        &self,
        saved: &[SavedSplit<Vec<Cursor>>],
        _: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<Vec<Cursor>>>>> {
        let (mut listed, mut seen) = (self.splits()?, HashSet::new());
        listed.retain(|log| seen.insert(log.clone()));
        Relocation { settings: &self.0, folders: &Folders::default(), listed: &listed }.of(saved).map(Some)
    }

    fn open(&self, split: &SplitId, cursors: Option<Vec<Cursor>>, context: &StageContext) -> Result<LogReader<F>> {
        let log = self.0.log(split, cursors.as_deref().unwrap_or_default());
        let is_named = lock(&self.0.named).contains(&log.path);
        LogReader::open(log, is_named, Arc::clone(&self.0), cursors, context)
    }
}
