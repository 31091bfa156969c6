//! Files are known by their content, so they can be moved, replaced and deleted.

use crate::file_following::append;
use crate::support::{Rig, folder_of, read, stepped, stop};
use millstream::prelude::*;
use millstream_engine::host::{SteppedJob, check_restore};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Once,
    Watch,
    Follow,
}

struct Site {
    top: TempDir,
    out: Collected<String>,
    rig: Rig,
}

impl Site {
    fn with(files: &[(&str, &str)]) -> Site {
        Site { top: folder_of(files), out: Collected::new(), rig: stepped(1) }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.top.path().join(name)
    }

    fn job(&self, input: &str, mode: Mode) -> Job {
        let lines = files::lines(self.path(input));
        let lines = match mode {
            Mode::Once => lines.boxed(),
            Mode::Watch => lines.watch().boxed(),
            Mode::Follow => lines.follow().boxed(),
        };
        stream!({
            source(lines).uid("lines").sink(collect(&self.out));
        })
    }

    fn start(&mut self, input: &str, mode: Mode, parallelism: usize) -> SteppedJob {
        let job = self.job(input, mode);
        self.rig.start(&job, parallelism)
    }

    fn news(&self, run: &mut SteppedJob) -> String {
        self.rig.tick(run).unwrap();
        self.out.take_sorted().join(" ")
    }

    /// Moves a whole file into place.
    fn put(&self, name: &str, text: &str) {
        fs::write(self.path("staged"), text).and_then(|()| fs::rename(self.path("staged"), self.path(name))).unwrap();
    }

    fn refusal(&self, input: &str, mode: Mode) -> Option<String> {
        let report = check_restore(self.job(input, mode).pipeline().unwrap(), &self.rig.settings).unwrap();
        report.verdict().err().map(|error| error.to_string())
    }
}

fn copy_and_delete(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
    fs::remove_dir_all(from).unwrap();
}

#[test]
fn a_folder_that_is_renamed_or_copied_while_the_job_is_down_gives_each_line_once() {
    let moves: [fn(&Path, &Path); 2] = [|from, to| fs::rename(from, to).unwrap(), copy_and_delete];
    let lines = |file: &str| String::from_iter((0..5).map(|n| format!("{file}{n}\n")));
    let expected = Vec::from_iter(["a", "b", "c"].map(lines).concat().lines().map(String::from));
    for (mode, relocate) in [Mode::Once, Mode::Watch, Mode::Follow].into_iter().flat_map(|m| moves.map(|r| (m, r))) {
        for steps in (0..60).step_by(3) {
            let mut site = Site::with(&[("in/a", &lines("a")), ("in/b", &lines("b")), ("in/c", &lines("c"))]);
            let job = site.job("in", mode);
            site.rig.interrupt(&job, 2, steps);
            relocate(&site.path("in"), &site.path("moved"));
            assert_eq!(site.refusal("moved", mode), None);
            let job = site.job("moved", mode);
            match mode {
                Mode::Once => site.rig.finish(&job, 3),
                _ => {
                    let mut run = site.rig.start(&job, 3);
                    site.rig.tick(&mut run).unwrap();
                }
            }
            assert_eq!(site.out.take_sorted(), expected, "{mode:?} after {steps} steps");
        }
    }
}

#[test]
fn a_named_log_is_followed_to_its_new_folder_with_what_was_rotated_meanwhile() {
    let mut site = Site::with(&[("in/app.log.1", "old\n"), ("in/app.log", "a\n")]);
    let mut run = site.start("in/app.log", Mode::Follow, 2);
    assert_eq!(site.news(&mut run), "a");
    stop(run);
    fs::rename(site.path("in"), site.path("moved")).unwrap();
    append(&site.path("moved/app.log"), "b\n");
    fs::rename(site.path("moved/app.log"), site.path("moved/app-2025-03-01-1.log")).unwrap();
    site.put("moved/app.log", "c\n");
    let mut run = site.start("moved/app.log", Mode::Follow, 3);
    assert_eq!(site.news(&mut run), "b c");
}

#[test]
fn a_half_read_file_that_has_gone_is_refused_by_the_check_as_by_the_start() {
    for mode in [Mode::Once, Mode::Watch, Mode::Follow] {
        let mut site = Site::with(&[("in/a", &"line\n".repeat(100))]);
        let job = site.job("in", mode);
        site.rig.interrupt(&job, 1, 20);
        assert!((1..100).contains(&site.out.take().len()));
        site.put("in/other", "other\n");
        fs::rename(site.path("in/a"), site.path("away")).unwrap();
        let refusal = site.refusal("in", mode).unwrap();
        assert_eq!(refusal.matches("in/a").count(), 1, "{refusal}");
        let error = site.rig.try_start(&job, 2).err().unwrap();
        assert!(error.to_string().contains("in/a") && !error.is_transient(), "{error}");
        fs::rename(site.path("away"), site.path("in/b")).unwrap();
        let mut run = site.rig.start(&job, 2);
        assert!(site.news(&mut run).ends_with("line other"), "{mode:?}");
    }
}

