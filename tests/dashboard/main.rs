//! The dashboard in a browser, and `/metrics` under promtool. They fail without those programs, so they run only by
//! name: `source .ci/install && cargo test --test dashboard`.

mod browser;
mod jobs;
mod reading;
mod states;
#[path = "../monitor/support.rs"]
mod support;
#[path = "../monitor/troubles.rs"]
mod troubles;

use browser::Browser;
use millstream::prelude::*;
use millstream::runtime::checkpoint::MemoryStorage;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use support::{AWKWARD_NAME, eventually, request, serve, watched};

fn with_everything(parallelism: usize) -> Options {
    let mut options = watched(parallelism);
    options.buffer_bytes = Some(16 << 10);
    options.checkpoints.storage = Some(Arc::new(MemoryStorage::default()));
    (options.checkpoints.checkpoint_interval, options.checkpoints.restart_delay) = (Some(seconds(1)), Some(millis(1)));
    (options.monitor.latency_interval, options.monitor.stalled_after) = (Some(millis(100)), Some(seconds(2)));
    options.monitor.backpressure_delay = Some(millis(10));
    options
}

#[test]
fn the_page_shows_the_graph_the_bottleneck_and_changing_figures() {
    let (_running, address) = serve(&jobs::three_tasks(), with_everything(2));
    let mut page = Browser::open(address);
    page.find(".task[data-task='0'].HIGH .badge", "HIGH");
    page.find(".stage.limit", "fraud-check");
    page.find(".finding", "fraud-check (tests/dashboard/jobs.rs:");
    assert_eq!((page.texts(".task").len(), page.texts(".edge").len()), (3, 2));
    assert_eq!(page.texts(".route"), ["rebalance", "by key"]);
    let figures = |page: &mut Browser| {
        let line = |chart| format!("document.querySelector('#{chart} path')?.getAttribute('d') ?? ''");
        [page.find(".tile", "Read").into(), page.evaluate(&line("throughput")), page.evaluate(&line("lag"))]
    };
    let before = figures(&mut page);
    eventually(|| figures(&mut page).iter().zip(&before).all(|(now, before)| now != before).then_some(()));
    page.find("#checkpoints td", "completed");
    page.find("#skew td", "×");
    page.photograph("three-tasks");
    page.evaluate("document.querySelector('.task[data-task=\"1\"]').click()");
    page.find("#subtasks", "add-tax › fraud-check");
    page.find("#throughput .legend", "fraud-check");
    page.photograph("one-task-selected");
    assert!(page.complaints.is_empty(), "{:#?}", page.complaints);
}

#[test]
fn twenty_tasks_fit_the_page_without_overlap_beside_their_diagnosis() {
    let (_senders, job) = jobs::twenty_tasks();
    let mut options = with_everything(2);
    options.max_rate = Some(3000);
    let (_running, address) = serve(&job, options);
    let mut page = Browser::open(address);
    page.find(".finding", "is held by refunds partition 1, silent for");
    page.find(".task .badge", "OK");
    assert_eq!(page.texts(".task").len(), 20);
    let misplaced = "[...document.querySelectorAll('.task')].map(task => task.getBoundingClientRect())
        .filter((a, _, all) => a.right > innerWidth
            || all.some(b => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom))
        .length";
    assert_eq!(page.evaluate(misplaced), 0);
    page.photograph("twenty-tasks");
    assert!(page.complaints.is_empty(), "{:#?}", page.complaints);
}

#[test]
fn names_and_errors_stay_text_and_the_end_of_the_job_is_shown() {
    let (running, address) = serve(&jobs::awkward(), with_everything(2));
    let mut page = Browser::open(address);
    page.find(".stage b", AWKWARD_NAME);
    page.find(".finding", "<script>alert(2)</script>");
    page.find("#custom", "seen");
    page.evaluate("document.querySelector('.task:last-child').click()");
    page.find("#subtasks", AWKWARD_NAME);
    assert!(page.texts("main img, main script").is_empty() && page.complaints.is_empty(), "{:#?}", page.complaints);
    drop(running);
    page.find("#state", "Cancelled");
}

#[test]
fn promtool_accepts_the_metrics() {
    let (_running, address) = serve(&jobs::awkward(), with_everything(2));
    let families = [
        "records_in_total",
        "records_out_total",
        "watermark_seconds",
        "watermark_lag_seconds",
        "late_records_total",
        "dead_letters_total",
        "keys",
        "event_timers",
        "state_size_bytes",
        "state_disk_bytes",
        "state_disk_reads_total",
        "busy_seconds_total",
        "idle_seconds_total",
        "backpressure_seconds_total",
        "backpressure_ratio",
        "checkpoint_duration_seconds",
        "checkpoint_size_bytes",
        "checkpoint_start_delay_seconds",
        "checkpoint_alignment_seconds",
        "checkpoint_failures_total",
        "restarts_total",
        "latency_seconds",
        "user_seen_total",
        "user_last",
        "user_sizes",
    ];
    let has_all = |page: &String| families.iter().all(|name| page.contains(&format!("# TYPE millstream_{name} ")));
    let page = eventually(|| Some(request(address, "GET /metrics").1).filter(has_all));
    let promtool = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn();
    let mut promtool = promtool.expect("promtool is missing; `source .ci/install` installs it");
    promtool.stdin.take().unwrap().write_all(page.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success(), "{page}");
}

#[test]
fn the_alert_rules_of_the_book_pass_their_tests() {
    let promtool = Command::new("promtool").args(["test", "rules", "tests/dashboard/alerts.test.yml"]).status();
    assert!(promtool.expect("promtool is missing; `source .ci/install` installs it").success());
}
