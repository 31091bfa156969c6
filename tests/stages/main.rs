//! Every stage and kind of state, through the test driver.

mod calendar;
mod connected;
mod fast_paths;
mod growth;
mod joins;
mod keyed;
mod late_panes;
mod leaks;
mod long_joins;
mod many_keys;
mod patterns;
mod process;
mod stateless;
mod statistics;
mod tables;
mod timestamps;
mod wide;
mod windows;

use millstream::JobError;

/// The message with which a job was refused or failed.
#[track_caller]
fn error_of<T>(result: Result<T, JobError>) -> String {
    result.err().expect("an error").to_string()
}
