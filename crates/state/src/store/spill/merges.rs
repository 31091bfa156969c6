//! Runs the merges of one subtask's runs on other threads.

use millstream_core::Result;
use millstream_disk::{DiskStore, Merged};
use millstream_runtime::StageContext;
use millstream_runtime::context::Errand;

/// A second merge keeps the new runs few while a long one goes on.
const MOST_AT_ONCE: usize = 2;

/// Oldest first, which is also the order of their runs.
#[derive(Default)]
pub(super) struct Merges(Vec<Errand<Merged>>);

impl Merges {
    /// Installs the merges that are done, and starts those that are due. If the store is far behind, it waits for them,
    /// which slows the job down to the speed of the disk.
    pub fn tend(&mut self, disk: &mut DiskStore, context: &StageContext) -> Result {
        loop {
            while let Some(place) = self.0.iter().position(Errand::is_done) {
                disk.install(self.0.remove(place).wait()?)?;
            }
            if self.0.len() < MOST_AT_ONCE
                && let Some(merge) = disk.next_merge()
            {
                self.0.push(context.in_background(|| merge.run())?);
            } else if disk.is_behind()
                && let Some(newest) = self.0.pop()
            {
                disk.install(newest.wait()?)?;
            } else {
                return Ok(());
            }
        }
    }
}

/// The folder is deleted only once no merge has it.
impl Drop for Merges {
    fn drop(&mut self) {
        for merge in self.0.drain(..) {
            drop(merge.wait());
        }
    }
}
