//! The files that some names of splits stand for.

use super::Version;
use crate::files::blocks::SplitName;
use millstream_io::source::SplitId;
use std::collections::HashMap;
use std::ops::Range;

pub struct KnownFile<'a> {
    /// Where its latest version was found.
    pub path: &'a str,
    /// The latest. A file that release 0.1 has named has none, and is known only by its path.
    pub version: Option<Version>,
    /// The splits of that version, each with its index among the names.
    pub latest: Vec<(usize, SplitName<'a>)>,
    pub earlier: Vec<(usize, SplitName<'a>)>,
}

impl<'a> KnownFile<'a> {
    pub fn all_in(names: impl IntoIterator<Item = &'a SplitId>) -> Vec<KnownFile<'a>> {
        let (mut files, mut places) = (Vec::<KnownFile>::new(), HashMap::new());
        for (index, name) in names.into_iter().map(SplitName::of).enumerate() {
            let SplitName { path, version, .. } = name;
            let place = *places.entry(version.map(|version| version.origin).ok_or(path)).or_insert(files.len());
            if place == files.len() {
                files.push(KnownFile { path, version, latest: Vec::new(), earlier: Vec::new() });
            }
            let file = &mut files[place];
            let [start, latest_start] = [version, file.version].map(|version| version.map(|version| version.start));
            if start > latest_start {
                file.earlier.append(&mut file.latest);
                (file.path, file.version) = (path, version);
            }
            if start < latest_start { &mut file.earlier } else { &mut file.latest }.push((index, name));
        }
        files
    }

    /// Those of the latest version, in order. There are none if it is read as a whole.
    pub fn blocks(&self) -> Vec<Range<u64>> {
        let mut blocks = Vec::from_iter(self.latest.iter().filter_map(|(_, name)| name.block.clone()));
        blocks.sort_by_key(|block| block.start);
        blocks
    }

    pub fn splits(&self) -> impl Iterator<Item = &(usize, SplitName<'a>)> {
        self.earlier.iter().chain(&self.latest)
    }
}
