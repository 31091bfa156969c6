use super::*;
use crate::assembly::Assembly;
use crate::exchange::Injector;
use crate::report::Report;
use crate::task::{Mail, Priority, Task};
use millstream_core::Element;

/// An open task, whose one channel leads to a recorder.
fn task(harness: &Harness) -> (Task, Injector<u32>) {
    let mut assembly = Assembly::new(Rc::clone(&harness.worker));
    let mut builder = assembly.task(harness.recorder());
    let channel = builder.injected_input(1).remove(0);
    builder.finish();
    let mut task = assembly.into_tasks().remove(0);
    task.open();
    assert_eq!(harness.seen(), "open");
    (task, channel)
}

fn settle(task: &mut Task) {
    while task.step(&mut 0) {}
}

fn post(task: &Task, mail: Mail) {
    task.address().post(Priority::Normal, mail).unwrap();
}

#[test]
fn mail_comes_before_records_and_a_snapshot_is_reported() {
    let harness = Harness::new(100);
    let (mut task, channel) = task(&harness);
    channel.send(Element::Record(1, Stamp::NONE));
    post(&task, Mail::Completed(CheckpointId(4)));
    settle(&mut task);
    assert_eq!(harness.seen(), "completed 4, 1");
    post(&task, Mail::Checkpoint(barrier(5)));
    settle(&mut task);
    assert_eq!(harness.seen(), "snapshot 5");
    assert!(matches!(harness.services.job.reports.receive(), Some(Report::Snapshotted { id: CheckpointId(5), .. })));
}

#[test]
fn after_the_last_barrier_no_record_is_read_unless_that_checkpoint_is_aborted() {
    let harness = Harness::new(100);
    let (mut task, channel) = task(&harness);
    post(&task, Mail::Checkpoint(Barrier::new(CheckpointId(1), Handling::Aligned, true, 0)));
    settle(&mut task);
    channel.send(Element::Record(1, Stamp::NONE));
    settle(&mut task);
    assert_eq!(harness.seen(), "snapshot 1");
    post(&task, Mail::Aborted(CheckpointId(1)));
    settle(&mut task);
    assert_eq!(harness.seen(), "1");
}

#[test]
fn a_task_whose_data_has_ended_waits_for_the_job_and_is_closed_once() {
    let harness = Harness::new(100);
    let (mut task, channel) = task(&harness);
    channel.send(Element::Signal(Signal::EndOfData));
    settle(&mut task);
    assert!(matches!(harness.services.job.reports.receive(), Some(Report::TaskEnded)) && !task.is_done());
    post(&task, Mail::Finish);
    settle(&mut task);
    assert!(task.is_done() && task.address().post(Priority::Normal, Mail::Drain).is_err());
    harness.seen();
    task.close();
    task.close();
    assert_eq!(harness.seen(), "close");
}

#[test]
fn a_cancellation_gets_through_back_pressure() {
    let harness = Harness::new(100);
    let (mut task, channel) = task(&harness);
    channel.send(Element::Record(1, Stamp::NONE));
    settle(&mut task);
    harness.script.is_full.set(true);
    channel.send(Element::Record(2, Stamp::NONE));
    settle(&mut task);
    post(&task, Mail::Cancel);
    settle(&mut task);
    assert_eq!((harness.seen(), task.is_done()), ("1".into(), true));
}
