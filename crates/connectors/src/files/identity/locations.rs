//! Opens the file that a version stands for, although it may have been renamed or replaced since it was listed.

use super::Version;
use super::version::{Inode, nanoseconds};
use crate::files::cannot;
use crate::files::paths::list_present;
use crate::lock;
use millstream_core::Result;
use millstream_runtime::StageContext;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub enum Located {
    At(PathBuf, File),
    /// It is nowhere among the inputs, and this one has its path.
    Replaced(File),
    Gone,
}

/// The paths of a source's files when one was last looked for, so that many which move together cost one listing.
#[derive(Default)]
struct Locations(Mutex<HashMap<Inode, PathBuf>>);

fn look_at(path: &Path, version: &Version) -> Result<Located> {
    let look = || {
        let file = File::open(path)?;
        let found = file.metadata()?;
        let is_untouched = (Inode::of(&found), nanoseconds(found.modified()), found.len())
            == (version.inode, version.modified, version.content.length);
        let is_it = is_untouched || version.content.is_start_of(&file)?;
        io::Result::Ok(if is_it { Located::At(path.into(), file) } else { Located::Replaced(file) })
    };
    match look() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Located::Gone),
        outcome => outcome.map_err(cannot("read", path)),
    }
}

/// Looks at `path`, and then among all `inputs`.
pub fn locate(path: &Path, version: &Version, inputs: &[PathBuf], context: &StageContext) -> Result<Located> {
    let inode_at = |path: &Path| path.metadata().ok().map(|found| Inode::of(&found));
    let at_path = look_at(path, version)?;
    if matches!(at_path, Located::At(..)) {
        return Ok(at_path);
    }
    let locations = context.shared::<Locations>();
    let mut locations = lock(&locations.0);
    let is_current = match locations.get(&version.inode) {
        Some(moved) => inode_at(moved) == Some(version.inode),
        // A listing that has the replacement would have the file too.
        None => inode_at(path).is_some_and(|other| locations.get(&other).is_some_and(|listed| listed == path)),
    };
    if !is_current {
        let files = list_present(inputs).unwrap_or_default();
        *locations = files.into_iter().filter_map(|file| Some((inode_at(&file)?, file))).collect();
    }
    let elsewhere = locations.get(&version.inode).map(|moved| look_at(moved, version)).transpose()?;
    Ok(elsewhere.filter(|found| matches!(found, Located::At(..))).unwrap_or(at_path))
}
