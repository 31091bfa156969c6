//! Objects and their pieces, and the names under which checkpoints hold them.

use crate::files::address::S3;
use crate::files::identity::Present;
use crate::permanent;
use millstream_core::Result;
use millstream_io::source::SplitId;

/// It comes between the address and the number of the piece, if an object has several.
const PIECE_MARK: &str = "#part=";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    /// A canonical path, or an `s3://` address.
    pub address: String,
    pub length: u64,
    /// An ETag, or the digest of a local file.
    pub content: String,
    /// It stays the same when a local file is renamed. It is 0 in S3.
    pub inode: u64,
}

impl Object {
    pub(super) fn of_file(file: Present) -> Object {
        let (address, length, digest, inode) = file.into_parts();
        Object { address, length, content: format!("{digest:x}"), inode }
    }

    pub fn is_remote(&self) -> bool {
        self.address.starts_with(S3)
    }

    /// It is equal for objects that have the same content at the same address.
    pub(super) fn at_address(&self) -> (&str, u64, &str) {
        (&self.address, self.length, &self.content)
    }

    /// It is equal for a local file under its old and its new name.
    pub(super) fn by_inode(&self) -> Option<(u64, u64, &str)> {
        (self.inode != 0).then_some((self.inode, self.length, &self.content))
    }
}

/// One of the `count` splits of an object: a row group, or a block of text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub object: Object,
    pub index: u64,
    pub count: u64,
}

impl Piece {
    /// None for the name of another kind of split.
    pub fn of(split: &SplitId) -> Option<Piece> {
        let mut fields = split.tag()?.splitn(4, ' ');
        let mut number = || fields.next()?.parse::<u64>().ok();
        let (length, count, inode) = (number()?, number().filter(|&count| count > 0)?, number()?);
        let (address, index) = if count > 1 { split.label().rsplit_once(PIECE_MARK)? } else { (split.label(), "0") };
        let object = Object { address: address.into(), length, content: fields.next()?.into(), inode };
        Some(Piece { object, index: index.parse().ok()?, count })
    }

    pub fn require(split: &SplitId) -> Result<Piece> {
        Piece::of(split).ok_or_else(|| permanent(format!("`{split}` was being read in another format")))
    }

    /// The name of a piece of the same object.
    pub(super) fn id_of(&self, index: u64) -> SplitId {
        let Object { address, length, content, inode } = &self.object;
        let tag = format!("{length} {} {inode} {content}", self.count);
        let label = if self.count > 1 { format!("{address}{PIECE_MARK}{index}") } else { address.clone() };
        SplitId::tagged(&tag, &label)
    }

    /// What the names of all pieces of its object start with, if that has several.
    #[cfg_attr(not(any(feature = "parquet", feature = "s3")), expect(dead_code))]
    pub fn sequence_of(split: &SplitId) -> Option<&str> {
        let has_several = split.tag()?.split(' ').nth(1)? != "1";
        split.0.rsplit_once(PIECE_MARK).filter(|_| has_several).map(|(start, _)| start)
    }

    /// The pieces of an object go to the subtasks in turn, and its versions start at the same one.
    #[cfg_attr(not(any(feature = "avro", feature = "parquet")), expect(dead_code))]
    pub fn home_of(split: &SplitId) -> u64 {
        Piece::of(split).map_or(0, |piece| SplitId(piece.object.address).stable_hash().wrapping_add(piece.index))
    }

    /// Its share of the object's bytes.
    pub fn size(&self) -> u64 {
        self.object.length.div_ceil(self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_are_those_that_checkpoints_hold() {
        let object = Object { address: "s3://b/a#part=7".into(), length: 90, content: "e tag".into(), inode: 0 };
        let (whole, third) =
            (Piece { object: object.clone(), index: 0, count: 1 }, Piece { object, index: 2, count: 3 });
        let ids = [whole.id_of(0), third.id_of(2)];
        assert_eq!(
            ids.clone().map(|id| id.0),
            ["90 1 0 e tag\0s3://b/a#part=7", "90 3 0 e tag\0s3://b/a#part=7#part=2"]
        );
        assert_eq!(ids.each_ref().map(Piece::sequence_of), [None, Some("90 3 0 e tag\0s3://b/a#part=7")]);
        assert_eq!(ids.each_ref().map(Piece::of), [Some(whole), Some(third)]);
    }
}
