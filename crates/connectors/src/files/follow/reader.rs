//! Reads the files of one log, oldest first, and waits for more.

use super::cursor::{self, Cursor, Left};
use super::growing::{self, Handle, REWRITTEN};
use super::logs::{Folders, Log, LogFile};
use super::names::is_numbered_form;
use super::renames::Renames;
use super::{Settings, adoption};
use crate::files::paths::list_present;
use crate::files::reader::is_within_line;
use crate::files::records::{Fault, Next, Records};
use crate::files::stamp::Stamp;
use crate::formats::Format;
use crate::permanent;
use millstream_core::{Result, Timestamp};
use millstream_io::source::{Read, SplitReader};
use millstream_runtime::StageContext;
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// So many quiet files stay open, which lets them be read to their ends even if they are deleted.
const MOST_KEPT_OPEN: usize = 128;
/// A file that has left its log is read on for so many looks, unless its writer starts another.
const LOOKS_AFTER_LEAVING: u32 = 20;

/// Each open file holds a clone.
#[derive(Default)]
struct OpenFiles;

struct Open<F> {
    /// Its mark and what is left are brought up to date by `Open::cursor`.
    cursor: Cursor,
    records: Records<F>,
    handle: Arc<Handle>,
    /// The last read gave no record.
    is_dry: bool,
    looks_since_leaving: u32,
    counted: Arc<OpenFiles>,
}

impl<F> Open<F> {
    fn cursor(&self) -> Cursor {
        let input = &self.records.input;
        let now = self.handle.file.metadata().map_or(self.cursor.stamp, |file| Stamp::of(&file));
        // A file that has been cut no longer shows what it had, and one that has been written anew is another.
        let stamp =
            if now.length < self.cursor.stamp.length || self.handle.is_rewritten() { self.cursor.stamp } else { now };
        let left = match input.unread().trim_ascii() {
            _ if self.handle.offset.load(Relaxed) < stamp.length => Left::Records,
            [] if self.is_dry || input.is_plain() => Left::Nothing,
            _ if self.is_dry => Left::UnfinishedLine,
            _ => Left::Records,
        };
        Cursor { path: self.cursor.path.clone(), stamp, mark: Some(input.mark()), left }
    }
}

pub struct LogReader<F> {
    log: Log,
    is_named: bool,
    settings: Arc<Settings<F>>,
    context: StageContext,
    folders: Arc<Folders>,
    /// Those of the files that are not open.
    cursors: Vec<Cursor>,
    open: Option<Open<F>>,
    /// A compressed file that was found cut short, and is left alone until it changes.
    unfinished: Option<Stamp>,
    /// It has found nothing, and does not look again before this time.
    quiet_until: Option<Timestamp>,
    /// The files as they were when the last look found nothing in them. While they stay so, none is touched.
    quiet: Option<Vec<LogFile>>,
    is_absent: bool,
}

impl<F: Format> LogReader<F> {
    pub(super) fn open(
        log: Log,
        is_named: bool,
        settings: Arc<Settings<F>>,
        cursors: Option<Vec<Cursor>>,
        context: &StageContext,
    ) -> Result<Self> {
        let folders = context.shared::<Folders>();
        let cursors = match cursors {
            Some(cursors) => cursors,
            None if is_named => start_of_named::<F>(&log, context)?
                .ok_or_else(|| permanent(format!("{} does not exist", log.path.display())))?,
            None => Vec::new(),
        };
        if is_named && context.attempt().restored_from.is_some() && !cursors.iter().any(Cursor::has_read) {
            warn_of_numbered_forms(&log, &folders, context)?;
        }
        let (context, open, unfinished, quiet_until) = (context.clone(), None, None, None);
        Ok(LogReader {
            log,
            is_named,
            settings,
            context,
            folders,
            cursors,
            open,
            unfinished,
            quiet_until,
            quiet: None,
            is_absent: false,
        })
    }

    fn close(&mut self) {
        self.cursors.extend(self.open.take().map(|open| open.cursor()));
    }

