//! Finds the files of a checkpoint again, checks its positions in them, and names its splits for where they are now.

use super::known::KnownFile;
use super::matching::Matching;
use super::naming::{is_written_again, written_again};
use super::{Present, Version};
use crate::files::blocks::SplitName;
use crate::files::doubts::Doubts;
use crate::files::input::Mark;
use crate::files::namesakes::Namesakes;
use crate::files::paths::Roots;
use crate::files::reader::cut_or_replaced;
use crate::files::split_reader::FilePosition;
use crate::permanent;
use millstream_core::Result;
use millstream_io::source::SavedSplit;
use millstream_runtime::StageContext;
use std::collections::BTreeSet;
use std::path::Path;

type Saved = SavedSplit<FilePosition>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ReadState {
    Unread,
    Partial,
    Finished,
}

fn progress_in(file: &KnownFile<'_>, saved: &[Saved]) -> ReadState {
    let splits = || file.splits().map(|(index, _)| &saved[*index]);
    // Nobody saves a block that has not been claimed.
    let is_covered = file.version.is_none_or(|version| {
        let blocks = file.blocks();
        let end = blocks.iter().fold(version.start, |end, block| if block.start <= end { block.end } else { end });
        blocks.is_empty() || end >= version.content.length
    });
    match splits().any(|split| split.has_ended || split.position.is_some()) {
        true if is_covered && splits().all(|split| split.has_ended) => ReadState::Finished,
        true => ReadState::Partial,
        false => ReadState::Unread,
    }
}

fn marks_in(file: &KnownFile<'_>, saved: &[Saved]) -> Vec<Mark> {
    file.splits().filter_map(|(index, _)| saved[*index].position?.mark).collect()
}

fn file_name(path: &str) -> Option<&std::ffi::OsStr> {
    Path::new(path).file_name()
}

/// `fits` says whether a file has what was read up to a mark.
pub fn relocate(
    saved: &[Saved],
    present: &[Present],
    (is_watched, roots): (bool, &Roots),
    fits: impl Fn(&Path, Mark) -> Result<bool>,
    context: &StageContext,
) -> Result<Vec<Saved>> {
    let known = KnownFile::all_in(saved.iter().map(|split| &split.id));
    let progress = Vec::from_iter(known.iter().map(|file| progress_in(file, saved)));
    let misfit = |index: usize, file: &Present| -> Result<Option<Mark>> {
        for mark in marks_in(&known[index], saved) {
            if !fits(Path::new(&file.path), mark)? {
                return Ok(Some(mark));
            }
        }
        Ok(None)
    };
    let mut matching = Matching::new(&known, present)?;
    match_copies(&mut matching, |index| progress[index] == ReadState::Partial || !roots.hold(known[index].path));
    // A file that has changed is still the one that was begun. In a watched folder, a finished one has been replaced.
    let stays =
        |index| progress[index] == ReadState::Partial || (progress[index] == ReadState::Finished && !is_watched);
    matching.by_key(|index| stays(index).then_some(known[index].path), |file| &*file.path);
    let namesakes = Namesakes::of(matching.unmatched().map(|(at, file)| (at, Path::new(&file.path))));
    let [mut refusals, mut changed, mut skipped, mut repeated] = <[Doubts; 4]>::default();
    for index in Vec::from_iter(matching.absent()) {
        let KnownFile { path, version, .. } = known[index];
        let mut candidates = namesakes.nearest(Path::new(path)).iter().copied();
        if progress[index] == ReadState::Partial {
            let has_read = marks_in(&known[index], saved).iter().any(|mark| mark.offset > 0);
            for at in candidates.filter(|_| has_read) {
                if !matching.is_matched[index]
                    && matching.matches[at].is_none()
                    && misfit(index, &present[at])?.is_none()
                {
                    matching.join(at, index);
                }
            }
            if !matching.is_matched[index] {
                refusals
                    .add(|| format!("`{path}` was partly read at the checkpoint, but is no longer among the inputs"));
            }
        } else if progress[index] == ReadState::Finished
            && !roots.hold(path)
            && let Some(new) = candidates.next().map(|at| &present[at].path)
        {
            let cause =
                if version.is_some() { "has other content" } else { "is known to the checkpoint only by its path" };
            repeated.add(|| format!("{new} is read as a new file, since {path}, which has been read, {cause}"));
        }
    }

    let (mut relocated, mut superseded) = (saved.to_vec(), BTreeSet::new());
    for (file, index) in present.iter().zip(&matching.matches).filter_map(|(file, index)| Some((file, (*index)?))) {
        let (old, new) = (&known[index], file.first_version(is_watched));
        let is_same = old.version.is_some_and(|old| old.content == file.content);
        let is_untouched = is_same && old.version.is_some_and(|old| old.modified == file.modified);
        if let Some(mark) = if is_untouched { None } else { misfit(index, file)? } {
            refusals.add(|| cut_or_replaced(&file.path, mark));
        }
        // The next listing gives what has been added a version of its own.
        let has_grown = match old.version {
            Some(old) if old.end.is_some() && !is_same => file.starts_with(old.content)?,
            _ => false,
        };
        if old.version.is_some() && !is_same && !has_grown && old.latest.iter().any(|(at, _)| saved[*at].has_ended) {
            changed.add(|| {
                format!("{} has changed, but the part of it that had been read to its end is not read again", file.path)
            });
        }
        if old.path == file.path && old.version.is_some_and(|old| is_written_again(&old, file)) {
            skipped.add(|| written_again(file));
        }
        let latest = match old.version {
            Some(old) if has_grown => Version { inode: new.inode, ..old },
            Some(old) => Version {
                origin: old.origin,
                start: old.start,
                end: new.end.or(old.end.map(|_| file.content.length)),
                ..new
            },
            None => new,
        };
        for (at, name) in &old.latest {
            relocated[*at].id = SplitName { path: &file.path, version: Some(latest), ..name.clone() }.id();
        }
        // The earlier versions of a file that is still being read are named like the latest, but for their bytes.
        let is_earlier_read = old.earlier.iter().all(|(at, _)| saved[*at].has_ended);
        for (at, name) in &old.earlier {
            let version = name.version.map(|Version { start, end, .. }| Version { start, end, ..latest });
            relocated[*at].id = SplitName { path: &file.path, version, ..name.clone() }.id();
            superseded.extend(is_earlier_read.then_some(*at));
        }
    }
    refusals.text().map_or(Ok(()), |cause| Err(permanent(cause)))?;
    [changed, skipped, repeated].into_iter().filter_map(Doubts::text).for_each(|text| context.warn(text));
    Ok(relocated.into_iter().enumerate().filter(|(at, _)| !superseded.contains(at)).map(|(_, split)| split).collect())
}

/// Matches files that have been copied to their new place. Equal content is enough for one that `has_surely_left`.
fn match_copies(matching: &mut Matching<'_>, has_surely_left: impl Fn(usize) -> bool) {
    let known = matching.known;
    let left = |index: usize| known[index].version.filter(|_| has_surely_left(index));
    matching.by_key(
        |index| known[index].version.map(|old| (file_name(known[index].path), old.content, old.modified)),
        |file| (file_name(&file.path), file.content, file.modified),
    );
    matching.by_key(
        |index| left(index).map(|old| (file_name(known[index].path), old.content)),
        |file| (file_name(&file.path), file.content),
    );
    matching.by_key(|index| left(index).map(|old| old.content), |file| file.content);
}
