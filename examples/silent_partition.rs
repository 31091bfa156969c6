//! One of four partitions falls silent, so no window fires, and the job says why. It runs until it is interrupted.
//!
//!     cargo run --example silent_partition -- --stalled-after 5s --ui 8081

use millstream::connectors::channel::Sender;
use millstream::prelude::*;
use std::time::{Duration, SystemTime};

/// A page, and when it was edited.
type Edit = (u32, Timestamp);

fn job() -> (Vec<Sender<Edit>>, Job) {
    let (partitions, edits) = channels::<Edit>(4, 1024);
    let job = stream!({
        source(edits.watermarks(|&(_, time)| time, out_of_order(seconds(1))))
            .name("edits")
            .key_by(|&(page, _)| page)
            .window(tumbling(minutes(1)))
            .aggregate(count())
            .name("edit-counts")
            .sink(stdout());
    });
    (partitions, job)
}

fn main() -> ExitCode {
    let (partitions, job) = job();
    std::thread::spawn(move || {
        for number in 0u32.. {
            let now = Span::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).as_millis();
            let partition = number as usize % if number < 100 { 4 } else { 3 };
            if partitions[partition].send((number % 412, now)).is_err() {
                return;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    });
    job.main()
}

#[test]
fn the_silent_partition_is_named_once() {
    use millstream::runtime::{ManualClock, Observer};

    let at = |hour: i64, minute: i64, second: i64| {
        (days(20_000).as_millis() / 1000 + hour * 3600 + minute * 60 + second) * 1000
    };
    let line = 1 + include_str!("silent_partition.rs").lines().position(|line| line.contains(".aggregate(")).unwrap();
    for parallelism in [1, 3] {
        let ((partitions, job), clock, (tell, told)) = (job(), ManualClock::default(), std::sync::mpsc::channel());
        let mut options = Options::default().with_parallelism(parallelism);
        clock.set(at(9, 12, 5));
        options.clock = Some(clock.clone().into());
        options.monitor.stalled_after = Some(seconds(2));
        options.observer = Some(Observer::new(move |event| _ = tell.send(event.to_string())));
        partitions[3].send((0, at(9, 12, 4) + 1)).unwrap();
        (0..412).for_each(|page| partitions[page as usize % 3].send((page, at(9, 12, 30))).unwrap());
        (0..3).for_each(|partition| partitions[partition].send((0, at(9, 59, 0))).unwrap());
        let running = job.spawn(&options);
        // A sender holds its partial counts for up to a second.
        let mut patience = Some(seconds(1));
        let mut has_settled = |metrics: millstream::metrics::JobMetrics| {
            if let Some(wait) = patience.take_if(|_| metrics.total("edit-counts", |subtask| subtask.records_in) == 416)
            {
                clock.advance(wait);
            }
            metrics.total("edit-counts", |subtask| subtask.keys) == 412
                && metrics.subtasks_of(1).all(|subtask| subtask.watermark == Some(at(9, 12, 3)))
        };
        assert!((0..2000).any(|_| {
            std::thread::sleep(Duration::from_millis(60));
            has_settled(running.metrics())
        }));
        clock.advance(minutes(48));
        let expected = format!(
            "warning: edit-counts (examples/silent_partition.rs:{line}): 412 windows wait for 09:13:00 UTC. The \
             watermark, 09:12:03, is held by edits partition 3, silent for 48 minutes; set idle_after, or check that \
             partition."
        );
        assert_eq!(told.recv_timeout(Duration::from_secs(120)).unwrap(), expected);
        // The job is examined once more as it ends.
        running.cancel();
        assert_eq!(running.wait().unwrap_err().kind(), millstream::ErrorKind::Cancelled);
        assert_eq!(told.try_iter().count(), 0);
    }
}