    /// Turns to the oldest file that has something to read, and returns whether there may be one.
    fn look(&mut self, is_fresh: bool) -> Result<bool> {
        let members = self.folders.members(&self.log, is_fresh)?;
        self.is_absent = members.is_empty() && self.open.is_none();
        let is_open =
            |member: &LogFile| self.open.as_ref().is_some_and(|open| open.cursor.stamp.number == member.stamp.number);
        let stamps = HashSet::<_>::from_iter(members.iter().map(|member| member.stamp));
        let mut cursors = HashMap::<_, Vec<_>>::new();
        for cursor in &self.cursors {
            cursors.entry(cursor.stamp).or_default().push(cursor);
        }
        let is_settled = |member: &LogFile| {
            let is_read = |cursors: &Vec<&Cursor>| cursors.iter().any(|cursor| !has_work(cursor, member, &members));
            member.stamp.length == 0
                || Some(member.stamp) == self.unfinished
                || cursors.get(&member.stamp).is_some_and(is_read)
        };
        let open_member = members.iter().find(|member| is_open(member));
        let are_all_present = self.cursors.iter().all(|cursor| stamps.contains(&cursor.stamp));
        let are_others_settled = members.iter().all(|member| is_open(member) || is_settled(member));
        match (&mut self.open, open_member) {
            (Some(_), None) if !is_fresh => return self.look(true),
            (Some(open), None) => {
                open.looks_since_leaving += 1;
                let is_over = !are_others_settled || open.looks_since_leaving > LOOKS_AFTER_LEAVING;
                open.handle.is_sealed.store(is_over, Relaxed);
                return Ok(is_over);
            }
            (open, _) if are_all_present && are_others_settled => {
                let is_read = |open: &Open<F>| {
                    let Cursor { stamp, left, .. } = open.cursor;
                    left != Left::Records && !stamp.is_recent() && stamps.contains(&stamp)
                };
                self.quiet = (!members.is_empty() && open.as_ref().is_none_or(is_read)).then_some(members);
                return Ok(false);
            }
            _ => self.close(),
        }
        self.cursors.retain(|cursor| cursor.has_read() || stamps.contains(&cursor.stamp));
        let pairs = cursor::pair(&members, &self.cursors, F::IS_TEXT)?;
        let found = HashSet::<_>::from_iter(pairs.iter().flatten().copied());
        let lost = Vec::from_iter((0..self.cursors.len()).filter(|index| !found.contains(index)));
        if !lost.is_empty() && !is_fresh {
            return self.look(true);
        }
        // Most files that leave a folder's logs have been deleted, and each search goes through the folder.
        if (self.is_named || !members.is_empty()) && self.adopt_any(&lost)? {
            return self.look(true);
        }
        let next = self.choose(&members, &pairs)?;
        // What was concluded in the middle of a rotation is not acted on.
        let is_same = |(a, b): (&LogFile, &LogFile)| {
            a.path == b.path && a.stamp.number == b.stamp.number && a.stamp.length <= b.stamp.length
        };
        let again = self.folders.members(&self.log, is_fresh)?;
        if again.len() != members.len() || !members.iter().zip(&again).all(is_same) {
            return Ok(false);
        }
        for &index in lost.iter() {
            self.give_up(&self.cursors[index])?;
        }
        let paired = |(member, pair): (&LogFile, Option<usize>)| {
            let cursor = self.cursors[pair?].clone();
            let stamp = if cursor.mark.is_none() { member.stamp } else { cursor.stamp };
            Some(Cursor { path: member.path.display().to_string(), stamp, ..cursor })
        };
        let mut cursors = Vec::from_iter(members.iter().zip(pairs).map(paired));
        if let Some(at) = next {
            let cursor = cursors[at].clone().unwrap_or_else(|| Cursor::at_start(&members[at]));
            self.open = self.start(&members[at], cursor, is_sealed(&members[at], &members))?;
            cursors[at].take_if(|_| self.open.is_some());
        }
        self.cursors = cursors.into_iter().flatten().collect();
        Ok(self.open.is_some())
    }

