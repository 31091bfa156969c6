//! The paths that a user names, and the files that they stand for.

use super::address::require_local;
use super::cannot;
use crate::permanent;
use millstream_core::Result;
use std::collections::{BTreeSet, HashMap, HashSet};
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

/// Whether `path` is standard input, a named pipe or a device.
pub(super) fn is_pipe(path: &Path) -> bool {
    path == "-" || fs::metadata(path).is_ok_and(|kind| !kind.is_file() && !kind.is_dir())
}

/// A path that exists is never a pattern, whatever is in its name.
pub(super) fn is_pattern(path: &Path) -> bool {
    path.to_str().is_some_and(|text| text.contains(['*', '?', '['])) && !path.exists()
}

pub(super) fn utf8_name(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| permanent(format!("the path {path:?} is not UTF-8")))
}

/// The files at and below `paths`. Their names are canonical, so they do not depend on how a run spells them.
///
/// A path may have no files left if it has held one of the `known` ones.
pub(super) fn list_files(paths: &[PathBuf], known: &[&str]) -> Result<Vec<PathBuf>> {
    let known = known.iter().map(Path::new).collect();
    Listing { is_live: false, known, files: Vec::new() }.of(paths)
}

/// Like [`list_files`], where files come and go: a folder may be empty, and a pattern may match nothing.
pub(super) fn list_present(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    Listing { is_live: true, known: BTreeSet::new(), files: Vec::new() }.of(paths)
}

/// The canonical form of as much of `path` as comes before any wildcard, although it may not exist.
fn root_of(path: &Path) -> PathBuf {
    let fixed = path.ancestors().find(|start| !is_pattern(start)).unwrap_or(path);
    let resolve = |start: &Path| {
        let (canonical, rest) = (Path::new(".").join(start).canonicalize().ok()?, fixed.strip_prefix(start).ok()?);
        Some(canonical.components().chain(rest.components()).collect())
    };
    fixed.ancestors().find_map(resolve).unwrap_or_else(|| fixed.into())
}

/// The places at or below which the files of some paths are.
pub(super) struct Roots(HashSet<PathBuf>);

impl Roots {
    pub fn of(paths: &[PathBuf]) -> Roots {
        Roots(paths.iter().map(|path| root_of(path)).collect())
    }

    pub fn hold(&self, file: impl AsRef<Path>) -> bool {
        file.as_ref().ancestors().any(|start| self.0.contains(start))
    }
}

struct Listing<'a> {
    is_live: bool,
    known: BTreeSet<&'a Path>,
    files: Vec<PathBuf>,
}

impl Listing<'_> {
    fn of(mut self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Err(permanent("it was given no file or folder to read".into()));
        }
        for path in paths {
            require_local(path)?;
            let before = self.files.len();
            let problem = if is_pipe(path) {
                self.files.push(path.clone());
                continue;
            } else if is_pattern(path) {
                // `**` may match a folder and also the files in it.
                let mut matched = Listing { is_live: self.is_live, known: BTreeSet::new(), files: Vec::new() };
                matched.visit_all(&matches(path)?)?;
                let mut seen = HashSet::new();
                self.files.extend(matched.files.into_iter().filter(|file| seen.insert(file.clone())));
                format!("no file matches {}", path.display())
            } else if path.try_exists().map_err(cannot("read", path))? {
                self.visit(path, &mut Vec::new())?;
                format!("the folder {} has no files to read", path.display())
            } else if self.is_live {
                return Err(permanent(format!("{} does not exist", path.display())));
            } else {
                format!("{} does not exist", path.display())
            };
            if self.files.len() == before && !self.is_live && !self.has_held_files(path) {
                return Err(permanent(problem));
            }
        }
        Ok(self.files)
    }

    fn has_held_files(&self, path: &Path) -> bool {
        let root = root_of(path);
        self.known.range::<&Path, _>(&*root..).next().is_some_and(|file| file.starts_with(&root))
    }

    /// Resolves each folder once, and not again for each of its files.
    fn visit_all(&mut self, paths: &[PathBuf]) -> Result {
        let mut folders = HashMap::new();
        for path in paths {
            let is_file = path.symlink_metadata().is_ok_and(|kind| kind.is_file());
            let canonical = path.parent().zip(path.file_name()).filter(|_| is_file).and_then(|(folder, name)| {
                let resolve = || Path::new(".").join(folder).canonicalize().ok();
                Some(folders.entry(folder).or_insert_with(resolve).as_ref()?.join(name))
            });
            match canonical {
                Some(file) => self.files.push(file),
                None => self.visit(path, &mut Vec::new())?,
            }
        }
        Ok(())
    }

    fn visit(&mut self, path: &Path, ancestors: &mut Vec<PathBuf>) -> Result {
        let (kind, canonical) = match fs::metadata(path).and_then(|kind| Ok((kind, path.canonicalize()?))) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.is_live => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(permanent(format!("{} does not exist", path.display())));
            }
            found => found.map_err(cannot("read", path))?,
        };
        if kind.is_file() {
            self.files.push(canonical);
        } else if !kind.is_dir() {
            return Err(permanent(format!("{} is a pipe or a device; name it by itself to read it", path.display())));
        } else if !ancestors.contains(&canonical) {
            ancestors.push(canonical.clone());
            let mut entries =
                entries_in(path).or_else(|error| if path.exists() { Err(error) } else { Ok(Vec::new()) })?;
            entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            for Entry { name, is_file } in entries.iter().filter(|entry| !is_hidden(&entry.name)) {
                if *is_file { self.files.push(canonical.join(name)) } else { self.visit(&path.join(name), ancestors)? }
            }
            ancestors.pop();
        }
        Ok(())
    }
}

/// Hidden files are output in progress, or markers such as `_SUCCESS`.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

#[cfg(feature = "glob")]
fn hidden_names(path: &Path) -> impl Iterator<Item = &str> {
    let names = path.components().filter(|part| matches!(part, std::path::Component::Normal(_)));
    names.filter_map(|name| name.as_os_str().to_str()).filter(|name| is_hidden(name))
}

#[cfg(feature = "glob")]
fn matches(pattern: &Path) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(utf8_name(pattern)?, options).map_err(|error| {
        permanent(format!("{} does not exist, and is no pattern: {}", pattern.display(), error.msg))
    })?;
    let mut found = found.collect::<Result<Vec<_>, _>>()?;
    // A wildcard matches no hidden name, unless it follows the mark of one.
    let allowed = Vec::from_iter(hidden_names(pattern).filter_map(|name| glob::Pattern::new(name).ok()));
    found.retain(|path| hidden_names(path).all(|name| allowed.iter().any(|part| part.matches(name))));
    Ok(found)
}

#[cfg(not(feature = "glob"))]
fn matches(pattern: &Path) -> Result<Vec<PathBuf>> {
    Err(permanent(format!("{} does not exist, and patterns need the feature `glob`", pattern.display())))
}

struct Entry {
    name: String,
    /// The listing itself shows a regular file, and no link, so the file system need not be asked about it.
    is_file: bool,
}

fn entries_in(folder: &Path) -> Result<Vec<Entry>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let name = entry.file_name().into_string();
        let name = name.map_err(|name| io::Error::other(format!("the name {name:?} is not UTF-8")))?;
        Ok(Entry { name, is_file: entry.file_type().is_ok_and(|kind| kind.is_file()) })
    };
    fs::read_dir(folder).and_then(|entries| entries.map(entry).collect()).map_err(cannot("list", folder))
}

pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    Ok(entries_in(folder)?.into_iter().map(|entry| entry.name).collect())
}
