//! What a restored job remembers, and what a checkpoint gets through.

use crate::jobs::{Echo, Reading, counter, counts};
use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::Event;
use millstream::simulator::Output;
use millstream_core::key_groups::KeyGroup;
use millstream_engine::checkpoint::Alignment;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Emits the key, start and count of each window of 60 ms.
fn windows(tape: &Tape<Reading>, output: &Output<(u32, i64, u64)>) -> Job {
    stream!({
        source(tape.clone().watermarks(|r| r.1, monotonous()))
            .key_by(|r| r.0)
            .window(tumbling(millis(60)))
            .aggregate(count())
            .map(|result| (result.key, result.window.start, result.value))
            .sink(output.sink());
    })
}

#[test]
fn a_window_of_a_key_that_never_comes_again_fires_once_and_a_fired_one_stays_fired() {
    for (before, after) in [(1, 1), (1, 4), (4, 1), (3, 2)] {
        let (mut rig, tape, output) = (Rig::new(), Tape::new([(1, 10), (2, 70)]), Output::default());
        let job = windows(&tape, &output);
        let mut run = rig.start(&job, before).unwrap();
        rig.checkpoint(&mut run);
        run.kill();
        assert_eq!(output.committed(), [(1, 0, 1)]);

        tape.append([(1, 10), (3, 130)]);
        let mut run = rig.start(&job, after).unwrap();
        rig.checkpoint(&mut run);
        assert_eq!(output.committed(), [(1, 0, 1), (2, 60, 1)]);
        assert_eq!(run.stats().iter().map(|stats| stats.late_records).sum::<u64>(), 1);
    }
}

#[test]
fn a_processing_timer_that_fell_due_while_the_job_was_down_fires_once() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new([(1, 0)]), Output::default());
    let job = stream!({
        source(tape.clone()).key_by(|r| r.0).process(Echo { delay: 500, follows_clock: true }).sink(output.sink());
    });
    for (parallelism, expected) in [(2, vec![]), (3, vec![(1, 500)]), (1, vec![(1, 500)])] {
        let mut run = rig.start(&job, parallelism).unwrap();
        rig.checkpoint(&mut run);
        run.kill();
        rig.clock.advance(seconds(1));
        assert_eq!(output.committed(), expected);
    }
}

#[test]
fn a_stop_fires_no_window_early_and_a_drain_fires_all_and_is_final() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new([(1, 10)]), Output::default());
    let job = windows(&tape, &output);
    let run = rig.start(&job, 2).unwrap();
    rig.savepoint(run);
    assert_eq!(output.committed(), []);

    tape.append([(1, 20)]);
    let run = rig.start(&job, 3).unwrap();
    run.control().drain();
    assert_eq!(end(run).savepoint, None);
    assert_eq!(output.committed(), [(1, 0, 2)]);
    assert_has(rig.refusal(&job), "has finished");
}

#[test]
fn an_unaligned_checkpoint_and_a_cancellation_get_through_a_flood_of_windows() {
    const WINDOWS: u32 = 100_000;
    let (mut rig, sink) = (Rig::new(), Turnstile::default());
    let tape = Tape::new((0..WINDOWS).map(|key| (key, 0)));
    let job = stream!({
        source(tape.clone().watermarks(|r| r.1, monotonous()))
            .key_by(|r| r.0)
            .window(tumbling(millis(60)))
            .aggregate(count())
            .rebalance()
            .sink(sink.clone());
    });
    rig.settings.buffer_bytes = 10_000;
    rig.config().alignment = Alignment::UnalignedAfter(seconds(1));
    sink.allow(100);
    let mut run = rig.start(&job, 2).unwrap();
    tape.append([(0, 61)]);
    run.settle().unwrap();
    let unfired = run.stats().iter().map(|stats| stats.event_timers).sum::<u64>();
    assert!(unfired > u64::from(WINDOWS) - 2000, "{unfired}");

    run.request_checkpoint();
    run.settle().unwrap();
    assert_eq!(rig.take_log(), "");
    // Each of the two exchanges is overtaken by the same deadline.
    rig.clock.advance(seconds(1));
    run.settle().unwrap();
    assert_has(rig.take_log(), "checkpoint 1 wrote");
    assert_has(rig.latest(), "in flight");
    run.control().cancel();
    assert_eq!(run.settle().unwrap_err().kind(), millstream::ErrorKind::Cancelled);
    assert_eq!((sink.passed(), sink.closed()), (100, 2));

    sink.allow(u64::MAX);
    rig.start(&job, 3).unwrap().kill();
    assert_eq!((sink.passed(), sink.closed()), (WINDOWS.into(), 2));
}

