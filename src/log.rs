//! Logs go to the program's `tracing` subscriber. With none, those that matter go to standard error.

use millstream_runtime::metrics::Metrics;
use millstream_runtime::{Event, Observer};
use std::fmt::Display;
use std::io::{IsTerminal, Write};
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, dispatcher};

/// A log that is closed, or on a full disk, must not bring the job down as `eprintln!` would.
pub(crate) fn to_stderr(line: impl Display) {
    let print = || std::io::stderr().write_all(format!("{line}\n").as_bytes());
    let _ = if std::io::stderr().is_terminal() { millstream_connectors::status_line::above(print) } else { print() };
}

fn subscriber() -> Option<Dispatch> {
    Some(dispatcher::get_default(Dispatch::clone)).filter(|dispatch| !dispatch.is::<NoSubscriber>())
}

/// Wraps `work` so that it has this thread's subscriber on whichever thread it runs.
pub(crate) fn inheriting<R>(work: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let subscriber = subscriber();
    move || {
        let _scope = subscriber.as_ref().map(dispatcher::set_default);
        work()
    }
}

pub(crate) fn warning(text: impl Display) {
    match subscriber() {
        Some(_) => tracing::warn!(target: "millstream", "{text}"),
        None => to_stderr(format_args!("warning: {text}")),
    }
}

/// Gives each event to the metrics, the subscriber and the program's own observer.
pub(crate) fn observer(metrics: Metrics, own: Option<Observer>) -> Observer {
    let starter = subscriber();
    Observer::new(move |event| {
        metrics.record(event);
        match starter.clone().or_else(subscriber) {
            Some(subscriber) => dispatcher::with_default(&subscriber, || trace(event)),
            None if own.is_none() && !event.is_routine() => to_stderr(event),
            None => {}
        }
        own.iter().for_each(|own| own.tell(event.clone()));
    })
}

fn trace(event: &Event) {
    let line = event.to_string();
    match (event, line.strip_prefix("warning: ")) {
        (Event::CheckpointCompleted { id, bytes, duration }, _) => {
            tracing::debug!(target: "millstream", checkpoint = id.0, bytes, millis = duration.as_millis(), "{line}");
        }
        (Event::Diagnosed(diagnosis), Some(text)) => {
            tracing::warn!(target: "millstream", diagnosis = ?diagnosis.kind, "{text}");
        }
        (_, Some(text)) => tracing::warn!(target: "millstream", "{text}"),
        _ if event.is_routine() => tracing::debug!(target: "millstream", "{line}"),
        _ => tracing::info!(target: "millstream", "{line}"),
    }
}
