//! A loop whose rounds double in size, through channels that hold one record, with one slow worker.

use millstream::prelude::*;
use millstream_engine::Settings;
use millstream_engine::checkpoint::Checkpointing;
use millstream_engine::host::SteppedJob;
use millstream_io::storage::MemoryStorage;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

const LEAVES: u32 = 1 << 16;

struct Tree {
    job: Job,
    settings: Settings,
    leaves: Collected<u32>,
    /// Nodes that the step has made.
    grown: Arc<AtomicU32>,
}

impl Tree {
    fn new() -> Tree {
        let (leaves, grown) = (Collected::new(), Arc::new(AtomicU32::new(0)));
        let counter = Arc::clone(&grown);
        let step = stream!(|nodes: Stream<u32>| {
            nodes.apply(crate::branch()).inspect(|_| _ = counter.fetch_add(1, Ordering::Relaxed))
        });
        let job = stream!({
            source(iter([1])).iterate(rounds(16), step).sink(collect(&leaves));
        });
        let mut checkpoints = Checkpointing::new(Arc::new(MemoryStorage::default()));
        (checkpoints.interval, checkpoints.timeout) = (days(1), days(1));
        let mut settings = Settings::default();
        (settings.parallelism, settings.buffer_bytes, settings.checkpoints) = (2, 1, Some(checkpoints));
        Tree { job, settings, leaves, grown }
    }

    fn start(&self) -> SteppedJob {
        SteppedJob::new(self.job.pipeline().unwrap(), &self.settings).unwrap()
    }

    /// Gives the second worker a third of the first one's turns, until the job ends or has grown `nodes`.
    fn run(&self, job: &mut SteppedJob, nodes: u32) {
        while !job.has_ended() && self.grown.load(Ordering::Relaxed) < nodes {
            let moved = [0, 1, 1, 1, 2].map(|actor| job.step_actor(actor));
            assert!(moved.contains(&true), "the loop is stuck");
        }
    }
}

#[test]
fn it_ends_by_itself_with_every_leaf() {
    let tree = Tree::new();
    tree.run(&mut tree.start(), u32::MAX);
    assert_eq!(tree.leaves.take_sorted(), Vec::from_iter(LEAVES..2 * LEAVES));
}

#[test]
fn killed_midway_it_goes_on_from_the_round_of_its_checkpoint() {
    let mut tree = Tree::new();
    let mut job = tree.start();
    // Round 10 makes the nodes from the 1,023rd to the 2,046th.
    tree.run(&mut job, 1_200);
    job.request_checkpoint();
    tree.run(&mut job, 6_000);
    job.kill();

    tree.grown.store(0, Ordering::Relaxed);
    (tree.settings.parallelism, tree.settings.buffer_bytes) = (3, 4096);
    tree.start().settle().unwrap();
    assert_eq!(tree.leaves.take_sorted(), Vec::from_iter(LEAVES..2 * LEAVES));
    assert_eq!(tree.grown.load(Ordering::Relaxed), (11..=16).map(|round| 1 << round).sum::<u32>());
}
