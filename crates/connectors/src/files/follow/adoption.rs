//! Finds a file that has been rotated to a name which the rule for rotated names does not know.

use super::Settings;
use super::cursor::Cursor;
use super::logs::{Folders, Log, LogFile};
use super::names::{Shape, is_numbered_form, name_of};
use crate::files::paths::list_present;
use crate::formats::Format;
use millstream_core::Result;

/// The file of `lost`, if it is beside `log` under a name that the source does not read by itself.
///
/// Other content may start alike, so it must also have the same inode, or the log's name with a number put in.
pub(super) fn find<F: Format>(
    lost: &Cursor,
    log: &Log,
    folders: &Folders,
    settings: &Settings<F>,
) -> Result<Option<LogFile>> {
    if !lost.has_read() {
        return Ok(None);
    }
    for name in folders.other_names(log, |_| true) {
        let Some(file) = LogFile::at(log.path.with_file_name(&name))? else { continue };
        let is_candidate = file.stamp.number == lost.stamp.number
            || (is_numbered_form(&name, log.name()) && file.stamp.modified >= lost.stamp.modified);
        if is_candidate && lost.fits(&file.path, F::IS_TEXT)? {
            let is_listed = |path| list_present(std::slice::from_ref(path)).is_ok_and(|all| all.contains(&file.path));
            return Ok((!settings.files.paths.iter().any(is_listed)).then_some(file));
        }
    }
    Ok(None)
}

/// Makes `found`, which is the file of `lost`, a member of `log`, and with it all files that are named like it. Returns
/// cursors at the ends of the older ones, which were rotated before the job began.
pub(super) fn adopt<F: Format>(
    found: &LogFile,
    lost: &Cursor,
    log: &mut Log,
    folders: &Folders,
) -> Result<Vec<Cursor>> {
    let (shape, mut passed) = (Shape::of(name_of(&found.path)), Vec::new());
    for name in folders.other_names(log, |name| Shape::of(name) == shape) {
        if let Some(file) = LogFile::at(log.path.with_file_name(name))?
            && file.path != found.path
            && file.stamp.modified < lost.stamp.modified
        {
            passed.push(Cursor::at_end(&file, F::IS_TEXT)?);
        }
    }
    log.adopt(name_of(&found.path));
    Ok(passed)
}
