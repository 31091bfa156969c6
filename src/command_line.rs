//! The options that [`Job::main`](crate::Job::main) runs with.

use crate::{Options, Result};

/// The exit code that clap gives a wrong command line.
pub(crate) const WRONG_USAGE: u8 = 2;

#[cfg(feature = "cli")]
pub(crate) fn options() -> Result<Options> {
    #[derive(clap::Parser)]
    struct Arguments {
        #[command(flatten)]
        options: Options,
    }
    Ok(<Arguments as clap::Parser>::parse().options)
}

/// To pass over `--checkpoint-dir` would be to run without the checkpoints that the user counts on.
#[cfg(not(feature = "cli"))]
pub(crate) fn options() -> Result<Options> {
    let variables = std::env::vars_os().map(|(name, _)| name);
    let variables = variables.filter(|name| name.as_encoded_bytes().starts_with(b"MILLSTREAM_"));
    match std::env::args_os().skip(1).chain(variables).next() {
        Some(given) => Err(format!("`{}` cannot be read without millstream's feature `cli`", given.display()).into()),
        None => Ok(Options::default()),
    }
}
