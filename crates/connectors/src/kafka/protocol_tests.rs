//! The marker protocol against the model of a broker, with a fault at every step.

use super::message::Packed;
use super::model::{Cluster, Connection, Fate};
use super::protocol::{Isolation, Topic, Transactions};
use crate::lock;
use crate::service::progress::SinkAttempt;
use crate::service::retry::{Failure, Outcome, retry};
use crate::service::writer::{Batch, Destination};
use millstream_core::checkpoint::{Attempt, CheckpointId};
use millstream_core::time::hours;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

const FAULTS: [Fate; 3] = [Fate::Refused, Fate::Unanswered, Fate::Delayed];

#[derive(Clone, Default)]
struct World(Arc<Mutex<Cluster>>);

/// The two messages of a writer at a checkpoint.
fn batch(writer: u32, number: u64) -> Batch<Packed> {
    let message = |part: u8| Packed { value: Some(vec![number as u8, writer as u8, part].into()), ..Packed::default() };
    Batch { writer, number, items: vec![message(0), message(1)] }
}

fn run(generation: u64, restored: Option<u64>, writers: u32) -> SinkAttempt {
    let attempt = Attempt::new(generation, restored.map(CheckpointId));
    SinkAttempt { owner: 7, writers, attempt }
}

fn persist(mut call: impl FnMut() -> Outcome) -> Outcome {
    let mut tries = 0..5;
    retry(hours(1), |_, _| tries.next().is_some(), &mut call)
}

/// A fault at one call, which sets `is_hit`. A process that `dies` there makes no later call.
fn fault_at(step: usize, fault: Fate, dies: bool, is_hit: &Arc<AtomicBool>) -> impl FnMut() -> Fate + Send + use<> {
    let (mut calls, is_hit) = (0, Arc::clone(is_hit));
    move || {
        calls += 1;
        is_hit.fetch_or(calls > step, Ordering::Relaxed);
        match (calls - 1).cmp(&step) {
            std::cmp::Ordering::Equal => fault,
            std::cmp::Ordering::Greater if dies => Fate::Refused,
            _ => Fate::Done,
        }
    }
}

/// Runs `case` with each step in turn, until its fault is no longer reached.
fn for_each_step(mut case: impl FnMut(usize, &Arc<AtomicBool>)) {
    let steps = (0..).take_while(|&step| {
        let is_hit = Arc::default();
        case(step, &is_hit);
        is_hit.load(Ordering::Relaxed)
    });
    assert!(steps.count() >= 8);
}

impl World {
    fn client(&self, run: SinkAttempt, fate: impl FnMut() -> Fate + Send + 'static) -> Transactions<Connection> {
        Transactions::new(Connection { cluster: Arc::clone(&self.0), fate: Box::new(fate) }, run, "test")
    }

    fn sound(&self, run: SinkAttempt) -> Transactions<Connection> {
        self.client(run, || Fate::Done)
    }

    /// A first run with two writers, of which the second has delivered checkpoint 1.
    fn under_way() -> World {
        let world = World::default();
        world.sound(run(1, None, 2)).take_over(&[]).unwrap();
        world.sound(run(1, None, 2)).deliver(&batch(1, 1)).unwrap();
        world
    }

    /// Each batch is visible once, and those of one writer are in order.
    #[track_caller]
    fn assert_output(&self, batches: &[Batch<Packed>]) {
        let mut cluster = lock(&self.0);
        cluster.let_time_pass();
        let mut lists = [
            cluster.read(Topic::Output, Isolation::Committed),
            batches.iter().flat_map(|batch| batch.items.clone()).collect(),
        ];
        lists.iter_mut().for_each(|list| list.sort_by_key(|message| message.value.as_ref().map(|value| value[1])));
        assert_eq!(lists[0], lists[1]);
    }
}

