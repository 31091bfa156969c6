//! Tries a call to a service again, with growing pauses, until its retry timeout runs out.

use millstream_core::Span;
use std::error::Error;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Why a call failed. The text holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The service is away or busy. The call may or may not have taken effect.
    Transient(String),
    /// Someone has to change something first.
    Permanent(String),
}

#[cfg(any(feature = "kafka", feature = "postgres"))]
impl Failure {
    /// Adds a line that says what to do, if there is one.
    pub fn with_help(mut self, help: Option<impl std::fmt::Display>) -> Failure {
        if let (Failure::Transient(cause) | Failure::Permanent(cause), Some(help)) = (&mut self, help) {
            *cause = format!("{cause}\nhelp: {help}");
        }
        self
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

/// An error, followed by those of its sources that add something.
#[cfg_attr(not(any(feature = "avro", feature = "postgres", feature = "protobuf", feature = "s3")), expect(dead_code))]
pub fn with_sources(error: &dyn Error) -> String {
    let sources = std::iter::successors(error.source(), |&error| error.source()).map(ToString::to_string);
    sources.fold(error.to_string(), |text, more| if text.contains(&more) { text } else { format!("{text}: {more}") })
}

pub fn duration(span: Span) -> Duration {
    Duration::from_millis(span.as_millis().try_into().unwrap_or(0))
}

/// Repeats `call` for `retry_timeout` after its first transient failure. `wait` is given each pause and its cause, and says
/// whether to go on.
pub fn retry<T>(
    retry_timeout: Span,
    mut wait: impl FnMut(Duration, &str) -> bool,
    mut call: impl FnMut() -> Outcome<T>,
) -> Outcome<T> {
    let (mut pause, mut failing_since) = (FIRST_PAUSE, None);
    loop {
        let cause = match call() {
            Err(Failure::Transient(cause)) => cause,
            settled => return settled,
        };
        let left = duration(retry_timeout).saturating_sub(failing_since.get_or_insert_with(Instant::now).elapsed());
        if left.is_zero() || !wait(pause.min(left), &cause) {
            return Err(Failure::Transient(format!("gave up after trying for {retry_timeout}: {cause}")));
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use millstream_core::time::hours;

    #[test]
    fn pauses_double_up_to_a_limit_and_a_lasting_failure_ends_them() {
        let (mut pauses, mut calls) = (Vec::new(), 0);
        let note = |pause: Duration, _: &str| {
            pauses.push(pause.as_millis());
            true
        };
        let outcome: Outcome = retry(hours(1), note, || {
            calls += 1;
            Err(if calls <= 8 { Failure::Transient("away".into()) } else { Failure::Permanent("denied".into()) })
        });
        assert_eq!(outcome, Err(Failure::Permanent("denied".into())));
        assert_eq!(pauses, [50, 100, 200, 400, 800, 1600, 2000, 2000]);
    }

    #[test]
    fn the_last_cause_is_reported_when_patience_runs_out() {
        let outcome: Outcome = retry(Span::ZERO, |_, _| true, || Err(Failure::Transient("away".into())));
        assert!(
            matches!(outcome, Err(Failure::Transient(text)) if text.starts_with("gave up") && text.ends_with("away"))
        );
    }
}
