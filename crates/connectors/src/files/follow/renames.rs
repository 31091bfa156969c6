//! Finds a followed file again by its number, after it has left its log.

use crate::files::stamp::Stamp;
use crate::lock;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The paths of a source's files by their numbers, so that many files which are deleted together cost one listing.
///
/// Invariant: once there is a map, it has every file that a reader has opened, unless a listing has shown it gone.
#[derive(Default)]
pub struct Renames(Mutex<Option<HashMap<u64, Vec<PathBuf>>>>);

fn number_of(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| Stamp::of(&file).number)
}

impl Renames {
    pub fn note_opened(&self, number: u64, path: &Path) {
        if let Some(paths) = lock(&self.0).as_mut().map(|files| files.entry(number).or_default())
            && !paths.iter().any(|known| known == path)
        {
            paths.push(path.to_owned());
        }
    }

    /// The paths that the file with `number` has now, among those that `list` gives.
    pub fn paths_of(&self, number: u64, list: impl FnOnce() -> Vec<PathBuf>) -> Vec<PathBuf> {
        let mut files = lock(&self.0);
        let has_moved = |paths: &Vec<PathBuf>| paths.iter().any(|path| number_of(path) != Some(number));
        files.take_if(|files| files.get(&number).is_some_and(has_moved));
        let files = files.get_or_insert_with(|| {
            let mut files = HashMap::<_, Vec<_>>::new();
            for (number, path) in list().into_iter().filter_map(|path| Some((number_of(&path)?, path))) {
                files.entry(number).or_default().push(path);
            }
            files
        });
        files.get(&number).cloned().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;
    use std::fs;

    #[test]
    fn many_deleted_files_cost_one_listing_and_a_later_rename_is_still_found() {
        let (folder, renames, listings) = (tempfile::tempdir().unwrap(), Renames::default(), Cell::new(0));
        let create = |name: u32| {
            let path = folder.path().join(name.to_string());
            fs::write(&path, "").unwrap();
            let number = number_of(&path).unwrap();
            renames.note_opened(number, &path);
            (number, path)
        };
        let list = || {
            listings.set(listings.get() + 1);
            fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect()
        };
        let files = Vec::from_iter((0..50).map(create));
        files.iter().for_each(|(_, path)| fs::remove_file(path).unwrap());
        assert!(files.iter().all(|(number, _)| renames.paths_of(*number, list).is_empty()));
        assert_eq!(listings.get(), 1);

        let ((number, path), new_path) = (create(50), folder.path().join("new"));
        fs::rename(path, &new_path).unwrap();
        assert_eq!(renames.paths_of(number, list), [new_path]);
    }
}
