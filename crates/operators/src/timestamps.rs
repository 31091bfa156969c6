//! `assign_timestamps`: event time that starts in mid-stream.

use crate::partitioning::Partitioning;
use crate::stream::OneInput;
use crate::{Outputs, Stream};
use millstream_core::metrics::{Measurement, StageStats, TimeOrigin};
use millstream_core::plan::{Declaration, LoopRole, Route, StateSpec};
use millstream_core::time::{EventTime, TimeKind};
use millstream_core::{IntoTimestamp, Result, Signal, Stamp, Status, Timestamp};
use millstream_io::source::{Timed, Timing, WatermarkGenerator, WatermarkPolicy, Watermarks};
use millstream_runtime::StageContext;
use millstream_runtime::assembly::Node;
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port};
use millstream_runtime::exchange::Router;
use millstream_runtime::snapshot::{Saved, Snapshot};
use std::marker::PhantomData;

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Gives the records new timestamps, and the stream new watermarks in place of its own.
    ///
    /// There is one watermark for each subtask, however many splits feed it, so prefer `watermarks` on the source.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter(["100", "900", "1100"]))
    ///         .map(|text| text.parse::<i64>().unwrap())
    ///         .assign_timestamps(|time| *time, out_of_order(seconds(1)))
    ///         .window_all(tumbling(seconds(1)))
    ///         .aggregate(count())
    ///         .map(|second| (second.window.start, second.value))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [(0, 2), (1_000, 1)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "assign_timestamps_and_watermarks")]
    #[track_caller]
    pub fn assign_timestamps<F, At, G>(
        self,
        time_of: F,
        watermarks: Watermarks<G>,
    ) -> (node!([T] => [T]), Stream<T, EventTime>)
    where
        P: Partitioning<T>,
        F: Fn(&T) -> At + Clone + Send + 'static,
        At: IntoTimestamp,
        G: WatermarkGenerator<T>,
    {
        let timing = Timed::new(time_of, watermarks);
        let policy = timing.policy().cloned().unwrap_or_default();
        let only_in_sources = match policy.alignment.is_some() || policy.advance_after.is_some() {
            true => Err("`aligned` and `advance_after` work only on the watermarks of a source".into()),
            false => Ok(()),
        };
        let declaration = Declaration::new("assign_timestamps")
            .loop_role(LoopRole::KeepsTime)
            .state(StateSpec::of_subtask("watermark"));
        let declaration = self.feed(declaration.require(policy.check()).require(only_in_sources));
        // It runs on every worker even after `single()`, because the stages after it wait for word from each.
        let make = move |context: &StageContext| AssignTimestamps {
            is_spare: P::Router::ROUTE == Route::Global && context.subtask().index > 0,
            timing: timing.clone(),
            policy: policy.clone(),
            context: context.clone(),
            next_tick: None,
            restored: None,
            emitted: Timestamp::MIN,
            status: Status::Active,
            silence: Silence::Broken,
            has_new_record: false,
            record: PhantomData,
        };
        let output = Stream::of(&declaration);
        (Node::new(declaration, OneInput { partitioning: self.partitioning, make }), output)
    }
}

#[derive(Clone, Copy)]
enum Silence {
    Broken,
    /// In time that the task was not back-pressured.
    Since(Timestamp),
    Reported,
}

struct AssignTimestamps<T, W> {
    /// All records go to another subtask, so this one is idle until the input ends.
    is_spare: bool,
    timing: W,
    policy: WatermarkPolicy,
    context: StageContext,
    next_tick: Option<Timestamp>,
    restored: Option<Timestamp>,
    emitted: Timestamp,
    status: Status,
    silence: Silence,
    has_new_record: bool,
    record: PhantomData<T>,
}

