//! Takes records that a stage has finished with back to their sender, to be dropped there.
//!
//! The system's allocator is slow to free what another thread allocated, and slow to free thousands of blocks in a row.
//! A sender drops one spent record for each that it sends, so the memory is reused at once by the thread that owns it.

use std::cell::{Cell, RefCell};
use std::mem::needs_drop;
use std::rc::Rc;

struct Bin<T> {
    records: RefCell<Vec<T>>,
    /// It is zero unless a gate is delivering, so a sender never gets back more records than it sent.
    room: Cell<usize>,
}

/// Where a stage puts the records that it only looked at. Clones share the records.
pub struct Spent<T>(Rc<Bin<T>>);

impl<T> Default for Spent<T> {
    fn default() -> Self {
        Spent(Rc::new(Bin { records: RefCell::default(), room: Cell::new(0) }))
    }
}

impl<T> Clone for Spent<T> {
    fn clone(&self) -> Self {
        Spent(Rc::clone(&self.0))
    }
}

impl<T> Spent<T> {
    /// Drops a record, now or in its sender.
    #[inline(always)]
    pub fn discard(&self, record: T) {
        if needs_drop::<T>()
            && let Some(room) = self.0.room.get().checked_sub(1)
        {
            self.0.room.set(room);
            self.0.records.borrow_mut().push(record);
        }
    }

    /// Keeps up to `most` of the records that are discarded from now on.
    pub(crate) fn open(&self, most: usize) {
        self.0.room.set(most);
        self.0.records.borrow_mut().reserve(most);
    }

    /// Gives the records that were kept, and keeps no more.
    pub(crate) fn close(&self) -> Vec<T> {
        self.0.room.set(0);
        self.0.records.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_as_many_records_as_were_delivered_are_kept() {
        let (spent, record) = (Spent::default(), Rc::new(()));
        let discard_three = || (0..3).for_each(|_| spent.discard(Rc::clone(&record)));
        discard_three();
        spent.open(2);
        discard_three();
        let kept = spent.close();
        discard_three();
        assert_eq!((kept.len(), Rc::strong_count(&record)), (2, 3));
    }
}
