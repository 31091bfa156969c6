//! Finds where a path may have got to when a folder above it was moved.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// So many paths with the same ending are tried.
const MOST_TRIED: usize = 8;

/// The numbers of some paths, by each of their endings.
pub struct Namesakes(HashMap<PathBuf, Vec<usize>>);

/// From the whole path to its last component.
fn endings(path: &Path) -> impl Iterator<Item = PathBuf> {
    (0..path.components().count()).map(|skipped| path.components().skip(skipped).collect())
}

impl Namesakes {
    pub fn of<'a>(paths: impl Iterator<Item = (usize, &'a Path)>) -> Namesakes {
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        for (number, path) in paths {
            for ending in endings(path) {
                let numbers = namesakes.entry(ending).or_default();
                numbers.extend((numbers.len() < MOST_TRIED).then_some(number));
            }
        }
        Namesakes(namesakes)
    }

    /// Those that share the longest ending with `path`, which is at least its file name.
    pub fn nearest(&self, path: &Path) -> &[usize] {
        endings(path).find_map(|ending| self.0.get(&ending)).map_or(&[], Vec::as_slice)
    }
}
