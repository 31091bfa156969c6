//! Compares the pieces in a checkpoint with the objects as they are now, and follows those that have moved.
//!
//! Two objects may hold the same, so equal content alone is not enough. A local file must also have the same inode. Or
//! else the name must be the same, and the old address must have left the job's paths.

use super::{Object, Objects, Piece};
use crate::files::doubts::Doubts;
use crate::files::paths::Roots;
use crate::permanent;
use millstream_core::Result;
use millstream_io::source::SavedSplit;
use std::collections::{BTreeMap, HashMap, HashSet};

fn by_name(object: &Object) -> (&str, u64, &str) {
    (object.address.rsplit(['/', '\\']).next().unwrap_or_default(), object.length, &object.content)
}

impl Objects {
    fn holds(&self, address: &str, local: &Roots) -> bool {
        #[cfg(feature = "s3")]
        if address.starts_with(crate::files::address::S3) {
            let mut roots = self.paths.iter().filter_map(|path| crate::files::address::s3_address(path));
            return roots.any(|root| match address.strip_prefix(super::listing::root_of(root)) {
                Some(rest) => {
                    rest.is_empty() || rest.starts_with('/') || root.ends_with('/') || !address.starts_with(root)
                }
                None => false,
            });
        }
        local.hold(address)
    }

    /// Gives the saved splits the present addresses of their objects. It fails if one that was partly read is gone.
    pub fn relocate<P: Clone>(&self, saved: &[SavedSplit<P>]) -> Result<Vec<SavedSplit<P>>> {
        let pieces = Vec::from_iter(saved.iter().map(|split| Piece::of(&split.id)));
        let addresses = Vec::from_iter(pieces.iter().flatten().map(|piece| piece.object.address.as_str()));
        let present = if self.paths.is_empty() { Vec::new() } else { self.list(&addresses)? };
        let mut absent = BTreeMap::<_, Vec<_>>::new();
        for (place, piece) in pieces.iter().enumerate().filter_map(|(place, piece)| Some((place, piece.as_ref()?))) {
            absent.entry(piece.object.at_address()).or_default().push((place, piece));
        }
        let unknown = Vec::from_iter(present.iter().filter(|object| absent.remove(&object.at_address()).is_none()));
        let by_inode =
            HashMap::<_, _>::from_iter(unknown.iter().filter_map(|&object| Some((object.by_inode()?, object))));
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        unknown.iter().for_each(|&object| namesakes.entry(by_name(object)).or_default().push(object));

        let (mut saved, mut taken, mut lost) = (saved.to_vec(), HashSet::new(), Doubts::default());
        let roots = Roots::of(&self.paths);
        for pieces in absent.values() {
            let Piece { object: old, count, .. } = pieces[0].1;
            let shared_end = |new: &&Object| {
                old.address.bytes().rev().zip(new.address.bytes().rev()).take_while(|(a, b)| a == b).count()
            };
            let namesakes = namesakes.get(&by_name(old)).filter(|_| !self.holds(&old.address, &roots));
            let namesake = || namesakes?.iter().copied().filter(|new| !taken.contains(new)).max_by_key(shared_end);
            if let Some(new) = old.by_inode().and_then(|inode| by_inode.get(&inode).copied()).or_else(namesake) {
                taken.insert(new);
                let moved = Piece { object: new.clone(), index: 0, count: *count };
                pieces.iter().for_each(|&(place, piece)| saved[place].id = moved.id_of(piece.index));
                continue;
            }
            let ended = pieces.iter().filter(|&&(place, _)| saved[place].has_ended).count() as u64;
            if (1..*count).contains(&ended) || pieces.iter().any(|&(place, _)| saved[place].position.is_some()) {
                lost.add(|| {
                    format!("{} was partly read at the checkpoint, but has been replaced or is gone", old.address)
                });
            }
        }
        lost.text().map_or(Ok(saved), |text| Err(permanent(text)))
    }
}
