//! Where checkpoints are kept. The operations are those that an object store has too: no rename, append or lock.

mod local;
mod memory;

pub use local::LocalStorage;
pub use memory::{Fault, MemoryStorage, Operation};

use millstream_core::checkpoint::Unavailable;
use millstream_core::{BoxError, Permanent};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// A folder of files that are written once. Calls may block, and several processes may use the folder at a time.
pub trait Storage: Send + Sync + 'static {
    /// The path or address of a file, or of the folder if `name` is empty, for messages. It must hold no secret.
    fn locate(&self, name: &str) -> String;

    /// The names of the files, including all that were published before the call. A folder that is missing has none.
    fn list(&self) -> io::Result<Vec<String>>;

    /// Opens a file for reading.
    fn open(&self, name: &str) -> io::Result<Box<dyn io::Read + '_>>;

    /// Starts a file, in place of any with that name. Nobody reads it until it is finished.
    fn create(&self, name: &str) -> io::Result<Box<dyn Upload>>;

    /// Makes a file appear whole or not at all, and fails with `AlreadyExists` if the name is taken.
    ///
    /// After success, it and every finished upload survive a power cut. After another error it may or may not exist.
    /// A temporary file must have a name that starts with `name` and a dot, so that clean-up finds it.
    fn publish(&self, name: &str, bytes: &[u8]) -> io::Result<()>;

    /// Deletes a file, if it exists.
    fn delete(&self, name: &str) -> io::Result<()>;

    /// A folder inside this one.
    fn folder(&self, name: &str) -> Arc<dyn Storage>;

    /// The path that a file has or would have, if files are plain ones in this machine's file system. State on disk
    /// then enters and leaves the folder by hard links, and is not copied.
    fn local_path(&self, _name: &str) -> Option<PathBuf> {
        None
    }
}

impl fmt::Debug for dyn Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.locate(""))
    }
}

/// A file that is being written.
pub trait Upload: io::Write {
    /// Makes the contents durable.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// One file of a storage, which words the errors that concern it.
#[derive(Clone, Copy)]
pub struct Place<'a>(pub &'a dyn Storage, pub &'a str);

impl Place<'_> {
    /// The error of an operation that failed. It is permanent if trying again cannot help.
    pub fn cannot(self, verb: &str, error: io::Error) -> BoxError {
        let failure = Unavailable { message: format!("cannot {verb} {self}: {error}"), kind: error.kind() };
        match failure.kind {
            io::ErrorKind::PermissionDenied | io::ErrorKind::NotADirectory => Permanent(failure.into()).into(),
            _ => failure.into(),
        }
    }

    /// The error of a file whose content is wrong.
    pub fn damaged(self, how: impl fmt::Display) -> BoxError {
        Permanent(format!("{self} is damaged: {how}").into()).into()
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.locate(self.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn obeys_the_contract(storage: &dyn Storage) {
        let read = |name| storage.open(name).and_then(io::read_to_string).map_err(|error| error.kind());
        assert!(storage.list().unwrap().is_empty());
        storage.publish("a", b"first").unwrap();
        assert_eq!(storage.publish("a", b"second").unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        let mut upload = storage.create("b").unwrap();
        upload.write_all(b"long").and_then(|()| upload.finish()).unwrap();
        assert_eq!([read("a"), read("b")], [Ok("first".into()), Ok("long".into())]);

        storage.folder("inner").publish("c", b"").unwrap();
        storage.delete("b").and_then(|()| storage.delete("b")).unwrap();
        assert_eq!((storage.list().unwrap(), read("b")), (vec!["a".into()], Err(io::ErrorKind::NotFound)));
        assert_eq!(storage.folder("inner").list().unwrap(), ["c"]);
    }

    #[test]
    fn both_storages_obey_the_contract() {
        obeys_the_contract(&MemoryStorage::default());
        obeys_the_contract(&LocalStorage::new(tempfile::tempdir().unwrap().path().join("not/yet")));
    }
}
