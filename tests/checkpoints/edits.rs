//! Reads the state in savepoints, and writes new ones. The golden cases also pass through such a copy.

use crate::jobs::counts;
use crate::support::*;
use millstream::prelude::*;
use millstream::process::MapState;
use millstream::runtime::TimeDomain;
use millstream::savepoint::{KeyState, NewSavepoint, Savepoint};
use millstream_engine::checkpoint::Stored;
use millstream_io::storage::LocalStorage;
use std::path::{Path, PathBuf};

const SEEN: MapState<i64, bool> = MapState::new("seen");

/// Emits the number of different times that a key has had, and its label when a timer fires.
#[derive(Clone)]
struct Tracker;

impl KeyedProcess for Tracker {
    type Key = u32;
    type In = (u32, i64);
    type Out = String;
    type State = String;

    fn on_record(
        &self,
        (key, time): (u32, i64),
        _: &mut Option<String>,
        context: &mut KeyedContext<u32, String>,
    ) -> Result {
        SEEN.insert(context, &time, &true)?;
        let seen = SEEN.len(context)?;
        context.emit(format!("{key} has {seen}"));
        Ok(())
    }

    fn on_timer(&self, timer: Timer, label: &mut Option<String>, context: &mut KeyedContext<u32, String>) -> Result {
        context.emit(format!("{} at {}", label.take().unwrap_or_default(), timer.time));
        Ok(())
    }
}

fn job(tape: &Tape<(u32, i64)>, output: &Collected<String>) -> Job {
    stream!({
        let events = source(tape.clone().watermarks(|event| event.1, monotonous())).uid("in").key_by(|event| event.0);
        events
            .fold(0u64, |n, _| *n += 1)
            .uid("counts")
            .map(|(key, n)| format!("{key} is at {n}"))
            .sink(collect(output));
        events.process(Tracker).uid("tracker").sink(collect(output));
        events
            .window(tumbling(millis(100)))
            .aggregate(count())
            .uid("windows")
            .map(|result| format!("{} had {}", result.key, result.value))
            .sink(collect(output));
    })
}

/// A job that has stopped with a savepoint.
struct Stopped {
    rig: Rig,
    tape: Tape<(u32, i64)>,
    output: Collected<String>,
    savepoint: Savepoint,
    folder: tempfile::TempDir,
}

