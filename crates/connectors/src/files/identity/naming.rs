//! Names the splits of the files in a listing, so that no byte gets a second name.

use super::known::KnownFile;
use super::matching::Matching;
use super::{Present, Version};
use crate::files::blocks::{BlockSize, SplitName};
use crate::files::doubts::Doubts;
use millstream_core::Result;
use millstream_io::source::{ListContext, SplitId};
use std::collections::HashMap;
use std::ops::Range;

/// `cut` gives the blocks of some bytes of a new file, or none to read them as a whole.
pub fn splits_of(
    present: &[Present],
    context: ListContext<'_>,
    (is_watched, block_size): (bool, Option<BlockSize>),
    cut: impl Fn(&str, Range<u64>) -> Result<Vec<Range<u64>>>,
) -> Result<Vec<SplitId>> {
    let known = KnownFile::all_in(context.known());
    let matching = Matching::new(&known, present)?;
    let mut splits = Vec::with_capacity(present.len());
    for (file, matched) in present.iter().zip(&matching.matches) {
        let mut version = Some(file.first_version(is_watched));
        if let Some(old) = matched.map(|index| &known[index]) {
            let grown_from = old.version.and_then(|old| old.end).filter(|&end| end < file.content.length);
            if context.is_first() {
                splits.extend(old.earlier.iter().map(|(index, _)| context.known()[*index].clone()));
            }
            if context.is_first() || grown_from.is_none() {
                let (blocks, size) = (old.blocks(), block_size.unwrap_or(BlockSize::ByLength));
                let bytes = old.version.map_or(0, |old| old.start)..grown_from.unwrap_or(file.content.length);
                let blocks = if blocks.is_empty() { blocks } else { size.cut_around(&blocks, bytes) };
                splits.extend(SplitName::all(old.path, old.version, blocks));
            }
            version = version.zip(old.version).zip(grown_from).map(|((new, old), start)| Version {
                origin: old.origin,
                start,
                ..new
            });
        }
        // An empty file in a watched folder is about to be written.
        if let Some(version) = version.filter(|_| !is_watched || file.content.length > 0) {
            let blocks = cut(&file.path, version.start..file.content.length)?;
            splits.extend(SplitName::all(&file.path, Some(version), blocks));
        }
    }
    report_doubts(&matching, |text| context.warn(text))?;
    Ok(splits)
}

/// Whether a file with the path and content of a known one may hold other records all the same.
pub(super) fn is_written_again(old: &Version, file: &Present) -> bool {
    let is_in_doubt = old.inode != file.inode || old.content.is_sampled();
    is_in_doubt && old.content == file.content && old.modified != file.modified && file.content.length > 0
}

pub(super) fn written_again(file: &Present) -> String {
    format!("{} has been written again with what looks like the same content, so it is not read again", file.path)
}

/// Warns of the files that could as well have been matched otherwise.
fn report_doubts(matching: &Matching<'_>, warn: impl Fn(String)) -> Result {
    let (mut skipped, mut repeated) = (Doubts::default(), Doubts::default());
    for (file, matched) in matching.present.iter().zip(&matching.matches).filter(|(file, _)| file.is_news) {
        let old = matched.map(|index| &matching.known[index]).filter(|old| old.path == file.path);
        if old.and_then(|old| old.version).is_some_and(|old| is_written_again(&old, file)) {
            skipped.add(|| written_again(file));
        }
    }
    let new = Vec::from_iter(matching.unmatched().map(|(_, file)| file).filter(|file| file.content.length > 0));
    let (mut by_content, mut by_path) = (HashMap::new(), HashMap::<_, Version>::new());
    for old in matching.absent().take_while(|_| !new.is_empty()).map(|index| &matching.known[index]) {
        let Some(version) = old.version.filter(|version| version.content.length > 0) else { continue };
        by_content.insert(version.content, old.path);
        by_path
            .entry(old.path)
            .and_modify(|last| *last = std::cmp::max_by_key(*last, version, |v| v.modified))
            .or_insert(version);
    }
    for file in new {
        let (path, before) = (&file.path, by_path.get(&*file.path));
        if let Some(old) = by_content.get(&file.content) {
            repeated.add(|| format!("{path} has the same content as {old}, which is gone; it is read as a new file"));
        } else if before.is_some_and(|old| old.inode == file.inode && !old.inode.may_be_reused()) {
            repeated.add(|| format!("{path} has been changed in place, so it is read again from its start"));
        } else if before.map_or(Ok(false), |old| file.starts_with(old.content))? {
            repeated
                .add(|| format!("{path} starts with all of the file that it has replaced, and is read from its start"));
        }
    }
    [skipped, repeated].into_iter().filter_map(Doubts::text).for_each(warn);
    Ok(())
}