#[test]
fn a_kill_at_any_step_of_a_commit_and_then_of_its_recovery_leaves_each_record_once() {
    let saved = [batch(0, 1), batch(1, 1), batch(0, 2), batch(1, 2)];
    for (first_fault, second_fault) in FAULTS.into_iter().flat_map(|first| FAULTS.map(|second| (first, second))) {
        for_each_step(|first_step, is_first_hit| {
            for_each_step(|second_step, is_second_hit| {
                let world = World::under_way();
                let mut writer = world.client(run(1, None, 2), fault_at(first_step, first_fault, true, is_first_hit));
                let _ = writer.deliver(&saved[0]).and_then(|()| writer.deliver(&saved[2]));
                let dying = fault_at(second_step, second_fault, true, is_second_hit);
                let _ = world.client(run(2, Some(2), 1), dying).take_over(&saved);
                for generation in [3, 4] {
                    world.sound(run(generation, Some(2), 1)).take_over(&saved).unwrap();
                    world.assert_output(&saved);
                    lock(&world.0).compact();
                }
            });
        });
    }
}

#[test]
fn a_writer_that_loses_any_call_or_answer_retries_and_repeats_nothing() {
    let batches = [batch(1, 1), batch(0, 1), batch(0, 3)];
    for fault in FAULTS {
        for_each_step(|step, is_hit| {
            let world = World::under_way();
            let mut writer = world.client(run(1, None, 2), fault_at(step, fault, false, is_hit));
            batches[1..].iter().for_each(|batch| persist(|| writer.deliver(batch)).unwrap());
            world.assert_output(&batches);
        });
    }
}

#[test]
fn a_short_read_or_a_late_copy_of_a_commit_repeats_nothing_whatever_else_fails() {
    let batches = [batch(1, 1), batch(0, 1), batch(0, 2), batch(0, 3)];
    for (fault, recovers) in FAULTS.into_iter().flat_map(|fault| [(fault, false), (fault, true)]) {
        for_each_step(|flawed_step, is_flaw_hit| {
            for_each_step(|step, is_hit| {
                let world = World::under_way();
                let mut flaw = fault_at(flawed_step, Fate::Flawed, false, is_flaw_hit);
                let mut failure = fault_at(step, fault, false, is_hit);
                let fate = move || match (flaw(), failure()) {
                    (flaw, Fate::Done) => flaw,
                    (_, failure) => failure,
                };
                if recovers {
                    let mut successor = world.client(run(2, Some(3), 2), fate);
                    persist(|| successor.take_over(&batches)).unwrap();
                } else {
                    let mut writer = world.client(run(1, None, 2), fate);
                    for batch in &batches[1..] {
                        persist(|| writer.deliver(batch)).unwrap();
                    }
                }
                world.assert_output(&batches);
            });
        });
    }
}

#[test]
fn a_writer_that_is_paused_at_any_step_while_its_successor_starts_adds_nothing() {
    let saved = [batch(1, 1), batch(0, 1), batch(0, 2)];
    for_each_step(|step, is_hit| {
        let world = World::under_way();
        let successor = Arc::new(Mutex::new(world.sound(run(2, Some(2), 1))));
        let (mut clock, newer, restored) =
            (fault_at(step, Fate::Refused, false, is_hit), Arc::clone(&successor), saved.clone());
        let mut stale = world.client(run(1, None, 2), move || {
            if clock() == Fate::Refused {
                lock(&newer).take_over(&restored).unwrap();
                lock(&newer).deliver(&batch(0, 3)).unwrap();
            }
            Fate::Done
        });
        let outcome = saved[1..].iter().try_for_each(|batch| persist(|| stale.deliver(batch)));
        if is_hit.load(Ordering::Relaxed) {
            assert!(matches!(&outcome, Err(Failure::Permanent(why)) if why.contains("a newer run")), "{outcome:?}");
            // The stale writer has fenced its successor in turn, which must get over that.
            persist(|| lock(&successor).deliver(&batch(0, 4))).unwrap();
            world.assert_output(&[&saved[..], &[batch(0, 3), batch(0, 4)]].concat());
        }
    });
}

#[test]
fn a_stale_writer_that_gets_ready_to_send_at_any_step_of_a_takeover_adds_nothing() {
    let saved = [batch(1, 1), batch(0, 1), batch(0, 2)];
    for_each_step(|step, is_hit| {
        let world = World::under_way();
        let stale = Arc::new(Mutex::new(world.sound(run(1, None, 2))));
        let (mut clock, waking) = (fault_at(step, Fate::Refused, false, is_hit), Arc::clone(&stale));
        let mut successor = world.client(run(2, Some(2), 1), move || {
            if clock() == Fate::Refused {
                let _ = lock(&waking).deliver(&batch(0, 1));
            }
            Fate::Done
        });
        persist(|| successor.take_over(&saved)).unwrap();
        assert!(persist(|| lock(&stale).deliver(&saved[2])).is_err());
        world.assert_output(&saved);
    });
}

