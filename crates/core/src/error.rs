//! Errors of user code, and the failure of a job.

use crate::BadRecord;
use crate::stage::StageLabel;
use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// Any error of a user function or a connector.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of a user function or a connector: `?` works on any error.
pub type Result<T = (), E = BoxError> = std::result::Result<T, E>;

/// Marks an error that a restart cannot fix, such as a missing file.
#[derive(Debug)]
pub struct Permanent(pub BoxError);

impl fmt::Display for Permanent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Permanent {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

/// The cause in a [`Permanent`] error of a source whose input can be read only once, and has been. If that ends a
/// restart, the job reports the failure that led to the restart.
#[derive(Debug)]
pub struct CannotReplay(pub &'static str);

impl fmt::Display for CannotReplay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for CannotReplay {}

/// Why a job did not run to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job or its options are wrong, and nothing ran.
    Refused,
    /// A stage, a connector or the checkpoint storage returned an error.
    Failed,
    /// User code panicked.
    Panicked,
    /// The job was cancelled.
    Cancelled,
}

/// The first thing that went wrong in a job, followed by whatever else failed while it was stopping.
#[derive(Clone)]
pub struct JobError {
    kind: ErrorKind,
    stage: Option<StageLabel>,
    cause: Arc<BoxError>,
    later: Vec<JobError>,
}

impl JobError {
    /// An error that belongs to no stage.
    pub fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> JobError {
        JobError { kind, stage: None, cause: Arc::new(cause.into()), later: Vec::new() }
    }

    #[doc(hidden)]
    pub fn from_panic(payload: &(dyn Any + Send)) -> JobError {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        JobError::new(ErrorKind::Panicked, text.unwrap_or("a panic with no message"))
    }

    #[doc(hidden)]
    pub fn in_stage(self, stage: Option<StageLabel>) -> JobError {
        JobError { stage, ..self }
    }

    #[doc(hidden)]
    pub fn add_later(&mut self, error: JobError) {
        const MOST_KEPT: usize = 8;
        let text = error.headline();
        let known = self.headline() == text || self.later.iter().any(|later| later.headline() == text);
        if !known && error.kind != ErrorKind::Cancelled && self.later.len() < MOST_KEPT {
            self.later.push(error);
        }
    }

    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The stage at fault, with its file and line.
    pub fn stage(&self) -> Option<&StageLabel> {
        self.stage.as_ref()
    }

    /// The error as the stage returned it.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        match self.cause.downcast_ref::<Permanent>() {
            Some(permanent) => &*permanent.0,
            None => &**self.cause,
        }
    }

    /// Errors that came after this one, such as those of clean-up.
    pub fn later(&self) -> &[JobError] {
        &self.later
    }

    /// Whether another attempt could succeed.
    pub fn is_transient(&self) -> bool {
        let is_permanent = self.cause.is::<Permanent>() || self.cause.is::<BadRecord>();
        matches!(self.kind, ErrorKind::Failed | ErrorKind::Panicked) && !is_permanent
    }

    fn headline(&self) -> String {
        let mut text = match (&self.stage, self.kind) {
            (None, _) => self.cause.to_string(),
            (Some(stage), ErrorKind::Refused) => format!("{stage}: {}", self.cause),
            (Some(stage), ErrorKind::Panicked) => format!("{stage} panicked: {}", self.cause),
            (Some(stage), _) => format!("{stage} failed: {}", self.cause),
        };
        for source in std::iter::successors(self.cause.source(), |error| error.source()) {
            let source = source.to_string();
            if !text.contains(&source) {
                text = format!("{text}: {source}");
            }
        }
        text
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.later.iter().try_for_each(|error| write!(f, "\n  also: {error}"))
    }
}

// `main` prints a returned error with `Debug`, so that form is the readable one too.
impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for JobError {}
