//! Sorts encoded records by key, then time, then arrival, and spills to disk past a budget.
//!
//! Spill files have no name, so the system frees them however the job ends.

use millstream_core::Timestamp;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::vec::IntoIter;

/// This many files of one size are merged into one, which bounds open files and their buffers.
const FAN_IN: usize = 16;

/// The order of the fields is that of the sort.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item {
    pub key: Vec<u8>,
    pub time: Timestamp,
    /// Older runs have lower numbers.
    run: usize,
    pub record: Vec<u8>,
}

/// A key and its record, side by side in a buffer.
struct Place {
    start: usize,
    middle: usize,
    end: usize,
    time: Timestamp,
}

enum SortedRun {
    Memory(Vec<u8>, IntoIter<Place>),
    Disk(BufReader<File>),
}

impl SortedRun {
    fn next(&mut self, run: usize) -> io::Result<Option<Item>> {
        match self {
            SortedRun::Memory(bytes, places) => Ok(places.next().map(|Place { start, middle, end, time }| Item {
                key: bytes[start..middle].to_vec(),
                time,
                run,
                record: bytes[middle..end].to_vec(),
            })),
            SortedRun::Disk(file) => {
                if file.fill_buf()?.is_empty() {
                    return Ok(None);
                }
                let time = Timestamp::from_le_bytes(read_array(file)?);
                Ok(Some(Item { time, run, key: read_bytes(file)?, record: read_bytes(file)? }))
            }
        }
    }
}

#[cfg(any(feature = "files", test))]
use tempfile::tempfile as scratch_file;

#[cfg(not(any(feature = "files", test)))]
fn scratch_file() -> io::Result<File> {
    Err(io::Error::other("that needs millstream's feature `files`; enable it, or raise --batch-memory"))
}

fn read_array<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).map(|()| bytes)
}

fn read_bytes(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; u32::from_le_bytes(read_array(file)?) as usize];
    file.read_exact(&mut bytes).map(|()| bytes)
}

/// Several sorted runs, read as one.
#[derive(Default)]
pub(super) struct Merge {
    runs: Vec<SortedRun>,
    /// The next item of each run that has one.
    heads: BinaryHeap<Reverse<Item>>,
}

impl Merge {
    fn new(mut runs: Vec<SortedRun>) -> io::Result<Merge> {
        let mut heads = BinaryHeap::new();
        for (number, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next(number)?.map(Reverse));
        }
        Ok(Merge { runs, heads })
    }

    pub fn peek(&self) -> Option<&Item> {
        self.heads.peek().map(|Reverse(item)| item)
    }

    pub fn pop(&mut self) -> io::Result<Option<Item>> {
        let Some(Reverse(item)) = self.heads.pop() else { return Ok(None) };
        self.heads.extend(self.runs[item.run].next(item.run)?.map(Reverse));
        Ok(Some(item))
    }

    fn spill(mut self) -> io::Result<SortedRun> {
        let mut file = BufWriter::new(scratch_file()?);
        while let Some(item) = self.pop()? {
            file.write_all(&item.time.to_le_bytes())?;
            for bytes in [item.key, item.record] {
                file.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
                file.write_all(&bytes)?;
            }
        }
        let mut file = file.into_inner()?;
        file.rewind()?;
        Ok(SortedRun::Disk(BufReader::new(file)))
    }
}

pub(super) struct Sorter {
    budget: usize,
    bytes: Vec<u8>,
    places: Vec<Place>,
    /// Oldest first, each with the number of merges behind it, which never rises along the list.
    spilled: Vec<(u32, SortedRun)>,
}

impl Sorter {
    pub fn new(budget: usize) -> Sorter {
        Sorter { budget, bytes: Vec::new(), places: Vec::new(), spilled: Vec::new() }
    }

    pub fn push(&mut self, key: &[u8], time: Timestamp, record: &[u8]) -> io::Result<()> {
        if self.places.is_empty() && !self.spilled.is_empty() {
            // This buffer will probably fill too, and growing it by steps would leave the allocator with the pieces.
            self.bytes.reserve_exact(self.budget + key.len() + record.len());
            self.places.reserve_exact(self.budget / size_of::<Place>() + 1);
        }
        let (start, middle) = (self.bytes.len(), self.bytes.len() + key.len());
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(record);
        self.places.push(Place { start, middle, end: self.bytes.len(), time });
        if self.bytes.len() + size_of_val(&self.places[..]) < self.budget {
            return Ok(());
        }
        let mut newest = (0, Merge::new(vec![self.sorted_buffer()])?.spill()?);
        while let Some(first) = self.spilled.len().checked_sub(FAN_IN - 1)
            && self.spilled[first].0 == newest.0
        {
            let runs = self.spilled.drain(first..).map(|(_, run)| run).chain([newest.1]);
            newest = (newest.0 + 1, Merge::new(runs.collect())?.spill()?);
        }
        self.spilled.push(newest);
        Ok(())
    }

    /// Gives all that was pushed, in order.
    pub fn finish(&mut self) -> io::Result<Merge> {
        let last = self.sorted_buffer();
        Merge::new(self.spilled.drain(..).map(|(_, run)| run).chain([last]).collect())
    }

    fn sorted_buffer(&mut self) -> SortedRun {
        let (bytes, mut places) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.places));
        places.sort_unstable_by_key(|place| (&bytes[place.start..place.middle], place.time, place.start));
        SortedRun::Memory(bytes, places.into_iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_budget_gives_the_order_of_a_stable_sort_from_few_files() {
        let items = Vec::from_iter((0..600u16).map(|n| ([(n * 7 % 5) as u8], i64::from(n % 3) - 1, n.to_le_bytes())));
        let mut expected = items.clone();
        expected.sort_by_key(|(key, time, _)| (*key, *time));
        for (budget, files) in [(1, 2 + 5 + 8), (3_500, 6), (1 << 20, 0)] {
            let mut sorter = Sorter::new(budget);
            items.iter().for_each(|(key, time, record)| sorter.push(key, *time, record).unwrap());
            assert_eq!(sorter.spilled.len(), files);
            let mut merge = sorter.finish().unwrap();
            let found = std::iter::from_fn(|| merge.pop().unwrap());
            assert!(
                found.map(|item| ([item.key[0]], item.time, [item.record[0], item.record[1]])).eq(expected.clone())
            );
        }
    }
}
