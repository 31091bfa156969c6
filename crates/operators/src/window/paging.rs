//! Moves the earlier records of a long window to pages, and brings them back when it fires.
//!
//! So a checkpoint writes only the window's latest records, and the rest can wait on disk.

use millstream_core::key_groups::KeyGroup;
use millstream_core::{Data, Result};
use millstream_runtime::StageContext;
use millstream_state::{PageId, Pages, SharedTable};
use serde::{Deserialize, Serialize};

/// The pages that come before a buffer's own records, in order. Most buffers have none, which takes one word.
#[derive(Debug, Default, Serialize, Deserialize)]
#[expect(clippy::box_collection, reason = "it is in every buffer")]
pub(crate) struct EarlierPages(Option<Box<Vec<PageId>>>);

impl EarlierPages {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn take(&mut self) -> Vec<PageId> {
        self.0.take().map(|pages| *pages).unwrap_or_default()
    }
}

/// The contents of a window that keeps its records. A page is such a buffer with no pages of its own.
pub(crate) trait Buffer: Data + Default {
    /// The records that are not in pages.
    fn len(&self) -> usize;

    fn earlier(&mut self) -> &mut EarlierPages;

    /// Adds the records of `later`, which has no pages.
    fn append(&mut self, later: Self);

    /// Takes out the last `count` records, or all if there are fewer.
    fn split_off_last(&mut self, count: usize) -> Self;
}

/// What becomes of contents of type `C` that grow long.
pub(crate) trait Paging<C>: 'static {
    fn new(context: &StageContext) -> Self;

    fn table(&self) -> Option<SharedTable> {
        None
    }

    fn has_pages(&self) -> bool {
        false
    }

    /// Follows each record that is added, for a key of `group`.
    #[inline(always)]
    fn page_out_if_long(&self, _contents: &mut Option<C>, _group: impl FnOnce() -> KeyGroup) -> Result {
        Ok(())
    }

    /// Must come before the contents are read.
    #[inline(always)]
    fn page_in(&self, _contents: &mut Option<C>) -> Result {
        Ok(())
    }

    /// Must come before they are dropped.
    #[inline(always)]
    fn discard(&self, _contents: &mut Option<C>) -> Result {
        Ok(())
    }

    /// Must come before they are merged. It leaves `later` with no pages, and keeps the order of all records.
    #[inline(always)]
    fn prepare_merge(&self, _earlier: &mut C, _later: &mut C, _group: impl FnOnce() -> KeyGroup) -> Result {
        Ok(())
    }
}

/// For accumulators, which are saved whole.
pub(crate) struct NoPaging;

impl<C> Paging<C> for NoPaging {
    fn new(_: &StageContext) -> NoPaging {
        NoPaging
    }
}

#[cold]
fn page_out<C: Buffer>(pages: &Pages<C>, buffer: &mut C, group: KeyGroup) -> Result {
    let mut added = Vec::new();
    while buffer.len() > 0 {
        added.push(pages.add(group, buffer.split_off_last(pages.page_records()))?);
    }
    let mut all = buffer.earlier().take();
    all.extend(added.into_iter().rev());
    // This also gives back the room that the records took.
    *buffer = C::default();
    buffer.earlier().0 = Some(Box::new(all));
    Ok(())
}

#[cold]
fn page_in<C: Buffer>(pages: &Pages<C>, buffer: &mut C) -> Result {
    let mut whole = C::default();
    for id in buffer.earlier().take() {
        whole.append(pages.take(id)?);
    }
    whole.append(std::mem::take(buffer));
    *buffer = whole;
    Ok(())
}

impl<C: Buffer> Paging<C> for Pages<C> {
    fn new(context: &StageContext) -> Self {
        Pages::new(context)
    }

    fn table(&self) -> Option<SharedTable> {
        Some(self.shared())
    }

    fn has_pages(&self) -> bool {
        !self.is_empty()
    }

    /// Only a length that is a whole number of pages counts, so a window that fires for each record is seldom moved.
    #[inline(always)]
    fn page_out_if_long(&self, contents: &mut Option<C>, group: impl FnOnce() -> KeyGroup) -> Result {
        let Some(buffer) = contents else { return Ok(()) };
        let is_long = self.is_long(buffer.len()) || !buffer.earlier().is_empty();
        if is_long && buffer.len().is_multiple_of(self.page_records()) {
            page_out(self, buffer, group())
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    fn page_in(&self, contents: &mut Option<C>) -> Result {
        let Some(buffer) = contents else { return Ok(()) };
        if buffer.earlier().is_empty() { Ok(()) } else { page_in(self, buffer) }
    }

    fn discard(&self, contents: &mut Option<C>) -> Result {
        let pages = contents.as_mut().map(|buffer| buffer.earlier().take()).unwrap_or_default();
        pages.into_iter().try_for_each(|id| self.take(id).map(drop))
    }

    fn prepare_merge(&self, earlier: &mut C, later: &mut C, group: impl FnOnce() -> KeyGroup) -> Result {
        if !later.earlier().is_empty() {
            page_out(self, earlier, group())?;
            earlier.earlier().0.get_or_insert_default().extend(later.earlier().take());
        }
        Ok(())
    }
}
