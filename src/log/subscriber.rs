//! The program's `tracing` subscriber.

use millstream_engine::Event;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, dispatcher};

#[derive(Clone)]
pub(super) struct Subscriber(Dispatch);

impl Subscriber {
    /// That of this thread, if it has one.
    pub fn current() -> Option<Subscriber> {
        Some(dispatcher::get_default(Dispatch::clone)).filter(|dispatch| !dispatch.is::<NoSubscriber>()).map(Subscriber)
    }

    pub fn around<R>(&self, work: impl FnOnce() -> R) -> R {
        dispatcher::with_default(&self.0, work)
    }

    pub fn tell(&self, event: &Event) {
        self.around(|| trace(event));
    }
}

fn trace(event: &Event) {
    let line = event.to_string();
    match (event, line.strip_prefix("warning: ")) {
        (Event::CheckpointCompleted { id, bytes, duration, .. }, _) => {
            tracing::debug!(target: "millstream", checkpoint = id.0, bytes, millis = duration.as_millis(), "{line}");
        }
        (Event::Diagnosed(diagnosis), Some(text)) => {
            tracing::warn!(target: "millstream", diagnosis = ?diagnosis.kind, "{text}");
        }
        (Event::StateChanged { status, .. }, Some(text)) => {
            tracing::warn!(target: "millstream", state = status.state.name(), "{text}");
        }
        (Event::StateChanged { status, .. }, None) => {
            tracing::info!(target: "millstream", state = status.state.name(), "{line}");
        }
        (_, Some(text)) => tracing::warn!(target: "millstream", "{text}"),
        _ if event.is_routine() => tracing::debug!(target: "millstream", "{line}"),
        _ => tracing::info!(target: "millstream", "{line}"),
    }
}
