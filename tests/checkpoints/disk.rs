//! Keyed state on disk: its checkpoints, its restores and its faults. The simulator's suites also run with it.

use crate::support::*;
use millstream::prelude::*;
use millstream::testing::Driver;
use millstream_engine::host::SteppedJob;
use millstream_io::storage::LocalStorage;
use std::ops::Range;
use std::path::{Path, PathBuf};

const KEYS: u32 = 3000;
/// Room for a few hundred keys.
const BUDGET: Option<usize> = Some(40 << 10);

/// Counts the records of each key, on a tape that starts with every key once.
struct Counting {
    rig: Rig,
    tape: Tape<u32>,
    counts: Collected<(u32, u32)>,
}

impl Counting {
    fn new() -> Counting {
        Counting { rig: Rig::new(), tape: Tape::new(0..KEYS), counts: Collected::new() }
    }

    fn job(&self) -> Job {
        let (tape, counts) = (self.tape.clone(), &self.counts);
        stream!({
            source(tape)
                .key_by(|key| *key)
                .expire_after_processing_time(days(1))
                .fold(0, |count: &mut u32, _| *count += 1)
                .uid("count")
                .sink(collect(counts));
        })
    }

    fn start(&mut self, parallelism: usize, budget: Option<usize>) -> SteppedJob {
        self.rig.settings.state_memory = budget;
        self.rig.start(&self.job(), parallelism).unwrap()
    }

    /// Sends each of the keys once more, and expects this count for it.
    #[track_caller]
    fn expect(&self, run: &mut SteppedJob, keys: Range<u32>, count: u32) {
        self.counts.take_sorted();
        self.tape.append(keys.clone());
        run.settle().unwrap();
        assert_eq!(self.counts.take_sorted(), Vec::from_iter(keys.map(|key| (key, count))));
    }
}

/// The runs below a `--state-dir`.
fn runs_in(folder: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries(folder).flat_map(|folder| entries(&folder)).collect()
}

#[test]
fn a_checkpoint_restores_at_any_parallelism_with_or_without_a_budget_however_it_was_taken() {
    let mut counting = Counting::new();
    let starts =
        [(2, BUDGET), (3, BUDGET), (1, BUDGET), (2, None), (3, Some(1)), (2, Some(1 << 30)), (4, None), (1, BUDGET)];
    for (count, (parallelism, budget)) in (2..).step_by(2).zip(starts) {
        let mut run = counting.start(parallelism, budget);
        counting.expect(&mut run, 0..KEYS, count);
        counting.rig.checkpoint(&mut run);
        counting.expect(&mut run, 0..KEYS / 2, count + 1);
        counting.rig.checkpoint(&mut run);
        counting.expect(&mut run, KEYS / 2..KEYS, count + 1);
        counting.rig.checkpoint(&mut run);
        counting.rig.latest().verify().unwrap();
    }
}

#[test]
fn a_checkpoint_stores_only_new_runs_also_after_a_restore() {
    let mut counting = Counting::new();
    let mut run = counting.start(1, BUDGET);
    counting.rig.checkpoint(&mut run);
    // The first checkpoint's own run may set a merge off.
    counting.rig.checkpoint(&mut run);
    let all = counting.rig.latest().bytes();
    assert!(counting.rig.checkpoint(&mut run) < all / 100);
    counting.expect(&mut run, 0..KEYS / 100, 2);
    assert!(counting.rig.checkpoint(&mut run) < all * 3 / 100);

    drop(run);
    let mut run = counting.start(1, BUDGET);
    assert!(counting.rig.checkpoint(&mut run) < all / 10);
    counting.expect(&mut run, KEYS / 100..KEYS, 2);
}

#[test]
fn a_savepoint_has_its_own_copy_of_each_run() {
    let mut counting = Counting::new();
    let run = counting.start(2, BUDGET);
    let savepoint = counting.rig.savepoint(run);
    counting.rig = Rig::new();
    counting.rig.config().restore = Some(savepoint);
    let mut run = counting.start(3, BUDGET);
    counting.rig.checkpoint(&mut run);
    counting.rig.latest().verify().unwrap();
    counting.expect(&mut run, 0..KEYS, 2);
}

#[test]
fn timers_on_disk_fire_after_a_restore_and_the_emptied_store_leaves_no_file() {
    let (mut counting, cache) = (Counting::new(), tempfile::tempdir().unwrap());
    counting.rig.settings.state_dir = Some(cache.path().into());
    let mut run = counting.start(2, BUDGET);
    counting.rig.clock.advance(hours(12));
    counting.expect(&mut run, 0..KEYS / 2, 2);
    counting.rig.checkpoint(&mut run);
    drop(run);

    let mut run = counting.start(3, BUDGET);
    counting.rig.clock.advance(hours(13));
    run.settle().unwrap();
    counting.expect(&mut run, 0..KEYS / 2, 3);
    counting.expect(&mut run, KEYS / 2..KEYS, 1);
    assert!(!runs_in(cache.path()).is_empty());
    counting.rig.clock.advance(days(2));
    counting.rig.checkpoint(&mut run);
    assert_eq!(runs_in(cache.path()), [] as [PathBuf; 0]);
}

