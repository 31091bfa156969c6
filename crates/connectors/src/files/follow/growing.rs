//! A file whose end is only where its writer has got to.

use crate::files::transport::{Packing, Transport};
use crate::lock;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// So many bytes before each read are read again, to see that the file has not been cut and written anew.
const CHECKED_BYTES: usize = 256;
/// The error of a file that has been.
pub const REWRITTEN: io::ErrorKind = io::ErrorKind::StaleNetworkFileHandle;

/// What a reader shares with the transport beneath its decoders.
pub struct Handle {
    pub file: File,
    /// The stored bytes that have been read.
    pub offset: AtomicU64,
    /// The last of them.
    last: Mutex<Vec<u8>>,
    /// Its writer has moved on, so its end is the end.
    pub is_sealed: AtomicBool,
    pub is_compressed: bool,
}

impl Handle {
    /// Whether the file no longer has what was last read from it.
    pub fn is_rewritten(&self) -> bool {
        let (mut file, last) = (&self.file, lock(&self.last));
        let again = &mut [0; CHECKED_BYTES][..last.len()];
        let start = SeekFrom::Start(self.offset.load(Relaxed) - last.len() as u64);
        file.seek(start).and_then(|_| file.read_exact(again)).is_err() || *again != **last
    }
}

struct Growing(Arc<Handle>);

pub fn open(path: &Path, is_text: bool) -> io::Result<(Arc<Handle>, Box<dyn Transport>)> {
    let file = File::open(path)?;
    let packing = Packing::of_file(&file, is_text)?;
    let (is_compressed, last) = (packing.is_compressed(), Mutex::default());
    let handle = Arc::new(Handle { file, offset: 0.into(), last, is_sealed: is_compressed.into(), is_compressed });
    let growing = Growing(Arc::clone(&handle));
    Ok((
        handle,
        if packing == Packing::Plain { Box::new(growing) } else { Box::new(packing.unpack(growing, is_text)?) },
    ))
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (handle, mut file) = (&*self.0, &self.0.file);
        file.seek(SeekFrom::Start(handle.offset.load(Relaxed)))?;
        let count = file.read(buffer)?;
        if handle.is_rewritten() {
            return Err(REWRITTEN.into());
        }
        if count == 0 && !handle.is_sealed.load(Relaxed) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let mut last = lock(&handle.last);
        last.extend_from_slice(&buffer[count.saturating_sub(CHECKED_BYTES)..count]);
        let excess = last.len().saturating_sub(CHECKED_BYTES);
        last.drain(..excess);
        handle.offset.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

impl Transport for Growing {
    fn is_plain(&self) -> bool {
        true
    }

    fn jump(&mut self, offset: u64) -> io::Result<()> {
        lock(&self.0.last).clear();
        self.0.offset.store(offset, Relaxed);
        Ok(())
    }
}
