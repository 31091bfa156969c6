//! A job inside an async program.

use millstream::ErrorKind;
use millstream::embed::{self, NotCheckpointed};
use millstream::prelude::*;
use std::pin::pin;
use std::task::{Context, Waker};

/// On one thread, so that anything that blocked would hang the test.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn totals(capacity: usize) -> (embed::Sender<u64>, embed::Results<u64>, Job) {
    let ((sender, numbers), (sink, results)) = (embed::channel::<u64>(capacity), embed::results(capacity));
    let job = stream!({
        source(numbers).key_by(|_| ()).fold(0u64, |sum, n| *sum += n).uid("sum").map(|(_, sum)| sum).sink(sink);
    });
    (sender, results, job)
}

#[test]
fn records_flow_through_small_queues_and_the_stream_ends_with_the_job() {
    let (sender, mut results, job) = totals(2);
    let handle = job.spawn(&Options::default().with_parallelism(3));
    block_on(async {
        let sending = tokio::spawn(async move {
            for _ in 0..20_000 {
                assert_eq!(sender.send(1).await.unwrap().checkpointed().await, Err(NotCheckpointed));
            }
        });
        for expected in 1..=20_000 {
            assert_eq!(results.recv().await, Some(expected));
        }
        sending.await.unwrap();
        assert_eq!(results.recv().await, None);
        handle.await.unwrap();
    });
}

#[test]
fn results_that_nobody_reads_hold_the_sender_back_and_cancel_ends_the_job() {
    let (sender, results, job) = totals(4);
    let handle = job.spawn(&Options::default().with_parallelism(1));
    let state = handle.state::<(), u64>("sum").unwrap();
    block_on(async {
        for _ in 0..8 {
            sender.send(1).await.unwrap();
        }
        assert_eq!(state.get(&()).await.unwrap(), Some(4));
        let mut blocked = pin!(sender.send(1));
        assert!(blocked.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        handle.cancel();
        handle.ended().await;
        assert_eq!(blocked.await.unwrap_err().0, 1);
        assert_eq!(handle.await.unwrap_err().kind(), ErrorKind::Cancelled);
    });
    drop(results);

    let (sender, _, job) = totals(4);
    block_on(sender.send(1)).unwrap();
    assert!(job.run(&Options::default()).unwrap_err().to_string().contains("has been dropped"));
}

#[test]
fn a_receipt_is_good_only_once_a_checkpoint_holds_its_record() {
    let folder = tempfile::tempdir().unwrap();
    let mut options = Options::default().with_parallelism(2).with_checkpoint_dir(folder.path());
    options.checkpoints.checkpoint_interval = Some(days(1));
    block_on(async {
        let (sender, mut results, job) = totals(4);
        let handle = job.spawn(&options);
        let first = sender.send(1).await.unwrap();
        assert_eq!(results.recv().await, Some(1));
        handle.savepoint().await.unwrap();
        assert_eq!(first.checkpointed().await, Ok(()));
        let lost = sender.send(10).await.unwrap();
        assert_eq!(results.recv().await, Some(11));
        handle.cancel();
        assert_eq!(lost.checkpointed().await, Err(NotCheckpointed));
        drop(handle.await);

        let (sender, mut results, job) = totals(4);
        let handle = job.spawn(&options);
        let last = sender.send(100).await.unwrap();
        assert_eq!(results.recv().await, Some(101));
        handle.stop();
        assert_eq!(last.checkpointed().await, Ok(()));
        assert!(handle.await.unwrap().savepoint.is_some());
    });
}
