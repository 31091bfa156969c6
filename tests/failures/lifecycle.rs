use crate::{Counter, wait_until, workers};
use millstream::prelude::*;
use millstream::process::Local;
use millstream::runtime::StageContext;
use millstream::{ErrorKind, JobError};
use std::sync::{Arc, Mutex};

type Log = Arc<Mutex<Vec<String>>>;

/// Logs each call, and fails or panics at those that it is told to.
#[derive(Clone)]
struct Logged {
    name: &'static str,
    faults: &'static [&'static str],
    log: Log,
}

impl Logged {
    fn note(&self, call: &str) -> Result {
        let entry = format!("{call} {}", self.name);
        self.log.lock().unwrap().push(entry.clone());
        assert!(!self.faults.contains(&&*format!("panic in {entry}")), "boom in {entry}");
        if self.faults.contains(&&*entry) { Err(format!("cannot {entry}").into()) } else { Ok(()) }
    }
}

impl Local<Logged> for Logged {
    fn open(function: &Logged, _: &StageContext) -> Result<Logged> {
        function.note("open").map(|()| function.clone())
    }

    fn close(self) -> Result {
        self.note("close")
    }
}

impl Process<Logged> for Logged {
    type In = u8;
    type Out = u8;
    type State = ();

    fn on_record(&self, record: u8, _: &mut Option<()>, context: &mut Context<u8, Logged>) -> Result {
        context.emit(record);
        self.note("record")
    }

    fn finish(&self, _: Option<()>, _: &mut Context<u8, Logged>) -> Result {
        self.note("finish")
    }
}

fn three_stages(records: impl Source<Record = u8>, faults: &'static [&'static str]) -> (Job, Log) {
    let log = Log::default();
    let [a, b, c] = ["a", "b", "c"].map(|name| Logged { name, faults, log: log.clone() });
    let job = stream!({
        source(records).process(a).name("a").process(b).name("b").rebalance().process(c).name("c").sink(for_each(drop));
    });
    (job, log)
}

fn run(faults: &'static [&'static str]) -> (String, Option<JobError>) {
    let (job, log) = three_stages(iter([1]), faults);
    let error = job.run(&workers(1)).err();
    (log.lock().unwrap().join(", "), error)
}

#[test]
fn stages_open_tail_first_and_finish_and_close_head_first() {
    let (calls, error) = run(&[]);
    assert_eq!(
        calls,
        "open c, open b, open a, record a, record b, record c, finish a, finish b, finish c, close a, close b, close c"
    );
    assert!(error.is_none());
}

#[test]
fn a_failed_open_closes_only_what_was_opened() {
    let (calls, error) = run(&["open b"]);
    assert_eq!(calls, "open c, open b, close c");
    assert_eq!(
        error.map(|error| (error.kind(), error.cause().to_string())),
        Some((ErrorKind::Failed, "cannot open b".into()))
    );
}

#[test]
fn a_panic_names_its_own_stage_and_errors_in_clean_up_do_not_hide_it() {
    let (calls, error) = run(&["panic in record b", "close a", "panic in close b"]);
    assert_eq!(calls, "open c, open b, open a, record a, record b, close a, close b, close c");
    let error = error.unwrap();
    let stage = error.stage().unwrap();
    assert_eq!((error.kind(), &*stage.name, stage.file), (ErrorKind::Panicked, "b", file!()));
    let causes = Vec::from_iter([&error].into_iter().chain(error.later()).map(|error| error.cause().to_string()));
    assert_eq!(causes, ["boom in record b", "cannot close a", "boom in close b"]);
}

#[test]
fn after_an_error_nothing_finishes_and_an_error_in_close_alone_fails_the_job() {
    let (calls, error) = run(&["record c"]);
    assert_eq!(calls, "open c, open b, open a, record a, record b, record c, close a, close b, close c");
    assert_eq!(&*error.unwrap().stage().unwrap().name, "c");
    assert_eq!(run(&["close c"]).1.unwrap().cause().to_string(), "cannot close c");
}

#[test]
fn cancelling_skips_the_clean_finish_and_draining_does_not() {
    for (is_cancelled, finishes) in [(true, 0), (false, 9)] {
        let (_senders, records) = millstream::connectors::channels(3, 1);
        let (job, log) = three_stages(records, &[]);
        let calls = |call: &str| log.lock().unwrap().iter().filter(|entry| entry.starts_with(call)).count();
        let running = job.spawn(&workers(3));
        wait_until(|| calls("open") == 9);
        if is_cancelled {
            running.cancel()
        } else {
            running.drain()
        }
        assert_eq!(running.wait().err().map(|error| error.kind()), is_cancelled.then_some(ErrorKind::Cancelled));
        assert_eq!((calls("finish"), calls("close")), (finishes, 9));
    }
}

#[test]
fn a_panic_in_a_closure_on_one_worker_stops_an_endless_job_and_names_the_line() {
    let seen = Counter::default();
    let job = stream!({
        let numbers = source(iter_splits([0u64.., 0..])).key_by(|n| *n).map(|n| n);
        let checked = numbers.inspect(|n| assert!(*n != 5000, "unlucky"));
        checked.rebalance().sink(for_each(|_| seen.raise()));
    });
    let line = line!() - 3;
    let error = job.run(&workers(4)).unwrap_err();
    assert_eq!(error.to_string(), format!("inspect ({}:{line}) panicked: unlucky", file!()));
}

#[test]
fn options_that_make_no_sense_are_refused() {
    let (job, log) = three_stages(iter([1]), &[]);
    let mut no_rate = workers(1);
    no_rate.max_rate = Some(0);
    for options in [workers(0), workers(1025), no_rate] {
        assert_eq!(job.run(&options).unwrap_err().kind(), ErrorKind::Refused);
    }
    assert!(log.lock().unwrap().is_empty());
}