#[test]
fn of_two_runs_that_recover_at_once_the_newer_wins_and_nothing_is_repeated() {
    let saved = [batch(1, 1), batch(0, 1)];
    for (paused, other) in [(2, 3), (3, 2)] {
        for_each_step(|step, is_hit| {
            let world = World::under_way();
            let (mut clock, meanwhile, restored) =
                (fault_at(step, Fate::Refused, false, is_hit), world.clone(), saved.clone());
            let mut client = world.client(run(paused, Some(1), 2), move || {
                if clock() == Fate::Refused {
                    let outcome = meanwhile.sound(run(other, Some(1), 2)).take_over(&restored);
                    assert!(outcome.is_ok() || other < paused, "{outcome:?}");
                }
                Fate::Done
            });
            let outcome = persist(|| client.take_over(&saved));
            assert!(outcome.is_ok() || paused < other, "{outcome:?}");
            world.assert_output(&saved);
            assert!(!is_hit.load(Ordering::Relaxed) || world.sound(run(2, Some(1), 2)).deliver(&batch(0, 2)).is_err());
        });
    }
}

#[test]
fn a_marker_behind_a_stranger_s_open_transaction_is_waited_for() {
    let (world, saved) = (World::under_way(), [batch(1, 1), batch(0, 1)]);
    let stranger = lock(&world.0).init("stranger");
    lock(&world.0).send(&stranger, Topic::Progress, &[Packed::default()]).unwrap();
    let mut writer = world.sound(run(1, None, 2));
    assert!(matches!(writer.deliver(&saved[1]), Err(Failure::Transient(why)) if why.contains("transaction open")));
    lock(&world.0).time_out("stranger");
    writer.deliver(&saved[1]).unwrap();

    let stranger = lock(&world.0).init("stranger");
    lock(&world.0).send(&stranger, Topic::Progress, &[Packed::default()]).unwrap();
    writer.deliver(&batch(0, 2)).unwrap();
    let mut successor = world.sound(run(2, Some(2), 2));
    assert!(successor.take_over(&[batch(0, 2)]).is_err());
    lock(&world.0).time_out("stranger");
    successor.take_over(&[batch(0, 2)]).unwrap();
    world.assert_output(&[&saved[..], &[batch(0, 2)]].concat());
}

#[test]
fn an_older_checkpoint_is_refused_unless_forced_and_changes_nothing() {
    let world = World::under_way();
    let mut writer = world.sound(run(1, None, 2));
    writer.deliver(&batch(0, 1)).and_then(|()| writer.deliver(&batch(0, 5))).unwrap();
    let refusal = world.sound(run(2, Some(1), 2)).take_over(&[batch(0, 1)]);
    assert!(matches!(&refusal, Err(Failure::Permanent(why)) if why.contains("output of checkpoint 5 is committed")));
    persist(|| writer.deliver(&batch(0, 6))).unwrap();
    let written = [batch(1, 1), batch(0, 1), batch(0, 5), batch(0, 6)];
    world.assert_output(&written);

    let mut forced = run(2, Some(1), 2);
    forced.attempt.allow_repeated_output = true;
    world.sound(forced.clone()).take_over(&[batch(0, 1)]).unwrap();
    world.sound(forced).deliver(&batch(0, 2)).unwrap();
    world.sound(run(3, Some(2), 2)).take_over(&[batch(0, 2)]).unwrap();
    world.assert_output(&[&written[..], &[batch(0, 2)]].concat());
}

#[test]
fn lost_markers_are_an_error_and_not_a_reason_to_send_again() {
    let world = World::under_way();
    lock(&world.0).erase_progress();
    let refusal = world.sound(run(2, Some(1), 2)).take_over(&[batch(1, 1)]);
    assert!(matches!(&refusal, Err(Failure::Permanent(why)) if why.contains("has lost this job's progress")));
    world.assert_output(&[batch(1, 1)]);
}
