//! Prints the state of one stage as JSON Lines.

use super::overview::unboxed;
use millstream_core::codec::raw::{Item, KeyEntry};
use millstream_core::key_files::TableKind;
use millstream_core::{Result, Timestamp};
use millstream_engine::checkpoint::StoredStage;
use millstream_io::source::SplitId;
use millstream_state::collections::{CollectionNames, SavedPage};
use serde::Serialize;
use serde_json::Value;
use std::io::{self, Write};

#[derive(Serialize)]
#[serde(untagged)]
enum Line<'a> {
    Key { key: Item<'a>, value: Item<'a>, event_timers: Vec<Timer<'a>>, processing_timers: Vec<Timer<'a>> },
    MapPage { key: Item<'a>, collection: &'a str, page: u64, entries: Vec<(Item<'a>, Item<'a>)> },
    ListPage { key: Item<'a>, collection: &'a str, page: u64, items: Vec<Item<'a>> },
    OtherPage { page: Item<'a>, value: Item<'a> },
    Split { split: &'a str, position: Option<Item<'a>>, watermark: Option<Timestamp>, has_ended: bool },
    OfSubtask { subtask_value: Item<'a> },
}

#[derive(Serialize)]
struct Timer<'a> {
    time: Timestamp,
    tag: Item<'a>,
}

/// The key that the user has asked for.
struct Wanted<'a> {
    text: &'a str,
    json: Option<Value>,
}

impl Wanted<'_> {
    fn is(&self, key: Item<'_>) -> Result<bool> {
        let shown = serde_json::to_string(&key)?;
        let value: Value = serde_json::from_str(&shown)?;
        // A number above 64 bits is exact only as text.
        let is_rounded = value.is_f64() && !shown.contains(['.', 'e']);
        Ok(shown == self.text || value.as_str() == Some(self.text) || (!is_rounded && Some(value) == self.json))
    }
}

pub(super) fn write(stage: &StoredStage, key: Option<&str>, out: &mut impl Write) -> Result {
    let (wanted, mut lines) = (key.map(|text| Wanted { text, json: serde_json::from_str(text).ok() }), 0u64);
    let is_wanted = |key: Item<'_>| wanted.as_ref().map_or(Ok(true), |wanted| wanted.is(key));
    let mut print = |line: Line<'_>| -> Result {
        lines += 1;
        serde_json::to_writer(&mut *out, &line).map_err(io::Error::from)?;
        Ok(writeln!(out)?)
    };
    if wanted.is_none() {
        write_values(stage, &mut print)?;
    }
    stage.read(TableKind::Keys, &mut |bytes| match KeyEntry::parse(bytes)? {
        Some(KeyEntry { key, state, timers: [event, processing] }) if is_wanted(key)? => {
            print(Line::Key { key, value: state, event_timers: timers(event)?, processing_timers: timers(processing)? })
        }
        _ => Ok(()),
    })?;
    let mut names = CollectionNames::new();
    for_each_page(stage, |_, page| {
        if let Some(page) = page {
            page.add_names(&mut names);
        }
        Ok(())
    })?;
    for_each_page(stage, |entry, page| match &page {
        Some(page) if is_wanted(page.owner())? => page_line(page, &names).map_or(Ok(()), &mut print),
        None if wanted.is_none() => print(Line::OtherPage { page: entry.key, value: entry.state }),
        _ => Ok(()),
    })?;
    match key.filter(|_| lines == 0) {
        Some(key) => Err(format!("`{}` has no state for the key {key}", stage.uid()).into()),
        None => Ok(()),
    }
}

fn timers(list: Item<'_>) -> Result<Vec<Timer<'_>>> {
    Ok(KeyEntry::timers_in(list)?.into_iter().map(|(time, tag)| Timer { time, tag }).collect())
}

fn for_each_page(stage: &StoredStage, mut each: impl FnMut(KeyEntry<'_>, Option<SavedPage>) -> Result) -> Result {
    stage.read(TableKind::Pages, &mut |bytes| {
        KeyEntry::parse(bytes)?.map_or(Ok(()), |entry| each(entry, SavedPage::of(entry)?))
    })
}

fn page_line<'a>(saved: &'a SavedPage, names: &'a CollectionNames) -> Option<Line<'a>> {
    let (key, (collection, page)) = (saved.owner(), saved.place(names)?);
    Some(match saved.entries().map(|(key, value)| Some((key?, value))).collect::<Option<Vec<_>>>() {
        Some(entries) if entries.is_empty() => return None,
        Some(entries) => Line::MapPage { key, collection, page, entries },
        None => Line::ListPage { key, collection, page, items: saved.entries().map(|(_, item)| item).collect() },
    })
}

fn write_values(stage: &StoredStage, print: &mut impl FnMut(Line<'_>) -> Result) -> Result {
    if stage.spec().is_none_or(|spec| spec.layout != "split positions") {
        return stage.values().try_for_each(|subtask_value| print(Line::OfSubtask { subtask_value }));
    }
    for split in stage.values().map(Item::items).collect::<Result<Vec<_>>>()?.concat() {
        print(Line::Split {
            split: split.field("id")?.decode::<SplitId>()?.label(),
            position: split.field("position")?.items()?.pop().map(unboxed),
            watermark: Some(split.field("watermark")?.decode()?).filter(|&time| time > Timestamp::MIN),
            has_ended: split.field("has_ended")?.decode()?,
        })?;
    }
    Ok(())
}
