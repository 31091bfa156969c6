//! How a stream's watermarks are made.

use millstream_core::{Span, Timestamp};

/// Follows the records of one split, and says how far event time has got. Each split has a clone.
///
/// Checkpoints hold the watermark, not the generator: after a restore it starts afresh, and is ignored until it
/// passes the saved watermark.
pub trait WatermarkGenerator<T>: Clone + Send + 'static {
    /// Sees a record and its timestamp.
    fn observe(&mut self, record: &T, time: Timestamp);

    /// The watermark at processing time `now`. One that is not above the last is ignored.
    fn watermark(&mut self, now: Timestamp) -> Timestamp;
}

/// The generator of [`out_of_order`] and [`monotonous`].
#[derive(Clone, Copy, Debug)]
pub struct OutOfOrder {
    delay: Span,
    highest: Timestamp,
}

impl<T> WatermarkGenerator<T> for OutOfOrder {
    #[inline]
    fn observe(&mut self, _: &T, time: Timestamp) {
        self.highest = self.highest.max(time);
    }

    fn watermark(&mut self, _: Timestamp) -> Timestamp {
        self.highest.saturating_sub(self.delay.as_millis()).saturating_sub(1)
    }
}

/// The settings of [`Watermarks`] that do not depend on its generator.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WatermarkPolicy {
    /// See [`Watermarks::idle_after`].
    pub idle_after: Option<Span>,
    /// See [`Watermarks::advance_after`].
    pub advance_after: Option<Span>,
    /// See [`Watermarks::max_future_skew`].
    pub max_future_skew: Option<Span>,
    /// See [`Watermarks::aligned`].
    pub alignment: Option<(String, Span)>,
    /// See [`Watermarks::every`].
    pub interval: Option<Span>,
    delay: Span,
}

impl WatermarkPolicy {
    /// The time of the record that raises the watermark to `watermark`.
    pub(super) fn latest_record(&self, watermark: Timestamp) -> Timestamp {
        watermark.saturating_add(self.delay.as_millis()).saturating_add(1)
    }

    /// Says what is wrong with the settings, if anything.
    pub fn check(&self) -> Result<(), String> {
        let spans = [
            (Some(self.delay), "the watermark delay"),
            (self.advance_after, "`advance_after`"),
            (self.max_future_skew, "`max_future_skew`"),
            (self.alignment.as_ref().map(|(_, drift)| *drift), "the drift of `aligned`"),
            (self.interval, "the watermark interval"),
        ];
        for (span, what) in spans {
            span.map_or(Ok(()), |span| span.require_not_negative(what))?;
        }
        self.idle_after.map_or(Ok(()), |span| span.require_positive("`idle_after`"))
    }
}

/// A watermark strategy: a generator, and what to do about splits that are silent or run ahead.
#[derive(Clone, Debug)]
pub struct Watermarks<G> {
    pub(super) generator: G,
    pub(super) policy: WatermarkPolicy,
}

/// Watermarks for records that are at most `delay` behind the latest one before them in their split.
pub fn out_of_order(delay: Span) -> Watermarks<OutOfOrder> {
    let generator = OutOfOrder { delay, highest: Timestamp::MIN };
    Watermarks { generator, policy: WatermarkPolicy { delay, ..WatermarkPolicy::default() } }
}

/// Watermarks for records whose timestamps never fall within a split.
pub fn monotonous() -> Watermarks<OutOfOrder> {
    out_of_order(Span::ZERO)
}

impl<G> Watermarks<G> {
    /// Watermarks from a generator of your own.
    pub fn from_generator(generator: G) -> Watermarks<G> {
        Watermarks { generator, policy: WatermarkPolicy::default() }
    }

    /// Marks a split as idle once it has had nothing to read for `timeout`, so that it no longer delays the watermark.
    /// In a source, time spent back-pressured or paused does not count.
    pub fn idle_after(mut self, timeout: Span) -> Self {
        self.policy.idle_after = Some(timeout);
        self
    }

    /// Moves the watermark of a split at the pace of the wall clock once it has had nothing to read for `quiet`, so
    /// that the last windows fire. Records that turn up later may then be late. Only a source can do this.
    pub fn advance_after(mut self, quiet: Span) -> Self {
        self.policy.advance_after = Some(quiet);
        self
    }

    /// Keeps a record dated more than `skew` ahead of the wall clock from moving the watermark. The record itself
    /// goes on, and is counted.
    pub fn max_future_skew(mut self, skew: Span) -> Self {
        self.policy.max_future_skew = Some(skew);
        self
    }

    /// Pauses a split while its watermark is more than `max_drift` ahead of the slowest split of any source that
    /// names the same `group`. That bounds the state which waits for the slowest. Only a source can do this.
    pub fn aligned(mut self, group: impl Into<String>, max_drift: Span) -> Self {
        self.policy.alignment = Some((group.into(), max_drift));
        self
    }

    /// How often `assign_timestamps` asks the generator: 200 ms unless set, and never if zero. A source asks after
    /// each batch, and at this interval while a batch is slow or a split is quiet.
    pub fn every(mut self, interval: Span) -> Self {
        self.policy.interval = Some(interval);
        self
    }
}