impl<T: 'static, W: Timing<T>> AssignTimestamps<T, W> {
    fn plan_tick(&mut self, now: Timestamp) {
        let interval = self.policy.interval_or_default().as_millis();
        self.next_tick = (interval > 0 && !self.is_spare).then(|| now.saturating_add(interval));
    }

    fn tick(&mut self, now: Timestamp, out: &mut impl Chains<Port<T>>) {
        self.plan_tick(now);
        let unblocked = now - self.context.time_back_pressured().as_millis();
        let has_timed_out =
            |since| self.policy.idle_after.is_some_and(|timeout| unblocked - since > timeout.as_millis());
        match self.silence {
            _ if std::mem::take(&mut self.has_new_record) => self.silence = Silence::Broken,
            Silence::Broken => self.silence = Silence::Since(unblocked),
            Silence::Since(since) if has_timed_out(since) => {
                self.silence = Silence::Reported;
                return self.set_status(Status::Idle, out);
            }
            Silence::Since(_) => {}
            Silence::Reported => return,
        }
        let watermark = self.timing.watermark(now);
        self.offer(watermark, out);
    }

    fn offer(&mut self, watermark: Timestamp, out: &mut impl Chains<Port<T>>) {
        if watermark > self.emitted {
            self.emitted = watermark;
            self.set_status(Status::Active, out);
            out.signal(Signal::Watermark(watermark));
        }
    }

    fn set_status(&mut self, status: Status, out: &mut impl Chains<Port<T>>) {
        if std::mem::replace(&mut self.status, status) != status {
            out.signal(Signal::Status(status));
        }
    }
}

impl<T: 'static, W: Timing<T>> Lifecycle for AssignTimestamps<T, W> {
    /// Any subtask may now get the records that the slowest one was getting.
    fn restore(&mut self, saved: &Saved) -> Result {
        let watermarks = saved.all::<Timestamp>()?;
        millstream_io::source::note_restored_watermarks(
            &mut watermarks.iter().copied(),
            self.timing.policy(),
            &self.context,
        );
        self.restored = watermarks.into_iter().min().filter(|_| !self.is_spare);
        Ok(())
    }

    fn open(&mut self) -> Result {
        self.plan_tick(self.context.now());
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        snapshot.save(&if self.is_spare { Timestamp::MAX } else { self.restored.unwrap_or(self.emitted) })
    }

    fn stats(&self) -> StageStats {
        let mut stats = StageStats::default();
        stats.future_records = self.timing.future_records();
        stats
    }

    fn measure(&self) -> Measurement {
        let mut reading = Measurement::from(self.stats());
        reading.origin = Some(TimeOrigin::new(self.emitted, self.status == Status::Idle));
        reading
    }
}

impl<T: 'static, W: Timing<T>> Operator<T, Port<T>> for AssignTimestamps<T, W> {
    #[inline]
    fn record(&mut self, record: T, _: Stamp, out: &mut impl Chains<Port<T>>) -> Result<Flow> {
        self.has_new_record = true;
        let stamp = self.timing.stamp(&record);
        out.emit(record, stamp);
        Ok(Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Port<T>>) -> Result<Flow> {
        match signal {
            Signal::Watermark(Timestamp::MAX) => self.offer(Timestamp::MAX, out),
            Signal::Watermark(_) | Signal::Status(_) => {}
            Signal::Alarm(now) if self.next_tick.is_some_and(|tick| tick < now) => {
                self.tick(now, out);
                // The watermark may have paused the chain. Its own alarms then ring again once it has room.
                if out.has_room() {
                    out.signal(signal);
                }
            }
            _ => out.signal(signal),
        }
        Ok(Flow::Ready)
    }

    fn resume(&mut self, out: &mut impl Chains<Port<T>>) -> Result<Flow> {
        self.timing.set_clock(self.context.now());
        if let Some(watermark) = self.restored.take().filter(|&watermark| watermark < Timestamp::MAX) {
            self.offer(watermark, out);
        }
        if self.is_spare && self.emitted < Timestamp::MAX {
            self.set_status(Status::Idle, out);
        }
        Ok(Flow::Ready)
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        self.next_tick
    }
}
