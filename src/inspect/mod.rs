//! What `--inspect` prints. It needs none of the job's types, so any program can show any checkpoint.

mod dump;
mod overview;

use crate::CheckpointOptions;
use crate::options::checkpoints::open;
use millstream_core::Result;
use millstream_core::codec::raw::Item;
use std::io::{self, BufWriter, Write};

/// Returns whether the flags asked for it.
pub(crate) fn run_if_asked(options: &CheckpointOptions) -> Result<bool> {
    let (stage, key) = (options.inspect_stage.as_deref(), options.inspect_key.as_deref());
    let path = match &options.inspect {
        _ if key.is_some() && stage.is_none() => return Err("--inspect-key needs --inspect-stage".into()),
        None if stage.is_some() => return Err("--inspect-stage needs --inspect".into()),
        None => return Ok(false),
        Some(path) => path,
    };
    let (stored, mut out) = (open(path)?, BufWriter::new(io::stdout().lock()));
    let printed = match stage {
        Some(uid) => dump::write(&stored.stage(uid)?, key, &mut out),
        None => overview::write(&stored, &mut out),
    };
    match printed.and(out.flush().map_err(Into::into)) {
        // The reader has seen enough, as `head` does.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(true)
        }
        printed => printed.map(|()| true),
    }
}

/// A value as JSON, cut short if it is long.
pub(crate) fn excerpt(item: Item<'_>) -> Result<String> {
    const MOST_CHARACTERS: usize = 120;
    let text = serde_json::to_string(&item)?;
    Ok(if text.chars().count() > MOST_CHARACTERS { format!("{text:.MOST_CHARACTERS$}...") } else { text })
}
