//! Files that grow, and are rotated, cut and deleted.

use crate::support::{Rig, folder_of, gzip, stepped, stop};
use millstream::prelude::*;
use millstream::runtime::checkpoint::{Fault, MemoryStorage, Operation};
use millstream_engine::host::SteppedJob;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};
use tempfile::TempDir;

pub fn append(path: &Path, text: &str) {
    File::options().append(true).create(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

struct Logs {
    folder: TempDir,
    out: Collected<String>,
    job: Job,
    rig: Rig,
}

impl Logs {
    /// Follows `name` in a folder of `files`, or the folder itself.
    fn new(name: &str, files: &[(&str, &str)]) -> Logs {
        let (folder, out) = (folder_of(files), Collected::new());
        let job = stream!({
            source(files::lines(folder.path().join(name)).follow()).uid("logs").sink(collect(&out));
        });
        Logs { folder, out, job, rig: stepped(1) }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn start(&mut self, parallelism: usize) -> SteppedJob {
        self.rig.start(&self.job, parallelism)
    }

    /// The lines that have come since the last call.
    fn news(&self, run: &mut SteppedJob) -> String {
        self.rig.tick(run).unwrap();
        self.out.take().join(" ")
    }

    fn rotate(&self, new_content: &str) {
        for (from, to) in [("app.log.1", "app.log.2"), ("app.log", "app.log.1")] {
            let _ = fs::rename(self.path(from), self.path(to));
        }
        append(&self.path("app.log"), new_content);
    }
}

#[test]
fn one_file_at_parallelism_four_fires_windows_and_is_named_when_it_holds_the_last() {
    let (folder, out, mut rig) = (folder_of(&[("app.log", "1\n2\n11\n")]), Collected::new(), stepped(4));
    let log = folder.path().canonicalize().unwrap().join("app.log");
    let job = stream!({
        let times = source(files::jsonl::<i64>(&log).follow().watermarks(|time| *time, monotonous()));
        times
            .key_by(|_| 0u8)
            .window(tumbling(millis(10)))
            .aggregate(count())
            .map(|r| (r.window.start, r.value))
            .sink(collect(&out));
    });
    let mut run = rig.start(&job, 4);
    rig.tick(&mut run).unwrap();
    assert_eq!(out.take(), [(0, 2)]);
    append(&log, "12\n25\n");
    (0..100).for_each(|_| rig.tick(&mut run).unwrap());
    assert_eq!((out.take(), run.has_ended()), (vec![(10, 2)], false));
    rig.settings.metrics.request();
    run.settle().unwrap();
    let splits = rig.settings.metrics.latest().subtasks.into_iter().filter_map(|s| s.origin).flat_map(|o| o.splits);
    let holders = Vec::from_iter(splits.map(|split| (PathBuf::from(split.id), split.watermark)));
    assert_eq!(holders, [(log, Some(24))]);
}

#[test]
fn an_unfinished_line_is_held_back_also_through_a_restore() {
    let mut logs = Logs::new("app.log", &[("app.log", "a\nb")]);
    let mut run = logs.start(1);
    assert_eq!(logs.news(&mut run), "a");
    append(&logs.path("app.log"), "c");
    assert_eq!(logs.news(&mut run), "");
    stop(run);
    append(&logs.path("app.log"), "d\ne");
    let mut run = logs.start(2);
    assert_eq!(logs.news(&mut run), "bcd");
    logs.rotate("");
    append(&logs.path("app.log.1"), "f");
    assert_eq!(logs.news(&mut run), "");
    append(&logs.path("app.log"), "g\n");
    assert_eq!(logs.news(&mut run), "ef g");
}

#[test]
fn every_kind_of_rotation_gives_each_line_once_whether_the_job_runs_or_is_down() {
    let rotations: [fn(&Logs, &str); 4] = [
        Logs::rotate,
        |logs, new| {
            fs::copy(logs.path("app.log"), logs.path("app.log.1")).unwrap();
            fs::write(logs.path("app.log"), new).unwrap();
        },
        |logs, new| {
            fs::write(logs.path("app.log.1.gz"), gzip(&fs::read(logs.path("app.log")).unwrap())).unwrap();
            fs::write(logs.path("app.log"), new).unwrap();
        },
        |logs, new| {
            fs::rename(logs.path("app.log"), logs.path("app.log-20250301")).unwrap();
            append(&logs.path("app.log"), new);
        },
    ];
    for (kind, rotate) in rotations.iter().enumerate() {
        for (name, is_down) in [("app.log", false), ("app.log", true), ("", false), ("", true)] {
            let mut logs = Logs::new(name, &[("app.log", "start\na\n")]);
            let mut run = logs.start(2);
            assert_eq!(logs.news(&mut run), "start a");
            let mut running = Some(run);
            running.take_if(|_| is_down).into_iter().for_each(stop);
            append(&logs.path("app.log"), "b\n");
            rotate(&logs, "start\nc\nlonger than before\n");
            let mut run = running.unwrap_or_else(|| logs.start(3));
            assert_eq!(logs.news(&mut run), "b start c longer than before", "{kind} {name:?} {is_down}");
            assert_eq!(logs.news(&mut run), "");
        }
    }
}

#[test]
fn a_copy_waits_for_its_original_to_be_cut_and_compressing_it_repeats_nothing() {
    let mut logs = Logs::new("", &[("app.log", "a\n")]);
    let mut run = logs.start(1);
    fs::copy(logs.path("app.log"), logs.path("app.log.1")).unwrap();
    assert_eq!(logs.news(&mut run), "a");
    fs::write(logs.path("app.log"), "b\n").unwrap();
    assert_eq!(logs.news(&mut run), "b");
    fs::write(logs.path("app.log.1.gz"), gzip(b"a\n")).unwrap();
    assert_eq!(logs.news(&mut run), "");
    fs::remove_file(logs.path("app.log.1")).unwrap();
    fs::write(logs.path("app.log"), "c\n").unwrap();
    assert_eq!(logs.news(&mut run), "c");
}

#[test]
fn a_finished_file_is_deleted_and_the_log_rotated_twice_while_the_job_is_down() {
    for (name, first) in [("", "a old"), ("app.log", "a")] {
        let mut logs = Logs::new(name, &[("app.log.1", "old\n"), ("app.log", "a\n"), ("done.log", "")]);
        let mut run = logs.start(2);
        logs.rig.tick(&mut run).unwrap();
        assert_eq!(logs.out.take_sorted().join(" "), first);
        append(&logs.path("done.log"), "x\n");
        logs.news(&mut run);
        stop(run);
        ["done.log", "app.log.1"].iter().for_each(|name| fs::remove_file(logs.path(name)).unwrap());
        append(&logs.path("app.log"), "b\n");
        logs.rotate("c\n");
        logs.rotate("d\n");
        let mut run = logs.start(3);
        assert_eq!(logs.news(&mut run), "b c d");
        assert_eq!(logs.news(&mut run), "");
    }
}

#[test]
fn a_half_read_file_that_is_deleted_while_the_job_is_down_is_an_error_unless_gaps_are_allowed() {
    let mut logs = Logs::new("", &[("app.log", &"line\n".repeat(100))]);
    logs.rig.interrupt(&logs.job, 1, 20);
    assert!((1..100).contains(&logs.out.take().len()));
    fs::remove_file(logs.path("app.log")).unwrap();
    append(&logs.path("app.log"), "new\n");
    let error = logs.rig.try_start(&logs.job, 2).err().unwrap();
    assert!(
        error.to_string().contains("app.log was deleted, cut or replaced after line") && !error.is_transient(),
        "{error}"
    );
    logs.job = stream!({
        source(files::lines(logs.path("")).follow().allow_gaps()).uid("logs").sink(collect(&logs.out));
    });
    let mut run = logs.start(2);
    assert_eq!(logs.news(&mut run), "new");
    assert!(logs.rig.said().contains("before its end had been read"));
}

#[test]
fn a_file_that_is_deleted_while_open_is_read_to_its_end_and_its_name_may_come_back() {
    let mut logs = Logs::new("", &[("a.log", "a\n")]);
    let mut run = logs.start(2);
    assert_eq!(logs.news(&mut run), "a");
    append(&logs.path("a.log"), "b\nc");
    fs::remove_file(logs.path("a.log")).unwrap();
    assert_eq!(Vec::from_iter((0..30).map(|_| logs.news(&mut run))).concat(), "bc");
    append(&logs.path("a.log"), "a\n");
    assert_eq!(logs.news(&mut run), "a");
}

#[test]
fn a_file_renamed_into_another_log_is_an_error_and_a_missing_one_too() {
    let mut logs = Logs::new("", &[("a.tmp", "a\n")]);
    let mut run = logs.start(1);
    logs.news(&mut run);
    fs::rename(logs.path("a.tmp"), logs.path("a.log")).unwrap();
    let error = (0..30).try_for_each(|_| logs.rig.tick(&mut run)).unwrap_err().to_string();
    assert!(error.contains("a.tmp was renamed to"), "{error}");
    let error = Logs::new("b.log", &[("a.log", "")]).start(1).settle().unwrap_err().to_string();
    assert!(error.contains("b.log does not exist"), "{error}");
}

#[test]
fn each_rotated_csv_file_has_its_own_header_and_a_quoted_cell_may_arrive_in_pieces() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Row {
        n: u8,
        text: String,
    }
    let (folder, out, mut rig) = (folder_of(&[("rows.csv", "n,te")]), Collected::new(), stepped(4));
    let log = folder.path().join("rows.csv");
    let job = stream!({
        source(files::csv::<Row>(&log).follow()).map(|row| (row.n, row.text)).sink(collect(&out));
    });
    let mut run = rig.start(&job, 1);
    for piece in ["xt\n1,\"a\n", "b\"\n"] {
        rig.tick(&mut run).unwrap();
        append(&log, piece);
    }
    fs::rename(&log, folder.path().join("rows.csv.1")).unwrap();
    append(&log, "text;n\nc;2\n");
    rig.tick(&mut run).unwrap();
    assert_eq!(out.take(), [(1, "a\nb".into()), (2, "c".into())]);
}

#[test]
fn more_logs_than_stay_open_are_all_followed() {
    let mut logs = Logs::new("", &[(".keep", "")]);
    logs.rig.settings.batch_records = 2;
    let mut run = logs.start(1);
    for round in 0..2 {
        let lines = |file| [0, 1, 2].map(|line| format!("{round}-{file:03}-{line}"));
        (0..200).for_each(|file| append(&logs.path(&format!("{file}.log")), &(lines(file).join("\n") + "\n")));
        logs.rig.tick(&mut run).unwrap();
        assert_eq!(logs.out.take_sorted(), Vec::from_iter((0..200).flat_map(lines)));
    }
}

#[test]
fn seeded_writes_rotations_and_restores_give_each_line_once_and_in_order() {
    for seed in 0..40 {
        let (mut random, mut logs) = (fastrand::Rng::with_seed(seed), Logs::new("app.log", &[("app.log", "")]));
        let (mut run, mut written, mut rotations) = (logs.start(1), 0, 0);
        logs.rig.tick(&mut run).unwrap();
        for _ in 0..60 {
            let rotated = logs.path(&format!("app.log-2025{rotations:04}"));
            match random.u8(0..10) {
                kind @ 0..2 => {
                    let live = logs.path("app.log");
                    if kind == 0 { fs::rename(&live, rotated) } else { fs::copy(&live, rotated).map(drop) }.unwrap();
                    fs::write(live, "").unwrap();
                    rotations += 1;
                }
                2 => {
                    stop(run);
                    run = logs.start(random.usize(1..4));
                }
                3..6 => {
                    logs.rig.clock.advance(millis(random.i64(0..400)));
                    (0..random.u8(0..8)).for_each(|_| _ = run.step());
                }
                _ => {
                    let lines = written..written + random.u32(1..5);
                    written = lines.end;
                    append(&logs.path("app.log"), &String::from_iter(lines.map(|n| format!("{n}\n"))));
                }
            }
        }
        assert_eq!(logs.news(&mut run), Vec::from_iter((0..written).map(|n| n.to_string())).join(" "), "seed {seed}");
    }
}

#[test]
fn no_line_that_was_read_is_lost_to_a_crash_at_any_step_and_a_rotation() {
    let mut outcomes = [0, 0];
    for steps in 0..40 {
        let mut logs = Logs::new("app.log", &[("app.log.1", "old\n"), ("app.log", "a\nb\nc\n")]);
        let mut run = logs.start(2);
        (0..steps).for_each(|_| _ = run.step());
        run.kill();
        let has_read = !logs.out.take().is_empty();
        logs.rotate("d\n");
        let mut run = logs.start(1);
        let lines = logs.news(&mut run);
        let is_warned = logs.rig.said().contains("took no checkpoint, so this one starts after");
        assert!(lines == "a b c d" || (lines == "d" && !has_read && is_warned), "after {steps} steps: {lines}");
        outcomes[usize::from(has_read)] += 1;
    }
    assert!(!outcomes.contains(&0), "{outcomes:?}");
}

#[test]
fn a_start_that_could_not_be_saved_is_tried_again_long_before_the_next_interval() {
    static IS_DOWN: AtomicBool = AtomicBool::new(false);
    let mut logs = Logs::new("app.log", &[("app.log", "a\n")]);
    let fault =
        |operation, _: &str| (operation == Operation::Publish && IS_DOWN.load(Relaxed)).then_some(Fault::Refused);
    logs.rig.settings.checkpoints.as_mut().unwrap().storage = Arc::new(MemoryStorage::default().with_faults(fault));
    let mut run = logs.start(1);
    IS_DOWN.store(true, Relaxed);
    assert_eq!(logs.news(&mut run), "");
    IS_DOWN.store(false, Relaxed);
    assert_eq!(String::from_iter((0..10).map(|_| logs.news(&mut run))), "a");
}

#[test]
fn a_log_that_has_long_been_quiet_is_read_on_when_it_grows_or_is_rotated() {
    let mut logs = Logs::new("app.log", &[("app.log", "1\n2")]);
    let (mut run, log) = (logs.start(1), logs.path("app.log"));
    let mut news_and_silence = || {
        let news = logs.news(&mut run);
        let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
        File::options().append(true).open(&log).and_then(|file| file.set_modified(long_ago)).unwrap();
        assert_eq!([(); 3].map(|()| logs.news(&mut run)), ["", "", ""]);
        news
    };
    assert_eq!(news_and_silence(), "1");
    append(&log, "\n3");
    assert_eq!(news_and_silence(), "2");
    fs::rename(&log, logs.path("app.log.1")).unwrap();
    append(&log, "4\n");
    assert_eq!(news_and_silence(), "3 4");
}

/// Gives a file a time of its own, since the file system's clock is slower than the test.
fn date(path: &Path, seconds: u64) {
    let time = UNIX_EPOCH + Duration::from_secs(seconds);
    File::options().append(true).open(path).and_then(|file| file.set_modified(time)).unwrap();
}

#[test]
fn a_log_that_is_rotated_twice_to_names_of_any_style_gives_each_line_once() {
    for style in ["app-2025-03-01-#.log", "app.#.log", "app_2025030#.log.gz", "app.log.bak#", "old-app-#"] {
        for is_down in [false, true] {
            let name = |number: u64| style.replace('#', &number.to_string());
            let mut logs = Logs::new("app.log", &[("app.log", "a\n"), (&name(1), "old\n"), ("app-eu.log", "a\nx\n")]);
            date(&logs.path(&name(1)), 1);
            let mut run = logs.start(2);
            assert_eq!(logs.news(&mut run), "a");
            let mut running = Some(run);
            running.take_if(|_| is_down).into_iter().for_each(stop);
            append(&logs.path("app.log"), "b\n");
            for (number, next) in [(2, "c\n"), (3, "d\n")] {
                let (live, rotated) = (logs.path("app.log"), logs.path(&name(number)));
                match style.ends_with(".gz") {
                    true => fs::write(rotated, gzip(&fs::read(&live).unwrap())).and_then(|()| fs::remove_file(&live)),
                    false => fs::rename(&live, rotated),
                }
                .unwrap();
                append(&live, next);
            }
            let mut run = running.unwrap_or_else(|| logs.start(3));
            assert_eq!(logs.news(&mut run), "b c d", "{style} {is_down}");
            stop(run);
            fs::remove_file(logs.path(&name(2))).unwrap();
            append(&logs.path("app.log"), "e\n");
            let mut run = logs.start(1);
            assert_eq!(logs.news(&mut run), "e", "{style} {is_down}");
        }
    }
}

#[test]
fn a_file_that_is_renamed_within_a_followed_folder_while_the_job_is_down_is_read_on() {
    let mut logs = Logs::new("", &[("app.log", "a\n")]);
    let mut run = logs.start(2);
    assert_eq!(logs.news(&mut run), "a");
    stop(run);
    append(&logs.path("app.log"), "b\n");
    fs::rename(logs.path("app.log"), logs.path("app-2025-03-01-1.log")).unwrap();
    append(&logs.path("app.log"), "c\n");
    let mut run = logs.start(3);
    logs.rig.tick(&mut run).unwrap();
    assert_eq!(logs.out.take_sorted(), ["b", "c"]);
}

#[test]
fn a_rotation_that_has_left_no_trace_is_reported_and_a_rule_settles_it() {
    let mut logs = Logs::new("app.log", &[("app.log", "")]);
    let mut run = logs.start(1);
    logs.news(&mut run);
    stop(run);
    append(&logs.path("app.log"), "a\n");
    fs::rename(logs.path("app.log"), logs.path("app-1.log")).unwrap();
    append(&logs.path("app.log"), "b\n");
    let mut run = logs.start(1);
    assert_eq!(logs.news(&mut run), "b");
    assert!(logs.rig.said().contains("app-1.log is not read; if it was rotated out of"));
    stop(run);
    let input = files::lines(logs.path("app.log")).follow();
    logs.job = stream!({
        source(input.rotated_from(|name| name.starts_with("app-").then(|| "app.log".into())))
            .uid("logs")
            .sink(collect(&logs.out));
    });
    let mut run = logs.start(1);
    assert_eq!(logs.news(&mut run), "a");
}

#[test]
fn numbered_files_that_all_grow_are_reported_and_a_rule_settles_it() {
    for (names, has_rule, expected) in [
        (["worker.0", "worker.1"], false, "disk hello| is full"),
        (["worker.0", "worker.1"], true, "hello|disk is full"),
        (["host-10.0.0.1", "host-10.0.0.2"], false, "hello|disk is full"),
    ] {
        let mut logs = Logs::new("", &[(names[0], "disk"), (names[1], "hello\n")]);
        date(&logs.path(names[0]), 1);
        let input = files::lines(logs.path("")).follow();
        let input = if has_rule { input.rotated_from(|_| None) } else { input };
        logs.job = stream!({
            source(input).sink(collect(&logs.out));
        });
        let mut run = logs.start(1);
        let first = logs.news(&mut run);
        append(&logs.path(names[0]), " is full\n");
        assert_eq!(format!("{first}|{}", logs.news(&mut run)), expected);
        assert_eq!(logs.rig.said().contains("say so with `rotated_from`"), first != "hello");
    }
}

#[test]
fn a_writer_that_goes_on_at_its_old_offset_after_a_truncation_loses_nothing() {
    let mut logs = Logs::new("app.log", &[("app.log", "one\ntwo\n")]);
    let mut writer = File::options().write(true).open(logs.path("app.log")).unwrap();
    writer.seek(std::io::SeekFrom::End(0)).unwrap();
    let mut run = logs.start(1);
    assert_eq!(logs.news(&mut run), "one two");
    for (copy, line) in [("app.log-1", "three"), ("app.log-2", "four")] {
        writeln!(writer, "before {line}").unwrap();
        fs::copy(logs.path("app.log"), logs.path(copy)).and_then(|_| writer.set_len(0)).unwrap();
        writeln!(writer, "{line}").unwrap();
        assert_eq!(logs.news(&mut run), format!("before {line} {line}"));
        stop(run);
        run = logs.start(2);
    }
    assert_eq!(logs.news(&mut run), "");
    fs::write(logs.path("zeros"), [0; 100]).unwrap();
    let error = crate::support::read(files::lines(logs.path("zeros")), 1).unwrap_err();
    assert!(error.to_string().contains("nothing but zero bytes"), "{error}");
}