    /// Returns whether the file of a `lost` cursor has been found under a name that is new to the log.
    fn adopt_any(&mut self, lost: &[usize]) -> Result<bool> {
        for cursor in lost.iter().map(|&index| &self.cursors[index]) {
            if let Some(found) = adoption::find(cursor, &self.log, &self.folders, &self.settings)? {
                let passed = adoption::adopt::<F>(&found, cursor, &mut self.log, &self.folders)?;
                self.cursors.extend(passed);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The index of the oldest member that has something to read.
    fn choose(&self, members: &[LogFile], pairs: &[Option<usize>]) -> Result<Option<usize>> {
        for (at, (member, pair)) in members.iter().zip(pairs).enumerate() {
            let has_work = match pair {
                _ if Some(member.stamp) == self.unfinished => false,
                Some(index) => has_work(&self.cursors[*index], member, members),
                // One byte does not show how a file is encoded.
                None if member.stamp.length < 2 - u64::from(is_sealed(member, members)) => false,
                None if member.path == self.log.path => true,
                // A copy is made before its original is cut, and waits for that.
                None => !Cursor::at_end(member, F::IS_TEXT)?.fits(&self.log.path, F::IS_TEXT)?,
            };
            if has_work {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Opens a file at its cursor, unless it has changed meanwhile.
    fn start(&mut self, member: &LogFile, cursor: Cursor, is_sealed: bool) -> Result<Option<Open<F>>> {
        let start = || -> Result<_, Box<Fault>> {
            let (handle, bytes) = growing::open(&member.path, F::IS_TEXT)?;
            let stamp = Stamp::of(&handle.file.metadata()?);
            if !self.is_named {
                self.context.shared::<Renames>().note_opened(stamp.number, &member.path);
            }
            handle.is_sealed.fetch_or(is_sealed, Relaxed);
            let mut records = Records::new(&self.settings.files.read_options, bytes);
            let is_same = stamp.number == member.stamp.number && records.resume(cursor.mark.unwrap_or_default())?;
            if let Some(mark) = cursor.mark.filter(|mark| is_same && mark.offset > 0 && !mark.is_in_refused_line)
                && records.input.is_plain()
                && stamp.length > mark.offset
                && is_within_line(&handle.file, mark.offset)?
            {
                self.context.warn(format_args!(
                    "{} has grown within a line that was taken for finished, since the file seemed to be rotated out \
                     of {}; if it is a log by itself, say so with `rotated_from`",
                    member.path.display(),
                    self.log.name()
                ));
            }
            let (cursor, counted) = (Cursor { stamp, ..cursor }, self.context.shared());
            Ok(is_same.then_some(Open { cursor, records, handle, is_dry: false, looks_since_leaving: 0, counted }))
        };
        start().or_else(|fault| self.tolerate(*fault, member.path.display(), member.stamp).map(|()| None))
    }

    /// Passes over the faults that come of reading a file while it is changed.
    fn tolerate(&mut self, fault: Fault, path: impl std::fmt::Display, stamp: Stamp) -> Result {
        match &fault {
            Fault::Io { error, .. } if [REWRITTEN, io::ErrorKind::NotFound].contains(&error.kind()) => {}
            Fault::Io { error, .. } if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.context.warn(format_args!("{path}: {error}; waiting for the rest"));
                self.unfinished = Some(stamp);
            }
            _ => return Err(fault.in_file(path, 0)),
        }
        Ok(())
    }

    /// Forgets a file that is no longer in the log, unless that loses or repeats records.
    fn give_up(&self, cursor: &Cursor) -> Result {
        let (path, lines) = (&cursor.path, cursor.lines());
        let problem = match (self.new_name_of(cursor)?, cursor.left) {
            (Some(name), _) => {
                let name = name.display();
                format!(
                    "{path} was renamed to {name}, which `rotated_from` does not put into the same log, so its first \
                     {lines} lines are read again"
                )
            }
            (None, Left::Records) => cursor.gap(),
            (None, Left::UnfinishedLine) => {
                self.context.warn(format_args!("{path} was deleted or cut before line {} was finished", lines + 1));
                return Ok(());
            }
            (None, Left::Nothing) => return Ok(()),
        };
        if !self.settings.allows_gaps {
            return Err(permanent(format!("{problem}; put it back, or go on with `allow_gaps`")));
        }
        self.context.warn(problem);
        Ok(())
    }

    /// The name under which a file has become another log of the same source.
    fn new_name_of(&self, cursor: &Cursor) -> Result<Option<PathBuf>> {
        if self.is_named {
            return Ok(None);
        }
        let list = || list_present(&self.settings.files.paths).unwrap_or_default();
        for path in self.context.shared::<Renames>().paths_of(cursor.stamp.number, list) {
            if cursor.fits(&path, F::IS_TEXT)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    fn rest(&mut self) -> Read<F::Record> {
        // All logs are looked at in the same moments, so that the worker wakes once for them.
        let (now, interval) = (self.context.now(), self.settings.interval.as_millis().max(1));
        let until = *self.quiet_until.get_or_insert((now - now.rem_euclid(interval)).saturating_add(interval));
        if self.open.as_ref().is_some_and(|open| Arc::strong_count(&open.counted) > MOST_KEPT_OPEN) {
            self.close();
        }
        self.context.wake_after(until - 1);
        Read::Pending
    }
}

/// Whoever names a file does not ask for what was rotated out of it before. Gives none if the file does not exist.
pub(super) fn start_of_named<F: Format>(log: &Log, context: &StageContext) -> Result<Option<Vec<Cursor>>> {
    let members = context.shared::<Folders>().members(log, false)?;
    let Some((_, rotated)) = members.split_last().filter(|(live, _)| live.path == log.path) else { return Ok(None) };
    // Until this start is saved, a restart would leave out whatever is rotated meanwhile too.
    context.checkpoint_before_reading();
    let attempt = context.attempt();
    if let Some(newest) = rotated.last().filter(|_| attempt.generation > 1 && attempt.restored_from.is_none()) {
        let newest = newest.path.display();
        context
            .warn(format_args!("the last run read nothing and took no checkpoint, so this one starts after {newest}"));
    }
    rotated.iter().map(|member| Cursor::at_end(member, F::IS_TEXT)).collect::<Result<_>>().map(Some)
}

/// A log of which nothing had been read leaves no trace of where it was rotated to.
fn warn_of_numbered_forms(log: &Log, folders: &Folders, context: &StageContext) -> Result {
    folders.members(log, false)?;
    let is_doubtful = |name: &str| log.rotation.is_usual() && is_numbered_form(name, log.name());
    if let Some(name) = folders.other_names(log, is_doubtful).last() {
        let log = log.path.display();
        context.warn(format_args!("{name} is not read; if it was rotated out of {log}, say so with `rotated_from`"));
    }
    Ok(())
}

/// Whether the writer has moved on from `member` to a later file.
fn is_sealed(member: &LogFile, members: &[LogFile]) -> bool {
    let mut later = members.iter().skip_while(|other| other.path != member.path).skip(1);
    later.any(|other| other.stamp.length > 0 && other.stamp.modified >= member.stamp.modified)
}

fn has_work(cursor: &Cursor, member: &LogFile, members: &[LogFile]) -> bool {
    match cursor.left {
        _ if cursor.mark.is_none() => false,
        _ if cursor.stamp != member.stamp => true,
        Left::Records => true,
        Left::UnfinishedLine => is_sealed(member, members),
        Left::Nothing => false,
    }
}

impl<F: Format> SplitReader for LogReader<F> {
    type Record = F::Record;
    type Position = Vec<Cursor>;

    fn read(&mut self) -> Result<Read<F::Record>> {
        if self.quiet_until.is_some_and(|until| self.context.now() < until) {
            return Ok(self.rest());
        }
        if let Some(poll) = self.quiet_until.take()
            && let Some(quiet) = self.quiet.take()
            && self.folders.members_at(&self.log, poll)? == quiet
        {
            self.quiet = Some(quiet);
            return Ok(self.rest());
        }
        // A look may find a file that turns out to have nothing, so their number is bounded.
        for _ in 0..16 {
            if let Some(open) = &mut self.open {
                let next = open.records.next();
                open.records.give_warnings(&open.cursor.path, 0, &self.context);
                open.is_dry = matches!(next, Ok(Next::Pending | Next::End))
                    || (open.is_dry && next.as_ref().is_err_and(|f| f.is_io()));
                match next {
                    Ok(Next::Record(record)) => return Ok(Read::Record(record)),
                    Ok(Next::Busy) => break,
                    Ok(Next::Pending) => open.cursor = open.cursor(),
                    Ok(Next::End) => self.close(),
                    Err(fault) => {
                        let Cursor { path, stamp, .. } = open.cursor.clone();
                        self.tolerate(*fault, path, stamp)?;
                        self.close();
                    }
                }
            }
            if !self.look(false)? {
                return Ok(self.rest());
            }
        }
        self.context.waker().wake_by_ref();
        Ok(Read::Pending)
    }

    fn position(&self) -> Vec<Cursor> {
        self.cursors.iter().cloned().chain(self.open.as_ref().map(Open::cursor)).collect()
    }

    fn is_behind(&self) -> bool {
        self.quiet_until.is_none()
    }

    fn quiet_until(&self) -> Option<Timestamp> {
        self.quiet_until
    }

    fn is_absent(&self) -> bool {
        self.is_absent && self.cursors.is_empty()
    }

    fn reopens_cheaply(&self) -> bool {
        self.open.as_ref().is_none_or(|open| open.records.input.is_plain())
    }
}
