//! The files that a listing has found, with their content.

use super::version::{Content, Inode, Version, nanoseconds};
use crate::files::cannot;
use crate::files::paths::utf8_name;
use crate::files::stamp::Stamp;
use crate::lock;
use millstream_core::Result;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

pub struct Present {
    pub(super) path: String,
    pub(super) inode: Inode,
    pub(super) modified: u64,
    pub(super) content: Content,
    /// The listing before did not have it as it is now.
    pub(super) is_news: bool,
}

impl Present {
    /// The version that has all of it. That of a watched file ends where the file does now.
    pub(super) fn first_version(&self, is_watched: bool) -> Version {
        let Present { inode, modified, content, .. } = *self;
        let version = Version { origin: 0, inode, modified, content, start: 0, end: None };
        let origin = xxh3_64((version.tag() + &self.path).as_bytes());
        Version { origin, end: is_watched.then_some(content.length), ..version }
    }

    /// Its path, its length, a digest of its content, and a number that only renaming it keeps.
    #[cfg(any(feature = "avro", feature = "parquet", feature = "s3"))]
    pub fn into_parts(self) -> (String, u64, u64, u64) {
        let numbers = [self.inode.number, self.inode.created, self.modified].map(u64::to_le_bytes);
        (self.path, self.content.length, self.content.digest, xxh3_64(numbers.as_flattened()))
    }

    pub(super) fn starts_with(&self, content: Content) -> Result<bool> {
        let path = Path::new(&self.path);
        match File::open(path).and_then(|file| content.is_start_of(&file)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            outcome => outcome.map_err(cannot("read", path)),
        }
    }
}

struct Digest {
    stamp: Stamp,
    inode: Inode,
    content: Content,
    /// Any later change of the file gives it another stamp.
    is_final: bool,
}

/// The content of the files in the last listing, so that a file which has not changed costs one system call.
#[derive(Default)]
pub struct Digests(Mutex<HashMap<PathBuf, Digest>>);

impl Digests {
    /// Leaves out a file that comes twice, and one that goes or is cut just now.
    pub fn of(&self, files: Vec<PathBuf>) -> Result<Vec<Present>> {
        let mut digests = lock(&self.0);
        let before = std::mem::replace(&mut *digests, HashMap::with_capacity(files.len()));
        let mut present = Vec::with_capacity(files.len());
        for path in files {
            if digests.contains_key(&path) {
                continue;
            }
            let (digest, modified) = match look_at(&path, before.get(&path)) {
                Ok(Some(found)) => found,
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(cannot("read", &path)(error)),
                _ => continue,
            };
            let Digest { stamp, inode, content, .. } = digest;
            let is_news = before.get(&path).is_none_or(|before| (before.stamp, before.content) != (stamp, content));
            present.push(Present { path: utf8_name(&path)?.into(), inode, modified, content, is_news });
            digests.insert(path, digest);
        }
        Ok(present)
    }
}

fn look_at(path: &Path, before: Option<&Digest>) -> io::Result<Option<(Digest, u64)>> {
    let found = path.metadata()?;
    let is_same = |before: &&Digest| (before.stamp, before.inode) == (Stamp::of(&found), Inode::of(&found));
    if let Some(before) = before.filter(|before| before.is_final).filter(is_same) {
        return Ok(Some((Digest { ..*before }, nanoseconds(found.modified()))));
    }
    let file = File::open(path)?;
    let found = file.metadata()?;
    let (stamp, inode) = (Stamp::of(&found), Inode::of(&found));
    let is_final = !stamp.is_recent();
    let digest = Content::of(&file, stamp.length)?.map(|content| Digest { stamp, inode, content, is_final });
    Ok(digest.map(|digest| (digest, nanoseconds(found.modified()))))
}
