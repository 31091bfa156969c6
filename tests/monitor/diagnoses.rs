//! What a job says about its event time. `examples/silent_partition.rs` has the commonest case.

use crate::pressure::Clogged;
use crate::support::{eventually, watched};
use millstream::JobHandle;
use millstream::connectors::channel::Sender;
use millstream::metrics::{Diagnosis, DiagnosisKind, Level};
use millstream::prelude::*;
use millstream::runtime::ManualClock;

const NOON: Timestamp = 1_728_043_200_000;

struct Rig {
    partitions: Vec<Sender<Timestamp>>,
    clock: ManualClock,
    running: JobHandle,
    sent: u64,
}

fn counts() -> impl Fragment<Timestamp, u64, EventTime> {
    stream!(|times: Stream<Timestamp>| {
        times.key_by(|_| 0u8).window(tumbling(minutes(1))).aggregate(count()).name("counts").map(|result| result.value)
    })
}

impl Rig {
    fn start(partitions: Vec<Sender<Timestamp>>, job: Job) -> Rig {
        let (mut options, clock) = (watched(2), ManualClock::default());
        clock.set(NOON);
        (options.clock, options.monitor.stalled_after) = (Some(clock.clone().into()), Some(millis(100)));
        Rig { partitions, clock, running: job.spawn(&options), sent: 0 }
    }

    fn with_partitions(count: usize, idle_after: Span) -> Rig {
        let (partitions, input) = channels(count, 1000);
        let job = stream!({
            source(input.watermarks(|time| *time, monotonous().idle_after(idle_after)))
                .name("input")
                .apply(counts())
                .sink(for_each(drop));
        });
        Rig::start(partitions, job)
    }

    fn send(&mut self, partition: usize, times: &[Timestamp]) {
        times.iter().for_each(|&time| self.partitions[partition].send(time).unwrap());
        self.sent += times.len() as u64;
        eventually(|| (self.running.metrics().total("counts", |s| s.records_in) == self.sent).then_some(()));
    }

    /// Lets time pass until there is a diagnosis of that kind.
    #[track_caller]
    fn expect(&self, kind: DiagnosisKind, text: &str) -> Diagnosis {
        let found = eventually(|| {
            self.clock.advance(seconds(1));
            self.running.metrics().diagnoses.into_iter().find(|diagnosis| diagnosis.kind == kind)
        });
        assert!(found.message.contains(text), "{}", found.message);
        found
    }
}

#[test]
fn a_partition_that_has_never_spoken_is_named_until_it_does() {
    let mut rig = Rig::with_partitions(2, days(1));
    rig.send(0, &[NOON]);
    let text = "1 window waits for 12:01:00 UTC. The first watermark is held by input partition 1, silent for";
    assert_eq!(rig.expect(DiagnosisKind::SilentInput, text).split.as_deref(), Some("1"));
    (0..2).for_each(|partition| rig.send(partition, &[NOON + 60_000]));
    eventually(|| rig.running.metrics().diagnoses.is_empty().then_some(()));
}

#[test]
fn a_lone_silent_input_is_told_that_idleness_would_not_help() {
    let mut rig = Rig::with_partitions(1, days(1));
    rig.send(0, &[NOON]);
    rig.expect(DiagnosisKind::SilentInput, "set advance_after, or check that partition.");
}

#[test]
fn inputs_that_are_all_idle_are_recognised() {
    let mut rig = Rig::with_partitions(3, millis(10));
    rig.send(1, &[NOON + 1]);
    rig.expect(DiagnosisKind::AllInputsIdle, "The watermark, 12:00:00, stands still because all inputs are idle");
}

#[test]
fn timestamps_that_do_not_rise_are_told_from_silence() {
    let mut rig = Rig::with_partitions(1, days(1));
    let found = eventually(|| {
        rig.clock.advance(millis(30));
        rig.send(0, &[NOON]);
        rig.running.metrics().diagnoses.pop()
    });
    assert_eq!(found.kind, DiagnosisKind::TimeStandsStill, "{}", found.message);
}

#[test]
fn the_search_ends_at_a_stage_that_assigns_timestamps() {
    let (partitions, input) = channels(2, 10);
    let job = stream!({
        source(input).assign_timestamps(|time| *time, monotonous()).name("stamps").apply(counts()).sink(for_each(drop));
    });
    let mut rig = Rig::start(partitions, job);
    rig.send(0, &[NOON]);
    rig.expect(DiagnosisKind::SilentInput, "is held by subtask 1 of stamps (tests/monitor/diagnoses.rs:");
}

#[test]
fn a_watermark_that_back_pressure_holds_is_not_blamed_on_silence() {
    let (partitions, input) = channels(1, 5000);
    let job = stream!({
        let times = source(input.watermarks(|time| *time, monotonous()));
        times.apply(counts()).sink(for_each(drop));
        times.map(i64::cast_unsigned).global().sink(Clogged).name("clogged");
    });
    let rig = Rig::start(partitions, job);
    (0..5000).for_each(|_| rig.partitions[0].send(NOON).unwrap());
    eventually(|| Some(()).filter(|()| rig.running.metrics().back_pressure().level() == Level::High));
    rig.expect(DiagnosisKind::HeldUp, "the bottleneck is clogged (");
}

#[test]
fn late_records_are_traced_to_a_record_from_the_future() {
    for (ahead, remedy) in [(minutes(5), "Raise the out_of_order bound"), (days(400), "set max_future_skew")] {
        let mut rig = Rig::with_partitions(1, days(1));
        rig.send(0, &[NOON + ahead.as_millis()]);
        eventually(|| rig.running.metrics().subtasks_of(1).all(|counts| counts.watermark.is_some()).then_some(()));
        rig.send(0, &[NOON; 50]);
        assert!(rig.expect(DiagnosisKind::MostlyLate, remedy).message.contains("most records are late"));
    }
}

#[test]
fn the_unit_of_timestamps_is_recognised_even_in_a_job_that_ends_at_once() -> Result {
    let units = [(NOON / 1000, "like seconds"), (NOON * 1000, "like microseconds"), (NOON * 1_000_000, "like nano")];
    for (time, expected) in units.map(|(time, unit)| (time, Some(unit))).into_iter().chain([(NOON, None), (5, None)]) {
        let job = stream!({
            source(iter([time]).watermarks(|time| *time, monotonous())).apply(counts()).sink(for_each(drop));
        });
        let diagnoses = job.run(&watched(2))?.metrics.diagnoses;
        assert_eq!(diagnoses.len(), expected.iter().len(), "{diagnoses:?}");
        assert!(diagnoses.iter().zip(expected).all(|(found, unit)| found.message.contains(unit)), "{diagnoses:?}");
    }
    Ok(())
}