#[test]
fn a_checkpoint_behind_an_endless_flat_map_times_out_and_a_cancellation_gets_through() {
    let (mut rig, sink, made) = (Rig::new(), Turnstile::default(), Arc::new(AtomicU64::new(0)));
    let counted = Arc::clone(&made);
    let job = stream!({
        source(iter([10_000_000u64]))
            .flat_map(|count| 0..count)
            .inspect(move |_| _ = counted.fetch_add(1, Relaxed))
            .rebalance()
            .sink(sink.clone());
    });
    let mut run = rig.start(&job, 2).unwrap();
    run.request_checkpoint();
    run.settle().unwrap();
    rig.clock.advance(minutes(11));
    run.settle().unwrap();
    assert_has(rig.take_log(), "checkpoint 1 failed: its barrier had not passed");
    assert!(made.load(Relaxed) < 100_000);
    run.control().cancel();
    assert!(run.settle().is_err() && run.has_ended());
}

#[test]
fn a_checkpoint_at_any_step_of_the_last_firings_leaves_every_window_committed_once() {
    for moment in 0.. {
        let (mut rig, output) = (Rig::new(), Output::default());
        let job = stream!({
            source(iter((0..12u32).map(|n| (n % 4, i64::from(n)))).watermarks(|r| r.1, out_of_order(millis(100))))
                .key_by(|r| r.0)
                .window(tumbling(millis(6)))
                .aggregate(count())
                .key_by(|result| result.key % 2)
                .window(tumbling(millis(6)))
                .aggregate(sum(|result: &WindowResult<u32, u64>| result.value))
                .map(|result| (result.key, result.window.start, result.value))
                .sink(output.sink());
        });
        rig.settings.batch_records = 1;
        rig.config().alignment = Alignment::UnalignedAfter(Span::ZERO);
        let mut run = rig.launch(&job, 2).unwrap();
        let has_ended = !(0..moment).all(|_| run.step());
        run.request_checkpoint();
        while run.step() && !rig.take_events().iter().any(Event::is_routine) {}
        run.kill();
        if let Ok(run) = rig.start(&job, 3) {
            end(run);
        }
        assert_eq!(sorted(output.committed()), [(0, 0, 3), (0, 6, 3), (1, 0, 3), (1, 6, 3)], "at step {moment}");
        if has_ended {
            break;
        }
    }
}

#[test]
fn the_checkpoint_shrinks_back_once_one_use_keys_have_expired() {
    const KEYS: u32 = 10_000;
    let (mut rig, tape, sink) = (Rig::new(), Tape::new([(0, 0)]), Turnstile::default());
    let job = stream!({
        let input = source(tape.clone().watermarks(|r| r.1, monotonous()));
        input.key_by(|r| r.0).window(tumbling(millis(60))).aggregate(count()).sink(sink.clone());
        input.key_by(|r| r.0).window(sliding(millis(60), millis(30))).process(|_, _, all| all.len()).sink(sink.clone());
        input.key_by(|r| r.0).window(session(millis(60))).aggregate(count()).sink(sink.clone());
        input
            .key_by(|r| r.0)
            .interval_join(input.key_by(|r| r.0), Span::ZERO..=millis(60))
            .inner(|_, _| ())
            .sink(sink.clone());
        input
            .key_by(|r| r.0)
            .window_join(input.key_by(|r| r.0), tumbling(millis(60)))
            .inner(|_, _| ())
            .sink(sink.clone());
        let (even, odd) = (input.key_by(|r| r.0 * 2), input.key_by(|r| r.0 * 2 + 1));
        even.interval_join(odd, Span::ZERO..=millis(60)).left_outer(|_, _| ()).sink(sink.clone());
        even.interval_join(odd, Span::ZERO..=millis(60)).right_outer(|_, _| ()).sink(sink.clone());
        even.interval_join(odd, Span::ZERO..=millis(60)).full_outer(|_, _| ()).sink(sink.clone());
    });
    sink.allow(u64::MAX);
    rig.config().retained = 1;
    let mut run = rig.start(&job, 2).unwrap();
    let mut stored_after = |records: Vec<Reading>| {
        tape.append(records);
        rig.checkpoint(&mut run);
        rig.storage.files().values().map(Vec::len).sum::<usize>()
    };
    let one_key = stored_after(Vec::new());
    assert!(stored_after((1..KEYS).map(|key| (key, 0)).collect()) > 100 * one_key);
    assert!(stored_after(vec![(0, 1000)]) < one_key + one_key / 10);
    assert_eq!(run.stats().iter().map(|stats| stats.keys).sum::<u64>(), 11);
}

