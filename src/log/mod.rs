//! Logs go to the program's `tracing` subscriber. With none, those that matter go to standard error.

#[cfg_attr(not(feature = "tracing"), path = "no_subscriber.rs")]
mod subscriber;

use millstream_engine::metrics::Metrics;
use millstream_engine::{Event, Observer};
use std::fmt::Display;
use std::io::{IsTerminal, Write};
use subscriber::Subscriber;

/// A log that is closed, or on a full disk, must not bring the job down as `eprintln!` would.
pub(crate) fn to_stderr(line: impl Display) {
    let print = || std::io::stderr().write_all(format!("{line}\n").as_bytes());
    let _ = if std::io::stderr().is_terminal() { millstream_connectors::status_line::above(print) } else { print() };
}

/// Wraps `work` so that it has this thread's subscriber on whichever thread it runs.
pub(crate) fn inheriting<R>(work: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let subscriber = Subscriber::current();
    move || match subscriber {
        Some(subscriber) => subscriber.around(work),
        None => work(),
    }
}

pub(crate) fn warning(text: impl Display) {
    let event = Event::Warning(text.to_string());
    match Subscriber::current() {
        Some(subscriber) => subscriber.tell(&event),
        None => to_stderr(event),
    }
}

/// Gives each event to the metrics, the subscriber and the program's own observer.
pub(crate) fn observer(metrics: Metrics, own: Option<Observer>) -> Observer {
    let starter = Subscriber::current();
    Observer::of_all_states(move |event| {
        metrics.record(event);
        match starter.clone().or_else(Subscriber::current) {
            Some(subscriber) => subscriber.tell(event),
            None if own.is_none() && !event.is_routine() => to_stderr(event),
            None => {}
        }
        for own in own.iter() {
            own.tell(event.clone());
        }
    })
}
