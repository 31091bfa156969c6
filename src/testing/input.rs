//! The inputs of a fragment under test.

use super::Driver;
use millstream_core::{Data, Element, Signal, Stamp, Status, Timestamp, lock};
use millstream_runtime::assembly::{Assembly, Stage};
use millstream_runtime::chain::{Chains, Port, Void};
use millstream_runtime::exchange::Injector;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

struct Channel<T> {
    injector: Option<Injector<T>>,
    watermark: Timestamp,
    status: Status,
    has_ended: bool,
}

impl<T> Channel<T> {
    fn connect(&mut self, injector: Injector<T>) {
        let repeated = [Signal::Watermark(self.watermark), Signal::Status(self.status)];
        let ending = self.has_ended.then_some(Signal::Ending);
        let repeated = ending.into_iter().chain(repeated).chain(self.has_ended.then_some(Signal::EndOfData));
        repeated.for_each(|signal| injector.send(Element::Signal(signal)));
        self.injector = Some(injector);
    }

    fn send(&mut self, element: Element<T>) {
        assert!(!self.has_ended, "this channel of the input has ended");
        match element {
            Element::Signal(Signal::Watermark(time)) if self.status == Status::Active => {
                self.watermark = self.watermark.max(time);
            }
            Element::Signal(Signal::Status(status)) => self.status = status,
            Element::Signal(Signal::EndOfData) => self.has_ended = true,
            _ => {}
        }
        if let Some(injector) = &self.injector {
            injector.send(element);
        }
    }
}

/// The stage that stands in for whatever feeds an input.
pub struct Inlet<T>(Arc<Mutex<Vec<Channel<T>>>>);

impl<T> Inlet<T> {
    pub(super) fn new(channels: usize) -> Self {
        let channel =
            || Channel { injector: None, watermark: Timestamp::MIN, status: Status::Active, has_ended: false };
        Inlet(Arc::new(Mutex::new(std::iter::repeat_with(channel).take(channels).collect())))
    }

    fn channels(&self) -> MutexGuard<'_, Vec<Channel<T>>> {
        lock(&self.0)
    }
}

impl<T> Clone for Inlet<T> {
    fn clone(&self) -> Self {
        Inlet(Arc::clone(&self.0))
    }
}

impl<T: Data> Stage<(), Port<T>> for Inlet<T> {
    fn attach<N: Chains<Port<T>>>(&self, next: N, assembly: &mut Assembly) -> impl Chains<()> + use<T, N> {
        let (subtask, mut channels) = (assembly.context().subtask(), self.channels());
        let mine = channels.iter_mut().skip(subtask.index).step_by(subtask.count);
        let mut task = assembly.task(next.split().0);
        task.injected_input(mine.len()).into_iter().zip(mine).for_each(|(injector, channel)| channel.connect(injector));
        task.finish();
        Void
    }
}

/// One channel of an input of a fragment under test: the first, unless [`Input::channel`] has picked another.
///
/// # Panics
///
/// Sending on a channel that does not exist or has ended is a mistake of the test, and panics.
pub struct Input<T> {
    inlet: Inlet<T>,
    channel: usize,
    driver: Driver,
}

impl<T> Clone for Input<T> {
    fn clone(&self) -> Self {
        self.channel(self.channel)
    }
}

impl<T> Input<T> {
    pub(super) fn new(inlet: &Inlet<T>, driver: &Driver) -> Self {
        Input { inlet: inlet.clone(), channel: 0, driver: driver.clone() }
    }

    /// Another channel of the same input.
    pub fn channel(&self, channel: usize) -> Input<T> {
        Input { channel, ..Input::new(&self.inlet, &self.driver) }
    }

    /// Sends a record with a timestamp.
    pub fn push(&self, record: T, time: Timestamp) {
        self.send(Element::Record(record, Stamp::at(time)));
    }

    /// Sends a record that has no timestamp.
    pub fn push_untimed(&self, record: T) {
        self.send(Element::Record(record, Stamp::NONE));
    }

    /// Sends a watermark.
    pub fn watermark(&self, time: Timestamp) {
        self.send(Element::Signal(Signal::Watermark(time)));
    }

    /// Says that the channel has gone idle.
    pub fn idle(&self) {
        self.send(Element::Signal(Signal::Status(Status::Idle)));
    }

    /// Says that the channel is active again.
    pub fn active(&self) {
        self.send(Element::Signal(Signal::Status(Status::Active)));
    }

    /// Ends every channel of the input as a source does: with the highest watermark, and then the end of the data.
    pub fn end(&self) {
        for channel in self.inlet.channels().iter_mut().filter(|channel| !channel.has_ended) {
            let ending =
                [Signal::Ending, Signal::Status(Status::Active), Signal::Watermark(Timestamp::MAX), Signal::EndOfData];
            for signal in ending {
                channel.send(Element::Signal(signal));
            }
        }
        self.driver.run();
    }

    fn send(&self, element: Element<T>) {
        self.inlet.channels()[self.channel].send(element);
        self.driver.run();
    }
}

impl<T> fmt::Debug for Input<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("channel", &self.channel).finish_non_exhaustive()
    }
}
