//! Pages for the long buffers of windows and joins.
//!
//! A key's own state names its pages, and must remove them before it forgets them. Only the pages that change are
//! checkpointed, and only those in use need memory.

use crate::batch::holds_one_key;
use crate::{SharedTable, Table};
use millstream_core::key_groups::{KEY_GROUPS, KeyGroup, first_hash_of, hash_of};
use millstream_core::{Data, Result};
use millstream_runtime::StageContext;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

/// A page has one record for each so many bytes of the budget, within the range.
const BUDGET_PER_RECORD: usize = 32 << 10;
const PAGE_RECORDS: RangeInclusive<usize> = 2..=512;
/// A buffer stays in its key's state until it would fill this many pages.
const PAGES_OF_LONG_BUFFER: usize = 8;

const NUMBER_MASK: u64 = u64::MAX >> KEY_GROUPS.ilog2();

/// A hash with the key group of `owner` in its top bits, and those of `rest` below.
pub(crate) fn hash_in_group_of(owner: u64, rest: u64) -> u64 {
    owner & !NUMBER_MASK | rest >> KEY_GROUPS.ilog2()
}

/// The key group of the page's key in the top bits, and a number below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PageId(u64);

/// The pages of one subtask, each with a value of type `V`.
pub struct Pages<V> {
    table: Rc<RefCell<Table<PageId, V>>>,
    next_number: Cell<u64>,
    page_records: usize,
    long_from: usize,
}

impl<V: Data> Pages<V> {
    /// None yet.
    pub fn new(context: &StageContext) -> Self {
        let budget = context.settings().state_memory;
        let page_records =
            (budget.unwrap_or(usize::MAX) / BUDGET_PER_RECORD).clamp(*PAGE_RECORDS.start(), *PAGE_RECORDS.end());
        // Pages only cost time in a job that never writes its state.
        let is_useful = (budget.is_some() || context.attempt().checkpointing) && !holds_one_key(context);
        Pages {
            table: Rc::new(RefCell::new(Table::new(|id: &PageId| hash_in_group_of(id.0, hash_of(id)), context))),
            // Earlier attempts have seldom used these numbers.
            next_number: Cell::new(context.attempt().generation << u32::BITS),
            page_records,
            long_from: if is_useful { page_records * PAGES_OF_LONG_BUFFER } else { usize::MAX },
        }
    }

    /// For [`KeyedLogic::pages`](crate::KeyedLogic::pages).
    pub fn shared(&self) -> SharedTable {
        self.table.clone()
    }

    /// The records that make a page.
    #[inline]
    pub fn page_records(&self) -> usize {
        self.page_records
    }

    /// Whether a buffer with so many records in its key's state should move most of them to pages.
    #[inline(always)]
    pub fn is_long(&self, records: usize) -> bool {
        records >= self.long_from
    }

    /// Whether there is no page.
    pub fn is_empty(&self) -> bool {
        self.table.borrow().is_empty()
    }

    /// Adds a page for a key of this group.
    pub fn add(&self, group: KeyGroup, value: V) -> Result<PageId> {
        let mut table = self.table.borrow_mut();
        loop {
            let number = self.next_number.replace(self.next_number.get().wrapping_add(1));
            let id = PageId(first_hash_of(group.index()) | number & NUMBER_MASK);
            if table.get(&id)?.is_none() {
                return table.replace(&id, Some(value)).map(|_| id);
            }
        }
    }

    /// Shows a page, which does not count as a change.
    pub fn read<R>(&self, id: PageId, look: impl FnOnce(&V) -> R) -> Result<R> {
        Ok(look(self.table.borrow_mut().get(&id)?.ok_or(MISSING)?))
    }

    /// Lends a page to be changed.
    pub fn write<R>(&self, id: PageId, change: impl FnOnce(&mut V) -> R) -> Result<R> {
        self.table.borrow_mut().update(&id, |page| Ok(change(page.as_mut().ok_or(MISSING)?)))
    }

    /// Removes a page.
    pub fn take(&self, id: PageId) -> Result<V> {
        Ok(self.table.borrow_mut().replace(&id, None)?.ok_or(MISSING)?)
    }
}

pub(crate) const MISSING: &str = "a page of its state is missing";
