//! Without the feature `tracing` there is never a subscriber.

use millstream_engine::Event;

#[derive(Clone)]
pub(super) enum Subscriber {}

impl Subscriber {
    pub fn current() -> Option<Subscriber> {
        None
    }

    pub fn around<R>(&self, _: impl FnOnce() -> R) -> R {
        match *self {}
    }

    pub fn tell(&self, _: &Event) {
        match *self {}
    }
}
