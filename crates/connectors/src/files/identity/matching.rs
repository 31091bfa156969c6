//! Works out which known file each present one is.
//!
//! Equal content alone is no proof, since two files may hold the same. Each rule adds other evidence, the strongest
//! goes first, and a known file is matched at most once. A rule costs one lookup for each file that is still unmatched.

use super::Present;
use super::known::KnownFile;
use millstream_core::Result;
use std::collections::HashMap;
use std::hash::Hash;

pub struct Matching<'a> {
    pub known: &'a [KnownFile<'a>],
    pub present: &'a [Present],
    /// For each present file, the index of the known one that it is.
    pub matches: Vec<Option<usize>>,
    /// By known file.
    pub is_matched: Vec<bool>,
}

impl<'a> Matching<'a> {
    /// Matches the files that have kept their inode or their path, and their content or the start of it.
    pub fn new(known: &'a [KnownFile<'a>], present: &'a [Present]) -> Result<Matching<'a>> {
        let (matches, is_matched) = (vec![None; present.len()], vec![false; known.len()]);
        let mut matching = Matching { known, present, matches, is_matched };
        let version = |index: usize| known[index].version;
        matching.by_key(
            |index| version(index).map(|version| (known[index].path, version.inode, version.content)),
            |file| (&*file.path, file.inode, file.content),
        );
        matching.by_key(|index| version(index).is_none().then_some(known[index].path), |file| &*file.path);
        matching.by(
            |index| version(index).map(|version| version.inode),
            |file| file.inode,
            |index, file| match version(index) {
                Some(old) if old.content == file.content => {
                    Ok(!old.inode.may_be_reused() || old.modified == file.modified)
                }
                Some(old) if (1..file.content.length).contains(&old.content.length) => file.starts_with(old.content),
                _ => Ok(false),
            },
        )?;
        matching.by_key(
            |index| version(index).map(|version| (known[index].path, version.content)),
            |file| (&*file.path, file.content),
        );
        Ok(matching)
    }

    /// Matches files with equal keys. A known file with none takes no part.
    pub fn by_key<K: Hash + Eq>(
        &mut self,
        of_known: impl Fn(usize) -> Option<K>,
        of_present: impl Fn(&'a Present) -> K,
    ) {
        // The test cannot fail.
        let _ = self.by(of_known, of_present, |_, _| Ok(true));
    }

    fn by<K: Hash + Eq>(
        &mut self,
        of_known: impl Fn(usize) -> Option<K>,
        of_present: impl Fn(&'a Present) -> K,
        is_same: impl Fn(usize, &Present) -> Result<bool>,
    ) -> Result {
        if self.matches.iter().all(Option::is_some) {
            return Ok(());
        }
        let mut candidates = HashMap::<K, Vec<usize>>::new();
        for (index, key) in self.absent().filter_map(|index| Some((index, of_known(index)?))) {
            candidates.entry(key).or_default().push(index);
        }
        for (file, matched) in self.present.iter().zip(&mut self.matches).filter(|(_, matched)| matched.is_none()) {
            let Some(candidates) = candidates.get_mut(&of_present(file)) else { continue };
            for at in 0..candidates.len() {
                if is_same(candidates[at], file)? {
                    self.is_matched[*matched.insert(candidates.swap_remove(at))] = true;
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn join(&mut self, present: usize, known: usize) {
        (self.matches[present], self.is_matched[known]) = (Some(known), true);
    }

    /// The indexes of the known files that no present one is.
    pub fn absent(&self) -> impl Iterator<Item = usize> {
        (0..self.known.len()).filter(|&index| !self.is_matched[index])
    }

    /// The present files that are no known one, with their indexes.
    pub fn unmatched(&self) -> impl Iterator<Item = (usize, &'a Present)> {
        self.present.iter().enumerate().filter(|&(at, _)| self.matches[at].is_none())
    }
}
