//! How far each file of a log has been read, and which file that now is.

use super::growing;
use super::logs::LogFile;
use crate::files::cannot;
use crate::files::input::{Input, Mark};
use crate::files::stamp::Stamp;
use millstream_core::Result;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io;
use std::path::Path;

/// What had not been read of a file when it was last looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Left {
    Records,
    UnfinishedLine,
    Nothing,
}

/// How far one file has been read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cursor {
    /// The path that it last had.
    pub(super) path: String,
    pub(super) stamp: Stamp,
    /// None for a compressed file from before the job began, which is never read.
    pub(super) mark: Option<Mark>,
    /// It is true of the file as `stamp` describes it.
    pub(super) left: Left,
}

impl Cursor {
    pub(super) fn at_start(member: &LogFile) -> Cursor {
        let path = member.path.display().to_string();
        Cursor { path, stamp: member.stamp, mark: Some(Mark::default()), left: Left::Records }
    }

    pub(super) fn at_end(member: &LogFile, is_text: bool) -> Result<Cursor> {
        let mark = inspect(&member.path, is_text, |input, is_compressed| {
            let end = if input.is_plain() { member.stamp.length } else { u64::MAX };
            if is_compressed { Ok(None) } else { input.skip_to(end).map(|_| Some(input.mark())) }
        })?;
        Ok(Cursor { mark: mark.flatten(), left: Left::Nothing, ..Cursor::at_start(member) })
    }

    /// Whether it has passed any bytes. One that has not fits every file.
    pub(super) fn has_read(&self) -> bool {
        self.mark.is_none_or(|mark| mark.offset > 0 || mark.is_in_refused_line)
    }

    pub(super) fn lines(&self) -> u64 {
        self.mark.map_or(0, |mark| mark.lines)
    }

    /// What to say if its file is nowhere, and had records left.
    pub(super) fn gap(&self) -> String {
        format!("{} was deleted, cut or replaced after line {}, before its end had been read", self.path, self.lines())
    }

    /// Whether `path` starts with what has been read.
    pub(super) fn fits(&self, path: &Path, is_text: bool) -> Result<bool> {
        let Some(mark) = self.mark else { return Ok(false) };
        Ok(inspect(path, is_text, |input, _| input.resume(mark))? == Some(true))
    }
}

/// Gives none for a file that has gone or cannot be unpacked. If it is still there, its reader will say why.
fn inspect<T>(path: &Path, is_text: bool, look: impl FnOnce(&mut Input, bool) -> io::Result<T>) -> Result<Option<T>> {
    match growing::open(path, is_text).and_then(|(handle, bytes)| look(&mut Input::new(bytes), handle.is_compressed)) {
        Err(error) if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::NotFound => {
            Err(cannot("read", path)(error))
        }
        outcome => Ok(outcome.ok()),
    }
}

/// The index of each member's cursor, if it has one. No two have the same.
pub fn pair(members: &[LogFile], cursors: &[Cursor], is_text: bool) -> Result<Vec<Option<usize>>> {
    #[derive(Clone, Copy)]
    enum Evidence {
        SameFileAndContent,
        SameContent,
    }
    let mut pairs = vec![None; members.len()];
    // A cursor that has read little fits many files, so it chooses last.
    let mut order = Vec::from_iter(0..cursors.len());
    order.sort_by_key(|&index| std::cmp::Reverse(cursors[index].mark.map(|mark| mark.offset)));
    let mut by_stamp = HashMap::<_, Vec<_>>::new();
    members.iter().enumerate().rev().for_each(|(at, member)| by_stamp.entry(member.stamp).or_default().push(at));
    order.retain(|&index| {
        let unchanged = by_stamp.get_mut(&cursors[index].stamp).and_then(Vec::pop);
        unchanged.inspect(|&at| pairs[at] = Some(index)).is_none()
    });
    for evidence in [Evidence::SameFileAndContent, Evidence::SameContent] {
        'cursors: for index in std::mem::take(&mut order) {
            let cursor = &cursors[index];
            for (at, member) in members.iter().enumerate() {
                if pairs[at].is_some() {
                    continue;
                }
                let is_same_file = member.stamp.number == cursor.stamp.number;
                let is_match = match evidence {
                    Evidence::SameFileAndContent => is_same_file && cursor.fits(&member.path, is_text)?,
                    Evidence::SameContent if cursor.mark.is_none() => {
                        (member.stamp.length, member.stamp.modified) == (cursor.stamp.length, cursor.stamp.modified)
                    }
                    Evidence::SameContent => !is_same_file && cursor.fits(&member.path, is_text)?,
                };
                if is_match {
                    pairs[at] = Some(index);
                    continue 'cursors;
                }
            }
            order.push(index);
        }
    }
    Ok(pairs)
}
