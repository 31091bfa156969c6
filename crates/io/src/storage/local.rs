//! Checkpoints in a folder of the file system.

use super::{Storage, Upload};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A folder, which is made at the first write. Its file system must have hard links.
#[derive(Clone, Debug)]
pub struct LocalStorage(PathBuf);

impl LocalStorage {
    /// The folder at `path`.
    pub fn new(path: impl Into<PathBuf>) -> LocalStorage {
        let path = path.into();
        LocalStorage(if path.as_os_str().is_empty() { ".".into() } else { path })
    }
}

/// A new name survives a power cut only once its folder is synced.
fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn make_folder(path: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    make_folder(parent).and_then(|()| fs::create_dir_all(path)).and_then(|()| sync_folder(parent))
}

/// Syncing a large file in one go keeps a core in the kernel for tens of milliseconds, while a worker waits for it.
const WRITE_BACK_BYTES: u64 = 2 << 20;

struct LocalUpload {
    file: File,
    written: u64,
    /// The disk has been asked to take the bytes before this.
    handed_over: u64,
}

impl Write for LocalUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.written += count as u64;
        if self.written - self.handed_over >= WRITE_BACK_BYTES {
            // This starts the write-back and does not wait for it. It is a hint, so its failure is of no account.
            #[cfg(all(target_os = "linux", feature = "files"))]
            let _ = rustix::fs::fadvise(&self.file, self.handed_over, None, rustix::fs::Advice::DontNeed);
            self.handed_over = self.written;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Upload for LocalUpload {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.file.sync_all()
    }
}

impl Storage for LocalStorage {
    fn locate(&self, name: &str) -> String {
        if name.is_empty() { self.0.display().to_string() } else { self.0.join(name).display().to_string() }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut names = Vec::new();
        for entry in entries {
            let entry = entry?;
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                names.extend(entry.file_name().into_string());
            }
        }
        Ok(names)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn io::Read + '_>> {
        Ok(Box::new(File::open(self.0.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn Upload>> {
        make_folder(&self.0)?;
        Ok(Box::new(LocalUpload { file: File::create(self.0.join(name))?, written: 0, handed_over: 0 }))
    }

    /// Unlike a rename, a link never replaces a file.
    fn publish(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let temporary = format!("{name}.{:016x}", RandomState::new().hash_one(name));
        let mut upload = self.create(&temporary)?;
        let linked = upload.write_all(bytes).and_then(|()| upload.finish()).and_then(|()| {
            sync_folder(&self.0)?;
            fs::hard_link(self.0.join(&temporary), self.0.join(name))
        });
        // If this fails, the next clean-up tries again and reports it.
        let _ = self.delete(&temporary);
        linked.and_then(|()| sync_folder(&self.0))
    }

    /// It also deletes an empty folder.
    fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.0.join(name);
        match if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) } {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            deleted => deleted,
        }
    }

    fn folder(&self, name: &str) -> Arc<dyn Storage> {
        Arc::new(LocalStorage(self.0.join(name)))
    }

    fn local_path(&self, name: &str) -> Option<PathBuf> {
        Some(self.0.join(name))
    }
}
