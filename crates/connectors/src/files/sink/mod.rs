//! Writes records to part files that appear whole, once, and never in place of another file.

#[cfg(feature = "s3")]
mod bucket_store;
mod commit_log;
mod commit_queue;
mod markers;
mod output;
mod partition;
mod recovery;
#[cfg(feature = "s3")]
mod segments;
mod staging;
mod store;
mod writer;

pub use partition::{ByFunction, Unpartitioned};

use crate::formats::{Encoder, ToCsv, ToJson};
use crate::permanent;
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_core::{Result, Span};
use millstream_io::sink::Sink;
use millstream_runtime::StageContext;
use output::Output;
use partition::Partitioner;
use std::fmt::Display;
use std::path::Path;
use writer::{PartWriter, PreparedParts};

/// A folder of files named `part-*`. A part is hidden until it has been ended and committed.
///
/// A part ends at 128 MiB. In a job with checkpoints it also ends at each checkpoint, and appears when that is
/// complete. In a job without, it also ends after a minute, and appears at once.
#[derive(Clone, Debug)]
pub struct PartFiles<E = ToJson, P = Unpartitioned> {
    output: Output,
    pub(super) encoder: E,
    partitioner: P,
    roll_at_bytes: u64,
    roll_after: Option<Span>,
}

impl<E> PartFiles<E> {
    /// Writes to `folder` in a format of your choice.
    pub fn new(folder: impl AsRef<Path>, encoder: E) -> Self {
        let output = Output::new(folder.as_ref());
        PartFiles { output, encoder, partitioner: Unpartitioned, roll_at_bytes: 128 << 20, roll_after: None }
    }

    /// Puts each record in the folder that `folder_of` names within the output, such as `day=2025-03-01/city=Oslo`. A
    /// character that could lead out of the output folder, or hide a folder, is percent-encoded.
    pub fn partition_by<T, Name: Display, F: Fn(&T) -> Name>(self, folder_of: F) -> PartFiles<E, ByFunction<F>> {
        let PartFiles { output, encoder, roll_at_bytes, roll_after, .. } = self;
        PartFiles { output, encoder, partitioner: ByFunction(folder_of), roll_at_bytes, roll_after }
    }
}

impl<E, P> PartFiles<E, P> {
    /// Ends a part once it has this many bytes.
    pub fn roll_at_bytes(self, roll_at_bytes: u64) -> Self {
        PartFiles { roll_at_bytes, ..self }
    }

    /// Ends a part this long after its first record, by the clock. It stays open across checkpoints until then.
    pub fn roll_after(self, age: Span) -> Self {
        PartFiles { roll_after: Some(age), ..self }
    }

    s3_setting!(output.buckets);
}

impl<P> PartFiles<ToCsv, P> {
    /// See [`ToCsv::delimiter`].
    pub fn delimiter(self, delimiter: u8) -> Self {
        PartFiles { encoder: self.encoder.delimiter(delimiter), ..self }
    }

    /// See [`ToCsv::allow_formulas`].
    pub fn allow_formulas(self) -> Self {
        PartFiles { encoder: self.encoder.allow_formulas(), ..self }
    }

    /// See [`ToCsv::no_quoting`].
    pub fn no_quoting(self) -> Self {
        PartFiles { encoder: self.encoder.no_quoting(), ..self }
    }

    /// See [`ToCsv::backslash_escapes`].
    pub fn backslash_escapes(self) -> Self {
        PartFiles { encoder: self.encoder.backslash_escapes(), ..self }
    }

    /// See [`ToCsv::missing`].
    pub fn missing(self, word: impl Into<String>) -> Self {
        PartFiles { encoder: self.encoder.missing(word), ..self }
    }

    /// See [`ToCsv::columns`].
    pub fn columns(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        PartFiles { encoder: self.encoder.columns(names), ..self }
    }
}

#[diagnostic::do_not_recommend]
impl<T, E: Encoder<T>, P: Partitioner<T>> Sink<T> for PartFiles<E, P> {
    type Writer = PartWriter<E, P>;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new(format!("{} in {}", E::NAME, self.output), Guarantee::ExactlyOnce)
    }

    fn recover(&self, context: &StageContext, prepared: Vec<PreparedParts>) -> Result {
        recovery::recover(&self.output, context, &prepared)
    }

    fn check_recovery(&self, context: &StageContext, prepared: &[PreparedParts]) -> Result {
        self.encoder.clone().open()?;
        recovery::check(&self.output, context, prepared)
    }

    fn open(&self, context: &StageContext) -> Result<Self::Writer> {
        self.roll_after.map_or(Ok(()), |age| age.require_positive("`roll_after`")).map_err(permanent)?;
        let mut options = self.clone();
        options.encoder.open()?;
        PartWriter::open(options, E::EXTENSION, E::IS_STAGED, context)
    }
}