impl Stopped {
    fn new() -> Stopped {
        let (mut rig, folder, output) = (Rig::new(), tempfile::tempdir().unwrap(), Collected::new());
        let tape = Tape::new([(1, 10), (2, 20), (1, 30)]);
        rig.use_storage(LocalStorage::new(folder.path().join("state")));
        let run = rig.start(&job(&tape, &output), 2).unwrap();
        run.control().stop();
        let savepoint = Savepoint::open(end(run).savepoint.unwrap()).unwrap();
        output.take();
        Stopped { rig, tape, output, savepoint, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn go_on_from(&mut self, savepoint: &Path) -> Vec<String> {
        self.rig.config().restore = Some(Stored::at_path(savepoint).unwrap());
        self.tape.append([(1, 40), (2, 40)]);
        self.tape.end();
        end(self.rig.start(&job(&self.tape, &self.output), 3).unwrap());
        self.output.take_sorted()
    }
}

fn on_three_workers() -> Options {
    Options::default().with_parallelism(3)
}

#[test]
fn several_stages_are_edited_and_the_job_goes_on_in_its_own_folder() -> Result {
    let mut stopped = Stopped::new();
    let (old, new) = (&stopped.savepoint, NewSavepoint::based_on(&stopped.savepoint, stopped.path("new"))?);
    let (counts, new_counts) = (old.values::<u32, u64>("counts")?, new.replace("counts")?);
    let (windows, new_windows) = (old.windows::<u32, u64>("windows")?, new.replace("windows")?);
    let (tracked, new_tracked) = (old.keys::<u32>("tracker")?, new.replace("tracker")?);
    let edit = stream!({
        source(counts).map(|key| key.map(|count| count.map(|count| count * 100))).rebalance().sink(new_counts);
        source(windows).map(|key| key.map(|windows| windows.map(|_, count| count + 7))).sink(new_windows);
        source(tracked).filter(|state| state.key != 1).sink(new_tracked);
    });
    edit.run(&on_three_workers())?;
    let expected = ["1 had 10", "1 has 1", "1 is at 201", "2 had 9", "2 has 2", "2 is at 101"];
    assert_eq!(stopped.go_on_from(&stopped.path("new")), expected);

    let (original, counts) = (stopped.savepoint.values::<u32, u64>("counts")?, Collected::new());
    stream!({
        source(original).map(|key| (key.key, key.state)).sink(collect(&counts));
    })
    .run(&on_three_workers())?;
    assert_eq!(counts.take_sorted(), [(1, Some(2)), (2, Some(1))]);
    Ok(())
}

#[test]
fn a_new_job_is_filled_from_a_table_with_timers() -> Result {
    let mut stopped = Stopped::new();
    let new = NewSavepoint::empty(stopped.path("new"))?;
    let sink = new.fill(&job(&stopped.tape, &stopped.output), "tracker")?;
    let fill = stream!({
        source(iter([(8u32, "eight"), (9, "nine")]))
            .map(|(key, label)| {
                let mut state = KeyState::new(key, label.to_owned());
                state.set_timer(TimeDomain::Event, i64::from(key), ());
                state
            })
            .sink(sink);
    });
    fill.run(&on_three_workers())?;
    stopped.rig = Rig::new();
    let lines = stopped.go_on_from(&stopped.path("new"));
    assert_eq!(lines[lines.len() - 2..], ["eight at 8", "nine at 9"]);
    assert!(lines.contains(&"1 had 3".to_owned()), "{lines:?}");
    Ok(())
}

#[test]
fn a_checkpoint_is_read_through_its_deltas_and_its_runs() -> Result {
    for state_memory in [None, Some(1), Some(3000)] {
        let (mut rig, tape, folder) = (Rig::new(), Tape::new(0..300u32), tempfile::tempdir()?);
        rig.use_storage(LocalStorage::new(folder.path()));
        rig.settings.state_memory = state_memory;
        let job = stream!({
            source(tape.clone())
                .key_by(|key| *key)
                .expire_after_processing_time(millis(25))
                .fold(0u64, |count, _| *count += 1)
                .uid("counts")
                .sink(for_each(drop));
        });
        let mut run = rig.start(&job, 2)?;
        // The keys from 280 on expire, and those from 290 on come back.
        for keys in [0..280, 0..0, 0..20, 290..300] {
            rig.checkpoint(&mut run);
            rig.clock.advance(millis(if keys.len() > 20 { 20 } else { 3 }));
            run.settle()?;
            tape.append(keys);
        }
        rig.checkpoint(&mut run);
        let (saved, found) = (Savepoint::open(folder.path())?.values::<u32, u64>("counts")?, Collected::new());
        stream!({
            source(saved).map(|key| (key.key, key.state.unwrap())).sink(collect(&found));
        })
        .run(&on_three_workers())?;
        let latest = std::collections::BTreeMap::from_iter(counts((0..280).chain(0..280).chain(0..20).chain(290..300)));
        assert_eq!(found.take_sorted(), Vec::from_iter(latest));
    }
    Ok(())
}

#[test]
fn mistakes_are_named_and_leave_no_savepoint() -> Result {
    let stopped = Stopped::new();
    let (old, folder) = (&stopped.savepoint, stopped.path("new"));
    assert_has(old.values::<u32, u64>("count").unwrap_err(), "no state with the uid `count`; it has `in`, `counts`");
    assert_has(old.values::<String, u64>("counts").unwrap_err(), "keys of the form `u32`, but these are `string`");
    assert_has(old.values::<u32, u64>("windows").unwrap_err(), "`Savepoint::windows`");
    assert_has(old.keys::<u32>("in").unwrap_err(), "no state by key");
    assert_has(NewSavepoint::based_on(old, stopped.path("state")).unwrap_err(), "is not empty");

    let texts = old.values::<u32, String>("counts")?;
    let read = stream!({
        source(texts).sink(for_each(drop));
    });
    assert_has(
        read.run(&on_three_workers()).unwrap_err(),
        "in `counts` is no `core::option::Option<alloc::string::String>`",
    );

    for (uid, new_key, cause) in [("counts", 0, "the key 0 has come more than once"), ("tracker", 1, "cannot move")] {
        let (keys, sink) = (old.keys::<u32>(uid)?, NewSavepoint::based_on(old, &folder)?.replace(uid)?);
        let rekey = stream!({
            source(keys).map(move |state| state.map_key(|key| (key + 5) * new_key)).sink(sink);
        });
        assert_has(rekey.run(&on_three_workers()).unwrap_err(), cause);
        assert_eq!(std::fs::read_dir(&folder)?.count(), 0);
    }
    Ok(())
}
