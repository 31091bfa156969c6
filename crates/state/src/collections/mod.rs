//! Map and list state as bytes, in pages of a few entries. Only the subtask's thread uses it.
//!
//! Each key that has any has a directory page, with a header for each collection that is not empty. The collection's
//! own pages are numbered, so reaching an entry takes two lookups however many there are.

mod list;
mod map;
mod page;
mod saved;
#[cfg(test)]
mod tests;

pub use list::End;
pub use map::Bucket;
pub use saved::{CollectionNames, SavedPage};

use crate::pages::{MISSING, hash_in_group_of};
use crate::{SharedTable, Table};
use millstream_core::key_groups::hash_of;
use millstream_core::{Key, Permanent, Result, codec};
use millstream_runtime::StageContext;
use page::Entries;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

/// Names a collection, and says how the program uses it.
#[derive(Clone, Copy)]
pub struct Name {
    /// What the program calls it.
    pub text: &'static str,
    /// What it must have been saved as.
    pub kind: Kind,
}

/// What the entries of a collection are found by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Keys, whose serde shape has this hash. A key of another shape would find nothing.
    Map(u64),
    /// Their places.
    List,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct PageKey {
    /// The hash of the stream's key, and that key as a checkpoint has it.
    owner_hash: u64,
    owner: ByteBuf,
    /// The hash of the collection's name and the page's number, or none for the directory.
    page: Option<(u64, u64)>,
}

#[derive(Serialize, Deserialize)]
enum Page {
    Directory(Vec<(String, Header)>),
    Entries(Entries),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Header {
    kind: Kind,
    len: u64,
    /// In a map, the number of pages. In a list, the number of items that have left at the front.
    offset: u64,
}

impl Header {
    fn pages(self) -> Range<u64> {
        match self.kind {
            Kind::Map(_) => 0..self.offset,
            Kind::List => list::pages(self),
        }
    }
}

/// What the collections are kept in. Tests use a plain map.
trait PageTable {
    fn get(&mut self, key: &PageKey) -> Result<Option<&Page>>;
    fn update(&mut self, key: &PageKey, change: &mut dyn FnMut(&mut Option<Page>) -> Result) -> Result;
}

impl PageTable for Table<PageKey, Page> {
    fn get(&mut self, key: &PageKey) -> Result<Option<&Page>> {
        Table::get(self, key)
    }

    fn update(&mut self, key: &PageKey, change: &mut dyn FnMut(&mut Option<Page>) -> Result) -> Result {
        Table::update(self, key, change)
    }
}

/// The map and list state of all keys of one subtask. Each operation is on the key that was last chosen.
pub struct Collections {
    table: Rc<RefCell<dyn PageTable>>,
    key: PageKey,
}

impl Collections {
    /// Gives them with their table, for [`KeyedLogic::pages`](crate::KeyedLogic::pages).
    pub fn new(context: &StageContext) -> (Collections, SharedTable) {
        let hash = |key: &PageKey| hash_in_group_of(key.owner_hash, hash_of(&(key.owner_hash, key.page)));
        let table = Rc::new(RefCell::new(Table::new(hash, context)));
        (Collections { table: table.clone(), key: PageKey::default() }, table)
    }

    /// Chooses the key of the next operations.
    pub fn choose(&mut self, key: &impl Key) -> Result {
        self.key.owner.clear();
        self.key.owner_hash = hash_of(key);
        codec::encode_key_into(key, &mut self.key.owner)
    }

    /// The number of entries.
    pub fn len(&mut self, name: Name) -> Result<u64> {
        Ok(self.header(name)?.len)
    }

    /// Whether the key has an entry in any collection.
    pub fn has_any(&mut self) -> Result<bool> {
        self.key.page = None;
        Ok(self.table.borrow_mut().get(&self.key)?.is_some())
    }

    /// Removes all entries of one collection, whatever it was saved as.
    pub fn clear(&mut self, name: &str) -> Result {
        let Some(header) = self.saved_header(name)? else { return Ok(()) };
        header.pages().try_for_each(|number| self.write(name, number, |entries| drop(std::mem::take(entries))))?;
        self.set_header(name, Header { len: 0, ..header })
    }

    /// Removes all entries of all the key's collections.
    pub fn clear_all(&mut self) -> Result {
        self.key.page = None;
        let names = match self.table.borrow_mut().get(&self.key)? {
            Some(Page::Directory(headers)) => headers.iter().map(|(name, _)| name.clone()).collect(),
            _ => Vec::new(),
        };
        names.iter().try_for_each(|name| self.clear(name))
    }

    fn saved_header(&mut self, name: &str) -> Result<Option<Header>> {
        self.key.page = None;
        Ok(match self.table.borrow_mut().get(&self.key)? {
            Some(Page::Directory(headers)) => headers.iter().find(|(own, _)| own == name).map(|(_, header)| *header),
            _ => None,
        })
    }

    fn header(&mut self, name: Name) -> Result<Header> {
        let header = self.saved_header(name.text)?.unwrap_or(Header { kind: name.kind, len: 0, offset: 0 });
        let saved_as = match (header.kind, name.kind) {
            (saved, used) if saved == used => return Ok(header),
            (Kind::Map(_), Kind::Map(_)) => "a map with another type of key",
            (Kind::Map(_), Kind::List) => "a map",
            (Kind::List, _) => "a list",
        };
        let cause = format!("its state `{}` was written as {saved_as}; use that type, or another name", name.text);
        Err(Permanent(cause.into()).into())
    }

    /// An empty collection loses its header, and must have no page left.
    fn set_header(&mut self, name: &str, header: Header) -> Result {
        self.key.page = None;
        self.table.borrow_mut().update(&self.key, &mut |page| {
            let Page::Directory(headers) = page.get_or_insert(Page::Directory(Vec::new())) else {
                return Err(MISSING.into());
            };
            match (headers.iter().position(|(own, _)| own == name), header.len) {
                (Some(place), 0) => drop(headers.remove(place)),
                (Some(place), _) => headers[place].1 = header,
                (None, 0) => {}
                (None, _) => {
                    headers.reserve_exact(1);
                    headers.push((name.into(), header));
                }
            }
            if headers.is_empty() {
                *page = None;
            }
            Ok(())
        })
    }

    /// Shows a page. One with no entries is not stored.
    fn read<R>(&mut self, name: &str, number: u64, look: impl FnOnce(&Entries) -> R) -> Result<R> {
        self.key.page = Some((hash_of(&name), number));
        Ok(match self.table.borrow_mut().get(&self.key)? {
            Some(Page::Entries(entries)) => look(entries),
            _ => look(&Entries::default()),
        })
    }

    fn write<R: Default>(&mut self, name: &str, number: u64, mut change: impl FnMut(&mut Entries) -> R) -> Result<R> {
        self.key.page = Some((hash_of(&name), number));
        let mut result = R::default();
        self.table.borrow_mut().update(&self.key, &mut |page| {
            let Page::Entries(entries) = page.get_or_insert(Page::Entries(Entries::default())) else {
                return Err(MISSING.into());
            };
            result = change(entries);
            if entries.is_empty() {
                *page = None;
            }
            Ok(())
        })?;
        Ok(result)
    }
}
