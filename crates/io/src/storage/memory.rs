//! Checkpoints in memory, with faults on demand, for tests and the simulator.

use super::{Storage, Upload};
use millstream_core::lock;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

/// A call to a [`MemoryStorage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named for its method")]
#[non_exhaustive]
pub enum Operation {
    List,
    Open,
    Create,
    Write,
    Finish,
    Publish,
    Delete,
}

/// How an operation goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It fails, and has no effect.
    Refused,
    /// It takes effect, though not durably, and reports failure.
    Unconfirmed,
}

#[derive(Clone)]
struct File {
    bytes: Vec<u8>,
    is_durable: bool,
}

/// A storage in memory. Its clones share their files.
#[derive(Clone, Default)]
pub struct MemoryStorage {
    files: Arc<Mutex<BTreeMap<String, File>>>,
    prefix: String,
    faults: Option<Arc<dyn Fn(Operation, &str) -> Option<Fault> + Send + Sync>>,
}

impl MemoryStorage {
    /// Another handle to the same files, which asks `faults` before each operation, with the file's name.
    pub fn with_faults(&self, faults: impl Fn(Operation, &str) -> Option<Fault> + Send + Sync + 'static) -> Self {
        MemoryStorage { faults: Some(Arc::new(faults)), ..self.clone() }
    }

    /// A copy of every file, by its path.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        lock(&self.files).iter().map(|(path, file)| (path.clone(), file.bytes.clone())).collect()
    }

    /// Sets a file's contents, as damage would.
    pub fn overwrite(&self, name: &str, bytes: Vec<u8>) {
        lock(&self.files).insert(self.path(name), File { bytes, is_durable: true });
    }

    /// Loses every file that is not yet durable.
    pub fn cut_power(&self) {
        lock(&self.files).retain(|_, file| file.is_durable);
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// `effect` is given the files, the path, and whether the caller will hear of its success.
    fn perform<T>(
        &self,
        operation: Operation,
        name: &str,
        effect: impl FnOnce(&mut BTreeMap<String, File>, String, bool) -> io::Result<T>,
    ) -> io::Result<T> {
        let fault = self.faults.as_ref().and_then(|faults| faults(operation, name));
        if fault == Some(Fault::Refused) {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "an injected fault"));
        }
        let value = effect(&mut lock(&self.files), self.path(name), fault.is_none())?;
        fault.map_or(Ok(value), |_| Err(io::Error::new(io::ErrorKind::TimedOut, "an injected fault")))
    }
}

struct MemoryUpload(MemoryStorage, String);

impl io::Write for MemoryUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.perform(Operation::Write, &self.1, |files, path, _| {
            files.entry(path).and_modify(|file| file.bytes.extend(bytes));
            Ok(bytes.len())
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for MemoryUpload {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.0.perform(Operation::Finish, &self.1, |files, path, is_confirmed| {
            files.entry(path).and_modify(|file| file.is_durable = is_confirmed);
            Ok(())
        })
    }
}

impl Storage for MemoryStorage {
    fn locate(&self, name: &str) -> String {
        format!("memory:/{}", self.path(name))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.perform(Operation::List, "", |files, prefix, _| {
            let names = files.keys().filter_map(|path| path.strip_prefix(&prefix));
            Ok(names.filter(|name| !name.contains('/')).map(String::from).collect())
        })
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn io::Read + '_>> {
        let file = self.perform(Operation::Open, name, |files, path, _| Ok(files.get(&path).cloned()))?;
        Ok(Box::new(io::Cursor::new(file.ok_or(io::ErrorKind::NotFound)?.bytes)))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn Upload>> {
        let empty = File { bytes: Vec::new(), is_durable: false };
        self.perform(Operation::Create, name, |files, path, _| Ok(files.insert(path, empty)))?;
        Ok(Box::new(MemoryUpload(self.clone(), name.to_owned())))
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.perform(Operation::Publish, name, |files, path, is_durable| {
            if files.contains_key(&path) {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            files.insert(path, File { bytes: bytes.to_vec(), is_durable });
            Ok(())
        })
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.perform(Operation::Delete, name, |files, path, _| Ok(files.remove(&path))).map(drop)
    }

    fn folder(&self, name: &str) -> Arc<dyn Storage> {
        Arc::new(MemoryStorage { prefix: self.path(name) + "/", ..self.clone() })
    }
}