#[test]
fn full_channels_and_pending_output_survive_restores_at_two_five_and_one_workers() {
    let (mut rig, output, brake) = (Rig::new(), Output::default(), Turnstile::default());
    let job = stream!({
        let counted = source(iter(0..3000u32)).key_by(|n| n % 10).fold((0, 0), |state, n| *state = (state.0 + 1, n));
        counted.map(|(key, (count, n))| (key, count, n)).sink(output.sink());
        counted.sink(brake.clone());
    });
    rig.settings.buffer_bytes = 2000;
    rig.config().alignment = Alignment::UnalignedAfter(Span::ZERO);
    for parallelism in [3, 2, 5] {
        brake.allow(500);
        let mut run = rig.start(&job, parallelism).unwrap();
        let committed = output.committed().len();
        run.request_checkpoint();
        // The coordinator's step completes the checkpoint, and the kill comes before any sink hears of it.
        while !rig.take_events().iter().any(Event::is_routine) {
            (1..=parallelism).chain([0]).for_each(|actor| _ = run.step_actor(actor));
        }
        run.kill();
        assert_has(rig.latest(), "in flight");
        assert_eq!(output.committed().len(), committed);
    }
    brake.allow(u64::MAX);
    end(rig.start(&job, 1).unwrap());
    let mut committed = output.committed();
    committed.sort_by_key(|(key, ..)| *key);
    assert_eq!(committed, Vec::from_iter((0..10).flat_map(|key| (0..300).map(move |n| (key, n + 1, n * 10 + key)))));
}

#[test]
fn at_least_once_checkpoints_restore_too() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new(0..50), Output::default());
    rig.config().alignment = Alignment::AtLeastOnce;
    let job = counter(&tape, &output);
    let mut run = rig.start(&job, 3).unwrap();
    rig.checkpoint(&mut run);
    run.kill();
    tape.append(0..50);
    tape.end();
    end(rig.start(&job, 2).unwrap());
    assert_eq!(sorted(output.committed()), counts((0..100).map(|n| n % 50)));
}

#[test]
fn a_type_that_cannot_read_what_it_writes_fails_the_first_checkpoint() {
    #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
    struct Lopsided {
        #[serde(rename(deserialize = "other"))]
        count: u64,
    }
    let job = stream!({
        source(Tape::new([1u32]))
            .key_by(|key| *key)
            .fold(Lopsided::default(), |_, _| {})
            .sink(collect(&Collected::new()));
    });
    let mut run = Rig::new().start(&job, 1).unwrap();
    run.request_checkpoint();
    let error = run.settle().unwrap_err();
    assert_has(&error, "`Deserialize` does not read what `Serialize` writes: in `count`");
    assert!(!error.is_transient());
}

#[test]
fn key_groups_that_stood_at_different_watermarks_keep_them_when_they_are_merged() {
    let key_of = |owner| (0..).find(|key: &u32| KeyGroup::of(key).owner(2) == owner).unwrap();
    let (ahead, behind) = (key_of(0), key_of(1));
    let (mut rig, tape, output, brake) =
        (Rig::new(), Tape::new([(ahead, 100), (behind, 10)]), Output::default(), Turnstile::default());
    // One subtask sees no watermark at all, and the other stalls after its first result.
    let later_brake = Turnstile::default();
    later_brake.allow(1);
    let job = stream!({
        let input = source(tape.clone().watermarks(|r| r.1, out_of_order(millis(100)))).key_by(|r| r.0);
        let results = input.window(tumbling(millis(60))).without_pre_aggregation().aggregate(count());
        results.map(|result| (result.key, result.window.start, result.value)).sink(output.sink());
        results.sink(brake.stalling_only(1));
        results.sink(later_brake.stalling_only(0));
    });
    rig.config().alignment = Alignment::UnalignedAfter(Span::ZERO);
    let mut run = rig.start(&job, 2).unwrap();
    tape.append([(behind, 70), (ahead, 250)]);
    run.settle().unwrap();
    tape.append([(ahead, 110)]);
    rig.checkpoint(&mut run);
    run.kill();
    assert_eq!(output.committed(), [(ahead, 60, 1)]);

    brake.allow(u64::MAX);
    later_brake.allow(u64::MAX);
    tape.end();
    end(rig.start(&job, 1).unwrap());
    assert_eq!(
        sorted(output.committed()),
        sorted(vec![(ahead, 60, 1), (ahead, 240, 1), (behind, 0, 1), (behind, 60, 1)])
    );
}

#[test]
fn a_source_that_cannot_replay_draws_a_warning() {
    let (mut rig, (_sender, records)) = (Rig::new(), channel::<u32>(1));
    let job = stream!({
        source(records).name("clicks").sink(stdout());
    });
    rig.start(&job, 1).unwrap();
    let log = rig.take_log();
    assert!(log.starts_with("warning: clicks (") && log.contains("cannot replay"), "{log}");
}
