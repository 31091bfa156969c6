//! Finds the files of a checkpoint again: in a folder that has moved, or in another log than they were in.

use super::cursor::{self, Cursor, Left};
use super::logs::{Folders, Log, LogFile};
use super::names::name_of;
use super::{Settings, adoption};
use crate::files::doubts::Doubts;
use crate::files::namesakes::Namesakes;
use crate::files::paths::Roots;
use crate::formats::Format;
use crate::{lock, permanent};
use millstream_core::Result;
use millstream_io::source::{SavedSplit, SplitId};
use std::collections::{HashMap, HashSet};
use std::path::Path;

type Saved = SavedSplit<Vec<Cursor>>;

pub(super) struct Relocation<'a, F> {
    pub settings: &'a Settings<F>,
    pub folders: &'a Folders,
    /// The logs that the source has now.
    pub listed: &'a [SplitId],
}

/// How the cursors of a log fit its files.
struct Pairing {
    /// The indexes of the cursors whose files are not in the log.
    lost: Vec<usize>,
    /// The files that no cursor is in.
    unread: Vec<LogFile>,
}

impl<F: Format> Relocation<'_, F> {
    pub fn of(&self, saved: &[Saved]) -> Result<Vec<Saved>> {
        let mut saved = saved.to_vec();
        self.follow_moved_folders(&mut saved)?;
        let mut lost = Vec::new();
        for (at, split) in saved.iter().enumerate() {
            let cursors = split.position.as_deref().unwrap_or_default();
            let indexes = self.pair(&split.id, cursors)?.lost;
            lost.extend(indexes.into_iter().rev().filter(|&index| cursors[index].has_read()).map(|index| (at, index)));
        }
        if !lost.is_empty() {
            self.follow_renamed_files(&mut saved, lost)?;
        }
        Ok(saved)
    }

    fn pair(&self, split: &SplitId, cursors: &[Cursor]) -> Result<Pairing> {
        let members = self.folders.members(&self.settings.log(split, cursors), true)?;
        let pairs = cursor::pair(&members, cursors, F::IS_TEXT)?;
        let found = HashSet::<_>::from_iter(pairs.iter().flatten());
        let lost = (0..cursors.len()).filter(|index| !found.contains(index)).collect();
        let unread = members.into_iter().zip(&pairs).filter(|(_, pair)| pair.is_none()).map(|(member, _)| member);
        Ok(Pairing { lost, unread: unread.collect() })
    }

    /// A log that is outside the source's paths becomes the new log whose path ends most like its own.
    fn follow_moved_folders(&self, saved: &mut [Saved]) -> Result {
        let roots = Roots::of(&self.settings.files.paths);
        let mut taken = HashSet::<_>::from_iter(saved.iter().map(|split| split.id.clone()));
        let listed = HashSet::<_>::from_iter(self.listed);
        let new = self.listed.iter().enumerate().filter(|(_, id)| !taken.contains(id));
        let namesakes = Namesakes::of(new.map(|(at, id)| (at, Path::new(&id.0))));
        for split in saved.iter_mut().filter(|split| !listed.contains(&split.id) && !roots.hold(&split.id.0)) {
            let old = split.position.as_deref().unwrap_or_default();
            for id in namesakes.nearest(Path::new(&split.id.0)).iter().map(|&at| &self.listed[at]) {
                let moved = |cursor: &Cursor| {
                    let path = Path::new(&id.0).with_file_name(name_of(Path::new(&cursor.path)));
                    Cursor { path: path.display().to_string(), ..cursor.clone() }
                };
                let cursors = Vec::from_iter(old.iter().map(moved));
                if !taken.contains(id) && self.has_file_of_any(id, &cursors)? {
                    taken.insert(id.clone());
                    (split.id, split.position) = (id.clone(), split.position.is_some().then_some(cursors));
                    break;
                }
            }
        }
        Ok(())
    }

    /// It also holds if the cursors have read nothing, and so could not tell.
    fn has_file_of_any(&self, split: &SplitId, cursors: &[Cursor]) -> Result<bool> {
        let (lost, log) = (self.pair(split, cursors)?.lost, self.settings.log(split, cursors));
        for (index, cursor) in cursors.iter().enumerate().filter(|(_, cursor)| cursor.has_read()) {
            if !lost.contains(&index) || self.is_adoptable(cursor, &log)? {
                return Ok(true);
            }
        }
        Ok(!cursors.iter().any(Cursor::has_read))
    }

    fn is_adoptable(&self, cursor: &Cursor, log: &Log) -> Result<bool> {
        Ok(adoption::find(cursor, log, self.folders, self.settings)?.is_some())
    }

    /// Gives each `lost` cursor to the log that has its file. Those of one split come from its last.
    fn follow_renamed_files(&self, saved: &mut Vec<Saved>, lost: Vec<(usize, usize)>) -> Result {
        let mut places = HashMap::<_, _>::from_iter(saved.iter().enumerate().map(|(at, split)| (split.id.clone(), at)));
        let mut unread = HashMap::new();
        for id in self.listed {
            let cursors = places.get(id).and_then(|&at| saved[at].position.as_deref()).unwrap_or_default();
            unread.extend(self.pair(id, cursors)?.unread.into_iter().map(|file| (file.stamp.number, (id, file))));
        }
        let mut gaps = Doubts::default();
        for (from, index) in lost {
            let Some(cursors) = &mut saved[from].position else { continue };
            let cursor = cursors[index].clone();
            match unread.get(&cursor.stamp.number) {
                Some((id, file)) if cursor.fits(&file.path, F::IS_TEXT)? => {
                    cursors.remove(index);
                    let to = *places.entry((*id).clone()).or_insert(saved.len());
                    if to == saved.len() {
                        saved.push(saved[from].at(Some(self.start_before(file, id)?)));
                        saved[to].id = (*id).clone();
                    }
                    let moved = Cursor { path: file.path.display().to_string(), ..cursor };
                    unread.remove(&moved.stamp.number);
                    saved[to].position.get_or_insert_default().push(moved);
                }
                _ if cursor.left == Left::Records && !self.settings.allows_gaps => {
                    // The file may have been in the middle of a rotation at the first look.
                    let (id, cursors) = (&saved[from].id, saved[from].position.as_deref().unwrap_or_default());
                    if self.pair(id, cursors)?.lost.contains(&index)
                        && !self.is_adoptable(&cursor, &self.settings.log(id, cursors))?
                    {
                        gaps.add(|| cursor.gap());
                    }
                }
                _ => {}
            }
        }
        gaps.text().map_or(Ok(()), |gaps| Err(permanent(format!("{gaps}; put it back, or go on with `allow_gaps`"))))
    }

    /// The cursors of a log that is new to the job, and has `file`. A named one leaves out what is older.
    fn start_before(&self, file: &LogFile, log: &SplitId) -> Result<Vec<Cursor>> {
        if !lock(&self.settings.named).contains(Path::new(&log.0)) {
            return Ok(Vec::new());
        }
        let members = self.folders.members(&self.settings.log(log, &[]), false)?;
        let older = members.iter().take_while(|member| member.path != file.path);
        older.map(|member| Cursor::at_end(member, F::IS_TEXT)).collect()
    }
}