#[cfg(unix)]
#[test]
fn local_checkpoints_link_the_runs_and_outlive_the_state_folder() {
    use std::os::unix::fs::MetadataExt;
    let (mut counting, folder) = (Counting::new(), tempfile::tempdir().unwrap());
    let cache = folder.path().join("cache");
    counting.rig.use_storage(LocalStorage::new(folder.path().join("checkpoints")));
    counting.rig.settings.state_dir = Some(cache.clone());
    let mut run = counting.start(2, BUDGET);
    counting.rig.checkpoint(&mut run);
    assert!(runs_in(&cache).iter().any(|run| run.metadata().unwrap().nlink() == 2));

    counting.expect(&mut run, 0..KEYS, 2);
    std::fs::remove_dir_all(&cache).unwrap();
    counting.rig.checkpoint(&mut run);
    counting.expect(&mut run, 0..KEYS, 3);
    counting.rig.checkpoint(&mut run);
    drop(run);

    std::fs::remove_dir_all(&cache).unwrap();
    let mut run = counting.start(3, BUDGET);
    assert!(runs_in(&cache).iter().any(|run| run.metadata().unwrap().nlink() > 1));
    counting.expect(&mut run, 0..KEYS, 4);
}

#[test]
fn a_damaged_run_is_named_and_the_job_resumes_from_its_checkpoint() {
    let (mut counting, cache) = (Counting::new(), tempfile::tempdir().unwrap());
    counting.rig.settings.state_dir = Some(cache.path().into());
    let mut run = counting.start(1, BUDGET);
    counting.rig.checkpoint(&mut run);
    let largest = runs_in(cache.path()).into_iter().max_by_key(|run| run.metadata().unwrap().len()).unwrap();
    let mut bytes = std::fs::read(&largest).unwrap();
    bytes[100] ^= 1;
    std::fs::write(&largest, bytes).unwrap();
    counting.tape.append(0..KEYS);
    let error = run.settle().unwrap_err();
    assert_has(&error, &format!("the state file {} is damaged", largest.display()));
    assert!(error.is_transient());

    drop(run);
    let mut run = counting.start(1, BUDGET);
    counting.expect(&mut run, 0..KEYS, 3);
}

#[test]
fn a_state_folder_that_cannot_be_made_is_named_at_the_start() {
    let (mut counting, file) = (Counting::new(), tempfile::NamedTempFile::new().unwrap());
    (counting.rig.settings.state_memory, counting.rig.settings.state_dir) = (Some(1 << 30), Some(file.path().into()));
    let error = counting.rig.start(&counting.job(), 1).err().unwrap();
    assert_has(&error, &format!("cannot keep state in {}", file.path().display()));
    assert_has(&error, "--state-dir");
}

#[test]
fn runs_that_were_saved_with_other_types_are_refused_before_the_job_starts() {
    let mut counting = Counting::new();
    let mut run = counting.start(2, BUDGET);
    counting.rig.checkpoint(&mut run);
    let (tape, texts) = (counting.tape.clone(), Collected::new());
    let changed = stream!({
        source(tape)
            .key_by(|key| *key)
            .fold(String::new(), |text, _| text.push('x'))
            .uid("count")
            .sink(collect(&texts));
    });
    assert!(counting.rig.start(&changed, 2).is_err());
    counting.expect(&mut run, 0..KEYS, 2);
    counting.rig.checkpoint(&mut run);
}

/// Emits each key's count when anything is broadcast, and forgets the odd keys.
#[derive(Clone)]
struct Report;

type Counted<'a> = KeyedContext<'a, u32, (u32, u32)>;

impl BroadcastProcess for Report {
    type Key = u32;
    type In = u32;
    type Broadcast = ();
    type Out = (u32, u32);
    type State = u32;
    type Shared = ();

    fn on_record(&self, _: u32, count: &mut Option<u32>, _: &(), _: &mut Counted) -> Result {
        *count.get_or_insert(0) += 1;
        Ok(())
    }

    fn on_broadcast(&self, _: &(), _: &mut (), _: &mut Context<(u32, u32)>) -> Result<Visit> {
        Ok(Visit::AllKeys)
    }

    fn on_visit(&self, _: &(), count: &mut Option<u32>, _: &(), context: &mut Counted) -> Result {
        let key = *context.key();
        context.emit((key, count.unwrap_or(0)));
        count.take_if(|_| key % 2 == 1);
        Ok(())
    }
}

#[test]
fn a_visit_sees_each_key_once_wherever_it_is() {
    let fragment = stream!(|keys: Stream<u32>, requests: Stream<()>| {
        keys.key_by(|key| *key).connect(requests.broadcast()).co_process(Report)
    });
    let (driver, (keys, requests), output) = Driver::setup().with_state_memory(10_000).start(fragment).unwrap();
    for key in (0..1000).chain(0..500) {
        keys.push(key, 0);
    }
    let counts = (0..1000).map(|key| (key, 1 + u32::from(key < 500)));
    assert_eq!(driver.stats().keys, 1000);
    requests.push_untimed(());
    assert_eq!(sorted(output.records().unwrap()), Vec::from_iter(counts.clone()));
    assert_eq!(driver.stats().keys, 500);
    requests.push_untimed(());
    assert_eq!(sorted(output.records().unwrap()), Vec::from_iter(counts.step_by(2)));
}
