//! Lists a checkpoint's stages, with their keys counted and the positions of their sources.

use super::excerpt;
use millstream_core::codec::raw::{Item, KeyEntry};
use millstream_core::key_files::TableKind;
use millstream_core::{Result, Timestamp};
use millstream_engine::checkpoint::{Stored, StoredStage};
use millstream_io::source::SplitId;
use millstream_state::collections::SavedPage;
use std::collections::HashMap;
use std::io::Write;

const LARGEST_KEYS: usize = 3;
/// Of a source's splits that have not ended. `--inspect-stage` prints all.
const MOST_SPLITS: usize = 32;

/// It reads every file, and reports the first that is damaged once it has listed all stages.
pub(super) fn write(stored: &Stored, out: &mut impl Write) -> Result {
    out.write_all(stored.heading().as_bytes())?;
    let mut outcome = Ok(());
    for stage in stored.stages() {
        write!(out, "{stage}")?;
        if stage.subtasks(TableKind::Keys) > 0 {
            outcome = outcome.and(write_keys(&stage, out));
        } else if stage.spec().is_some_and(|spec| spec.layout == "split positions") {
            outcome = outcome.and(write_splits(&stage, out));
        } else {
            outcome = outcome.and(stage.read(TableKind::Pages, &mut |_| Ok(())));
        }
    }
    outcome
}

fn write_keys(stage: &StoredStage, out: &mut impl Write) -> Result {
    let (mut pages, mut page_bytes, mut by_owner) = (0u64, 0, LargeOwners::default());
    stage.read(TableKind::Pages, &mut |bytes| {
        (pages, page_bytes) = (pages + 1, page_bytes + bytes.len());
        if let Some(page) = KeyEntry::parse(bytes)?.map(SavedPage::of).transpose()?.flatten() {
            by_owner.add(page.owner().0, bytes.len());
        }
        Ok(())
    })?;
    let (mut keys, mut timers, mut largest) = (0u64, 0, Vec::<(usize, Vec<u8>)>::new());
    stage.read(TableKind::Keys, &mut |bytes| {
        let Some(entry) = KeyEntry::parse(bytes)? else { return Ok(()) };
        keys += 1;
        timers += entry.timers[0].items()?.len() + entry.timers[1].items()?.len();
        let size = bytes.len() + by_owner.0.get(entry.key.0).unwrap_or(&0);
        // Keys of one size are ordered by their bytes, so that the list does not depend on the parallelism.
        let place = largest.partition_point(|(other, key)| (size, &key[..]) <= (*other, entry.key.0));
        if place < LARGEST_KEYS {
            largest.insert(place, (size, entry.key.0.to_vec()));
            largest.truncate(LARGEST_KEYS);
        }
        Ok(())
    })?;
    writeln!(out, "  keys: {keys}, timers: {timers}")?;
    if pages > 0 {
        writeln!(out, "  pages: {pages}, with {page_bytes} bytes")?;
    }
    largest.iter().try_for_each(|(size, key)| Ok(writeln!(out, "  large key: {}, {size} bytes", excerpt(Item(key))?)?))
}

/// The bytes of map and list state by key. When there are very many keys, it forgets the smaller half.
#[derive(Default)]
struct LargeOwners(HashMap<Vec<u8>, usize>);

impl LargeOwners {
    fn add(&mut self, owner: &[u8], bytes: usize) {
        const MOST_OWNERS: usize = 1 << 20;
        *self.0.entry(owner.to_vec()).or_default() += bytes;
        if self.0.len() == MOST_OWNERS {
            let median = *Vec::from_iter(self.0.values().copied()).select_nth_unstable(MOST_OWNERS / 2).1;
            self.0.retain(|_, bytes| *bytes > median);
        }
    }
}

fn write_splits(stage: &StoredStage, out: &mut impl Write) -> Result {
    let (mut ended, mut open) = (0, Vec::new());
    for split in stage.values().map(Item::items).collect::<Result<Vec<_>>>()?.concat() {
        if split.field("has_ended")?.decode()? {
            ended += 1;
        } else {
            open.push((split.field("id")?.decode::<SplitId>()?.label().escape_debug().to_string(), split));
        }
    }
    open.sort_by(|a, b| a.0.cmp(&b.0));
    writeln!(out, "  splits: {} open, {ended} read to their end", open.len())?;
    for (name, split) in open.iter().take(MOST_SPLITS) {
        let position =
            split.field("position")?.items()?.pop().map(|position| excerpt(unboxed(position))).transpose()?;
        let watermark = Some(split.field("watermark")?.decode::<Timestamp>()?).filter(|&time| time > Timestamp::MIN);
        let watermark = watermark.map_or("none".into(), |time| time.to_string());
        writeln!(out, "  {name}: at {}, watermark: {watermark}", position.as_deref().unwrap_or("its start"))?;
    }
    if open.len() > MOST_SPLITS {
        writeln!(out, "  and {} more", open.len() - MOST_SPLITS)?;
    }
    Ok(())
}

/// A boxed source saves the encoding of its position as bytes.
pub(super) fn unboxed(position: Item<'_>) -> Item<'_> {
    position.as_bytes().and_then(Item::if_whole).map_or(position, unboxed)
}
