//! Reads the pages of map and list state in a checkpoint, for tools that do not have the job.

use super::{Page, PageKey};
use millstream_core::Result;
use millstream_core::codec::raw::{Item, KeyEntry};
use millstream_core::key_groups::hash_of;
use std::collections::HashMap;

/// One page of a key's map and list state.
pub struct SavedPage {
    key: PageKey,
    page: Page,
}

/// The names of collections, by their hashes. A page of entries has only the hash.
pub type CollectionNames = HashMap<u64, String>;

impl SavedPage {
    /// Gives none for a page of a window, a join or a loop.
    pub fn of(entry: KeyEntry<'_>) -> Result<Option<SavedPage>> {
        let is_of_collections = entry.key.is_map() && entry.key.find("owner_hash")?.is_some();
        let Some(page) = entry.state.option().filter(|_| is_of_collections) else { return Ok(None) };
        Ok(Some(SavedPage { key: entry.key.decode()?, page: page.decode()? }))
    }

    /// The key that it belongs to.
    pub fn owner(&self) -> Item<'_> {
        Item(&self.key.owner)
    }

    /// The hash that gives that key's group.
    pub fn owner_hash(&self) -> u64 {
        self.key.owner_hash
    }

    /// Adds the names that it mentions.
    pub fn add_names(&self, names: &mut CollectionNames) {
        if let Page::Directory(headers) = &self.page {
            names.extend(headers.iter().map(|(name, _)| (hash_of(name), name.clone())));
        }
    }

    /// The name of its collection and its number there, unless it only lists the key's collections.
    pub fn place<'a>(&self, names: &'a CollectionNames) -> Option<(&'a str, u64)> {
        self.key.page.map(|(name, number)| (names.get(&name).map_or("", String::as_str), number))
    }

    /// Its entries, in order. Those of a list have no keys.
    pub fn entries(&self) -> impl Iterator<Item = (Option<Item<'_>>, Item<'_>)> {
        let entries = if let Page::Entries(entries) = &self.page { Some(entries.iter()) } else { None };
        entries
            .into_iter()
            .flatten()
            .map(|entry| ((!entry.key.is_empty()).then_some(Item(entry.key)), Item(entry.value)))
    }
}
