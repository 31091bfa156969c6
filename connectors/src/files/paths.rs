//! The paths that a user names, and the files that they stand for.

use super::cannot;
use crate::permanent;
use millstream_runtime::Result;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A path, or a list of them.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a path or a list of paths")]
pub trait Paths {
    /// The paths, in order.
    fn to_paths(&self) -> Vec<PathBuf>;
}

macro_rules! one_path {
    ($($type:ty),+) => {$(
        impl Paths for $type {
            fn to_paths(&self) -> Vec<PathBuf> {
                vec![self.into()]
            }
        }
    )+};
}

one_path!(str, String, Path, PathBuf);

impl<P: Paths> Paths for [P] {
    fn to_paths(&self) -> Vec<PathBuf> {
        self.iter().flat_map(Paths::to_paths).collect()
    }
}

impl<P: Paths, const N: usize> Paths for [P; N] {
    fn to_paths(&self) -> Vec<PathBuf> {
        self[..].to_paths()
    }
}

impl<P: Paths> Paths for Vec<P> {
    fn to_paths(&self) -> Vec<PathBuf> {
        self[..].to_paths()
    }
}

impl<P: Paths + ?Sized> Paths for &P {
    fn to_paths(&self) -> Vec<PathBuf> {
        P::to_paths(self)
    }
}

/// The files at and below `paths`. Their names are canonical, so they do not depend on how a run spells them.
pub(super) fn list_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Err(permanent("it was given no file or folder to read".into()));
    }
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        visit(path, &mut Vec::new(), &mut files)?;
        if files.len() == before {
            return Err(permanent(format!("the folder {} has no files to read", path.display())));
        }
    }
    Ok(files)
}

fn visit(path: &Path, ancestors: &mut Vec<PathBuf>, files: &mut Vec<PathBuf>) -> Result {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => permanent(format!("{} does not exist", path.display())),
        _ => cannot("read", path)(error),
    };
    let kind = fs::metadata(path).map_err(unreadable)?;
    if !kind.is_file() && !kind.is_dir() {
        return Err(permanent(format!("{} is a pipe or a device, which cannot be replayed", path.display())));
    }
    let canonical = path.canonicalize().map_err(unreadable)?;
    if kind.is_file() {
        files.push(canonical);
    } else if !ancestors.contains(&canonical) {
        ancestors.push(canonical);
        // Hidden files are output in progress, or markers such as `_SUCCESS`.
        let is_visible = |name: &&String| !name.starts_with(['.', '_']);
        let mut names = names_in(path)?;
        names.sort();
        names.iter().filter(is_visible).try_for_each(|name| visit(&path.join(name), ancestors, files))?;
        ancestors.pop();
    }
    Ok(())
}

pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| {
        entry?.file_name().into_string().map_err(|name| io::Error::other(format!("the name {name:?} is not UTF-8")))
    };
    fs::read_dir(folder).and_then(|entries| entries.map(name).collect()).map_err(cannot("list", folder))
}