#[test]
fn a_finished_input_may_be_deleted() {
    let mut site = Site::with(&[("a", "a\n"), ("b", &"b\n".repeat(100))]);
    let job = stream!({
        source(files::lines([site.path("a"), site.path("b")])).sink(collect(&site.out));
    });
    site.rig.interrupt(&job, 2, 30);
    fs::remove_file(site.path("a")).unwrap();
    site.rig.finish(&job, 1);
    assert_eq!(site.out.take_sorted().concat(), format!("a{}", "b".repeat(100)));
}

#[test]
fn a_watched_name_that_comes_back_is_read_and_a_file_that_comes_back_is_not() {
    let mut site = Site::with(&[("in/export", "monday\n")]);
    let mut run = site.start("in", Mode::Watch, 3);
    assert_eq!(site.news(&mut run), "monday");
    site.put("in/export", "tuesday\n");
    assert_eq!(site.news(&mut run), "tuesday");
    fs::rename(site.path("in/export"), site.path("away")).unwrap();
    assert_eq!(String::from_iter((0..1100).map(|_| site.news(&mut run))), "");
    fs::rename(site.path("away"), site.path("in/export")).unwrap();
    assert_eq!(site.news(&mut run), "");
    stop(run);
    site.put("in/export", "wednesday\n");
    let mut run = site.start("in", Mode::Watch, 2);
    assert_eq!(site.news(&mut run), "wednesday");
}

#[test]
fn an_upload_that_grows_and_is_renamed_is_read_once_and_its_twin_is_read_too() {
    let mut site = Site::with(&[("in/x.tmp", "a\n")]);
    let mut run = site.start("in", Mode::Watch, 3);
    assert_eq!(site.news(&mut run), "a");
    append(&site.path("in/x.tmp"), "b\n");
    assert_eq!(site.news(&mut run), "b");
    append(&site.path("in/x.tmp"), "c\n");
    fs::rename(site.path("in/x.tmp"), site.path("in/x")).unwrap();
    assert_eq!(site.news(&mut run), "c");
    stop(run);
    let mut run = site.start("in", Mode::Watch, 2);
    assert_eq!(site.news(&mut run), "");
    assert!(!site.rig.said().contains("warning"), "{}", site.rig.said());
    site.put("in/y", "a\nb\nc\n");
    assert_eq!(site.news(&mut run), "a b c");
}

#[test]
fn a_watched_file_that_was_found_within_a_line_is_reported() {
    let mut site = Site::with(&[("in/x", "a\nb")]);
    let mut run = site.start("in", Mode::Watch, 1);
    site.news(&mut run);
    append(&site.path("in/x"), "c\nd\n");
    assert_eq!(site.news(&mut run), "d");
    assert!(site.rig.said().contains("x grew after it was found with 3 bytes, which was within a line"));
}

#[test]
fn a_pattern_enters_a_hidden_folder_only_if_it_names_one() {
    let site = Site::with(&[("out/a.txt", "a\n"), ("out/_temporary/0/a.txt", "b\n")]);
    assert_eq!(read(files::lines(site.path("out/**/*.txt")), 1).unwrap(), ["a"]);
    assert_eq!(read(files::lines(site.path("out/_*/**/*.txt")), 1).unwrap(), ["b"]);
}

#[test]
fn a_finished_job_is_not_restored_with_a_source_that_now_watches() {
    let mut site = Site::with(&[("in/a", "a\n")]);
    let job = site.job("in", Mode::Once);
    site.rig.finish(&job, 1);
    let storage = site.rig.settings.checkpoints.take().unwrap().storage;
    site.rig = stepped(1);
    let finished = millstream_engine::checkpoint::Stored::latest(storage).unwrap();
    site.rig.settings.checkpoints.as_mut().unwrap().restore = Some(finished);
    assert!(site.refusal("in", Mode::Watch).unwrap().contains("the last checkpoint of a finished job"));
    let error = site.start("in", Mode::Watch, 2).settle().unwrap_err();
    assert!(error.to_string().contains("the last checkpoint of a finished job"), "{error}");
}
