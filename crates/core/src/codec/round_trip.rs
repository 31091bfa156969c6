//! Checks that values read back as they were written, when they are written and not after a crash.
//!
//! A check decodes a value and encodes it again, which costs about three times as much as writing it. So only a sample
//! is checked, unless the checkpoint is a savepoint: the first values, a small share of the rest, and each value of a
//! new [`Form`].

use super::difference::require_same;
use super::error::Error;
use super::reader::{Reader, ShortStruct};
use super::writer::{Form, Writer};
use crate::{Data, Permanent, Result};
use minicbor::{Decoder, Encoder};
use std::collections::HashSet;

/// One byte in this many is checked.
const SHARE: i64 = 256;
/// So many bytes more are checked at the start, and for each checkpoint.
const FIRST_BYTES: i64 = 32 << 10;
const MOST_FORMS: usize = 4096;

/// Why values are written and read back.
#[derive(Clone, Copy, Debug, Default)]
pub enum Trip {
    /// They are state.
    #[default]
    Checkpoint,
    /// They are state that does not fit in memory.
    Eviction,
    /// They are entries of map or list state.
    Collection,
    /// They are records that batch mode sorts.
    Spill,
    /// They are records for another process.
    Network,
}

impl Trip {
    fn subject(self) -> &'static str {
        match self {
            Trip::Checkpoint => "what it keeps in a checkpoint",
            Trip::Eviction => "the state that it moves to disk",
            Trip::Collection => "an entry of its map or list state",
            Trip::Spill => "a record that it sorts",
            Trip::Network => "a record that it gets from another process",
        }
    }
}

/// Samples the values that one subtask writes for one purpose.
#[derive(Default)]
pub struct RoundTrip {
    trip: Trip,
    /// Falls with each byte that is written, and rises by [`SHARE`] with each that is checked.
    debt: i64,
    checks_all: bool,
    last_form: Form,
    forms: foldhash::HashSet<Form>,
    /// The structs whose missing fields have been looked into, by the address of their names.
    probed: HashSet<usize>,
}

/// The stage whose values are checked.
pub trait Checked {
    /// Whether a value that reads back changed only gets a warning.
    fn allows_lossy_serde(&self) -> bool;

    /// Warns, unless the stage has done so for this field, or for a whole value if there is none.
    fn warn_once(&self, field: Option<&'static str>, text: String);
}

/// What came of decoding a value and encoding it again.
#[derive(Default)]
struct Reread {
    bytes: Vec<u8>,
    skipped: HashSet<&'static str>,
    short_structs: Vec<ShortStruct>,
}

type Rereader = fn(&[u8]) -> Result<Reread, Error>;

fn reread<T: Data>(bytes: &[u8]) -> Result<Reread, Error> {
    let (mut reader, mut reread) = (Reader::new(bytes), Reread::default());
    reader.short_structs = Some(Vec::new());
    let value = T::deserialize(&mut reader)?;
    reread.short_structs = reader.short_structs.take().unwrap_or_default();
    reader.finish()?;
    let mut writer = Writer::new(&mut reread.bytes);
    writer.skipped = Some(&mut reread.skipped);
    value.serialize(&mut writer).map(|()| reread)
}

impl RoundTrip {
    /// A sampler that checks the first values.
    pub fn new(trip: Trip) -> RoundTrip {
        RoundTrip { trip, debt: -FIRST_BYTES * SHARE, ..RoundTrip::default() }
    }

    /// Checks the next values too, or with `checks_all` every value until the next call.
    pub fn begin_checkpoint(&mut self, checks_all: bool) {
        (self.debt, self.checks_all) = ((self.debt - FIRST_BYTES * SHARE).max(-FIRST_BYTES * SHARE), checks_all);
    }

    /// Counts bytes that were written, and returns whether a value is to be checked.
    #[inline]
    pub fn is_due_after(&mut self, bytes: usize) -> bool {
        self.debt -= bytes as i64;
        self.debt < 0
    }

    /// Checks the value in `bytes`, which is read as a `T`, if it is in the sample.
    #[inline]
    pub fn sample<T: Data>(&mut self, bytes: &[u8], form: Form, stage: &dyn Checked) -> Result {
        let is_new_form = std::mem::replace(&mut self.last_form, form) != form
            && self.forms.len() < MOST_FORMS
            && self.forms.insert(form);
        if self.is_due_after(bytes.len()) || is_new_form || self.checks_all {
            return self.check::<T>(bytes, stage);
        }
        Ok(())
    }

    /// Checks the value in `bytes`, which is read as a `T`.
    pub fn check<T: Data>(&mut self, bytes: &[u8], stage: &dyn Checked) -> Result {
        self.check_with(reread::<T>, bytes, stage)
    }

    #[inline(never)]
    fn check_with(&mut self, rereader: Rereader, bytes: &[u8], stage: &dyn Checked) -> Result {
        if !self.checks_all {
            self.debt += bytes.len() as i64 * SHARE;
        }
        let subject = self.trip.subject();
        let explain = |error| {
            format!("{subject} does not read back, as `Deserialize` does not read what `Serialize` writes: {error}")
        };
        let help = "help: serde attributes that suit an input file, such as `deserialize_with`, or `skip_serializing_if` \
                    without `default`, belong on a type of its own; `map` that to the type that the job keeps";
        let reread = rereader(bytes).map_err(|error| Permanent(format!("{}\n{help}", explain(error)).into()))?;
        match require_same(bytes, &reread.bytes).map_err(explain) {
            Err(change) if stage.allows_lossy_serde() => stage.warn_once(None, change),
            Err(change) => {
                let cause = format!("{change}\n{help}, or accept the change with --allow-lossy-serde");
                return Err(Permanent(cause.into()).into());
            }
            Ok(()) => {}
        }
        for short in &reread.short_structs {
            // Where a field was skipped, one of its aliases could not be told from another field.
            let is_plain = !short.fields.iter().any(|field| reread.skipped.contains(field));
            if is_plain && self.probed.insert(short.fields.as_ptr().addr()) {
                for field in unwritten_fields(short, bytes, rereader)? {
                    let text =
                        format!("{subject} loses its field `{field}`, which is deserialized but never serialized");
                    stage.warn_once(Some(field), text);
                }
            }
        }
        Ok(())
    }
}

/// The fields that the struct's type reads and does not write, as with `skip_serializing`. Serde lists aliases among the
/// fields, so each name is tried as one more entry: an alias is refused as a duplicate before its value is read.
fn unwritten_fields(short: &ShortStruct, bytes: &[u8], rereader: Rereader) -> Result<Vec<&'static str>, Error> {
    const NO_VALUE: u8 = 0xff;
    let mut cbor = Decoder::new(bytes);
    cbor.set_position(short.position);
    cbor.map()?;
    let start = cbor.position();
    (0..2 * short.entries).try_for_each(|_| cbor.skip())?;
    let (entries, rest) = bytes[start..].split_at(cbor.position() - start);
    let mut unwritten = Vec::new();
    for &field in short.fields {
        let mut probe = Encoder::new(bytes[..short.position].to_vec());
        probe.map(short.entries + 1)?.writer_mut().extend(entries);
        probe.str(field)?.writer_mut().extend([NO_VALUE].iter().chain(rest));
        if rereader(probe.writer()).is_err_and(|error| !error.is_duplicate_field()) {
            unwritten.push(field);
        }
    }
    Ok(unwritten)
}
