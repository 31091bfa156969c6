//! Which folder of the output a record goes to. No name that a record gives can lead out of the output.

use super::commit_log::sync_folder;
use crate::excerpt::excerpt;
use crate::files::cannot;
use crate::formats::Warning;
use crate::permanent;
use millstream_core::Result;
use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::path::Path;
use std::{fs, io};
use xxhash_rust::xxh3::xxh3_64;

/// File systems take names of 255 bytes, and paths of 1,024 or more.
const LONGEST_NAME: usize = 200;
const LONGEST_PATH: usize = 800;
/// So many folders are compared for their case.
const MOST_COMPARED: usize = 100_000;

pub trait Partitioner<T>: Clone + Send + Sync + 'static {
    const HAS_FOLDERS: bool;

    /// Appends the folder as the user spells it.
    fn name(&self, record: &T, name: &mut String) -> Result;
}

/// All parts are directly in the output folder.
#[derive(Clone, Copy, Debug)]
pub struct Unpartitioned;

impl<T> Partitioner<T> for Unpartitioned {
    const HAS_FOLDERS: bool = false;

    #[inline]
    fn name(&self, _: &T, _: &mut String) -> Result {
        Ok(())
    }
}

/// See [`PartFiles::partition_by`](super::PartFiles::partition_by).
#[derive(Clone, Copy, Debug)]
pub struct ByFunction<F>(pub(super) F);

impl<T, Name: Display, F: Fn(&T) -> Name + Clone + Send + Sync + 'static> Partitioner<T> for ByFunction<F> {
    const HAS_FOLDERS: bool = true;

    fn name(&self, record: &T, name: &mut String) -> Result {
        Ok(write!(name, "{}", (self.0)(record))?)
    }
}

/// A relative path of plain, visible names. Different spellings give different paths.
pub fn safe_folder(spelling: &str) -> Result<String> {
    let folder = Vec::from_iter(spelling.split('/').map(safe_name)).join("/");
    if folder.len() > LONGEST_PATH {
        return Err(permanent(format!("the partition {} is longer than {LONGEST_PATH} bytes", excerpt(spelling))));
    }
    Ok(folder)
}

fn safe_name(name: &str) -> String {
    let mut safe = String::new();
    for (at, character) in name.char_indices() {
        let is_unsafe = character.is_ascii_control()
            || "%\\:*?\"<>|".contains(character)
            || (at == 0 && ("._".contains(character) || is_device(name)))
            || (at + 1 == name.len() && ". ".contains(character));
        if is_unsafe { safe += &format!("%{:02X}", u32::from(character)) } else { safe.push(character) }
    }
    if safe.len() > LONGEST_NAME {
        safe = format!("{}%-{:016x}", &safe[..safe.floor_char_boundary(LONGEST_NAME)], xxh3_64(name.as_bytes()));
    }
    if safe.is_empty() { "%".into() } else { safe }
}

/// Windows takes such a name for a device, in any case and with any extension.
fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
        || port.is_some_and(|port| port.chars().count() == 1 && "0123456789¹²³".contains(port))
}

/// Finds folders whose names differ only in case, and which so are one folder on macOS and Windows.
#[derive(Default)]
pub struct FolderCases {
    /// The hash of each spelling, by that of its lower case.
    seen: HashMap<u64, u64>,
}

impl FolderCases {
    pub fn check(&mut self, folder: &str) -> Option<Warning> {
        if self.seen.len() >= MOST_COMPARED {
            self.seen.clear();
        }
        let spelling = xxh3_64(folder.as_bytes());
        let first = *self.seen.entry(xxh3_64(folder.to_lowercase().as_bytes())).or_insert(spelling);
        let problem = "differs from another only in case, so they share a folder on macOS and Windows";
        (first != spelling).then(|| Warning::new("case", format!("the partition {} {problem}", excerpt(folder))))
    }
}

/// Makes a folder within `output`, and refuses to go through a link.
pub fn create_below(output: &Path, folder: &str) -> Result {
    let mut path = output.to_owned();
    for name in folder.split_terminator('/') {
        let parent = path.clone();
        path.push(name);
        match fs::create_dir(&path) {
            Ok(()) => sync_folder(&parent)?,
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(cannot("create", &path)(error)),
            Err(_) if path.symlink_metadata().is_ok_and(|found| found.is_dir()) => {}
            Err(_) => return Err(permanent(format!("{} is a link or a file, but must be a folder", path.display()))),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_devices_of_windows_are_escaped_and_their_namesakes_are_not() {
        let safe = ["CON", "nul", "Aux.txt", "a/com1", "LPT9 .x"].map(|name| safe_folder(name).unwrap());
        assert_eq!(safe, ["%43ON", "%6Eul", "%41ux.txt", "a/%63om1", "%4CPT9 .x"]);
        for name in ["CONGO", "com", "com10", "city=CON", "x.nul"] {
            assert_eq!(safe_folder(name).unwrap(), name);
        }
    }
}
