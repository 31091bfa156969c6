//! A changed job on an older job's savepoint.

use crate::jobs::{Reading, counter};
use crate::support::*;
use millstream::Migrated;
use millstream::pattern::{MatchPattern, Pattern};
use millstream::prelude::*;
use millstream::runtime::checkpoint::Fate;
use millstream::runtime::{Data, Key};
use millstream::simulator::Output;
use millstream_engine::host::check_restore;
use serde::{Deserialize, Serialize};

/// The state of a key in one version of the job.
trait Version: Data + Clone + Default {
    fn add(&mut self) -> u64;
}

macro_rules! version {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(Clone, Default, Serialize, Deserialize)]
        struct $name { $($fields)* }

        impl Version for $name {
            fn add(&mut self) -> u64 {
                self.count += 1;
                self.count
            }
        }
    };
}

version!(First { count: u64, note: String });
version!(Reordered { note: String, #[serde(default)] added: Vec<u8>, count: u64 });
version!(Shrunk { count: u64 });

impl From<First> for Shrunk {
    fn from(first: First) -> Shrunk {
        Shrunk { count: first.count * 100 }
    }
}

impl Version for Migrated<First, Shrunk> {
    fn add(&mut self) -> u64 {
        (**self).add()
    }
}

struct Deployment {
    rig: Rig,
    tape: Tape<Reading>,
    output: Output<u64>,
    opened: Turnstile,
}

impl Deployment {
    /// The first version has counted one record, and has stopped.
    fn stopped() -> Deployment {
        let (tape, opened) = (Tape::new([(7, 0)]), Turnstile::default());
        let mut deployment = Deployment { rig: Rig::new(), tape, output: Output::default(), opened };
        deployment.opened.allow(u64::MAX);
        let run = deployment.rig.start(&deployment.job::<u32, First>("counts", 60, false), 1).unwrap();
        deployment.rig.savepoint(run);
        deployment
    }

    fn job<K: Key + From<u32>, S: Version>(&self, uid: &str, window: i64, filters: bool) -> Job {
        let (tape, counts, sizes) = (self.tape.clone(), self.output.sink(), self.opened.clone());
        stream!({
            let input = source(tape.watermarks(|r| r.1, monotonous())).uid("input");
            let kept = if filters { input.filter(|r| r.1 >= 0).rebalance().map(|r| r) } else { input };
            kept.key_by(|r| K::from(r.0))
                .map_with_state(S::default(), |state, _| state.add())
                .uid(uid)
                .sink(counts)
                .uid("out");
            kept.key_by(|r| r.0).window(tumbling(millis(window))).aggregate(count()).uid("windows").sink(sizes);
        })
    }

    /// Runs the job for one more record and a checkpoint, and returns the count.
    fn next_count(&mut self, job: &Job) -> u64 {
        self.tape.append([(7, 1)]);
        let mut run = self.rig.start(job, 3).unwrap();
        self.rig.checkpoint(&mut run);
        run.kill();
        *self.output.committed().last().unwrap()
    }
}

#[test]
fn added_and_reordered_fields_and_stateless_stages_restore() {
    let mut deployment = Deployment::stopped();
    assert_eq!(deployment.next_count(&deployment.job::<u32, Reordered>("counts", 60, true)), 2);
}

#[test]
fn a_filter_may_be_inserted_before_a_stage_with_a_derived_uid() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new([7]), Output::default());
    let run = rig.start(&counter(&tape, &output), 2).unwrap();
    rig.savepoint(run);
    let filtered = stream!({
        source(tape.clone())
            .filter(|key| *key < 10)
            .key_by(|key| *key)
            .fold(0u64, |count, _| *count += 1)
            .sink(output.sink());
    });
    let edited = stream!({
        source(tape.clone()).key_by(|key| *key).fold(0u64, |count, _| *count += 2).sink(output.sink());
    });
    assert_has(rig.refusal(&edited), "orphaned     `fold-");
    tape.append([7, 70]);
    tape.end();
    end(rig.start(&filtered, 1).unwrap());
    assert_eq!(output.committed(), [(7, 1), (7, 2)]);
}

#[test]
fn a_change_that_would_lose_or_misread_state_is_refused_by_name_before_anything_opens() {
    let mut deployment = Deployment::stopped();
    let cases = [
        (deployment.job::<u64, First>("counts", 60, false), "counts", "by key u32`, and the stage now keeps"),
        (deployment.job::<u32, First>("counts", 30, false), "windows", "30ms"),
        (deployment.job::<u32, First>("tallies", 60, false), "counts", "no stage has this uid"),
        (deployment.job::<u32, Shrunk>("counts", 60, false), "counts", "in `note`"),
    ];
    deployment.tape.append([(7, 100)]);
    for (job, uid, reason) in cases {
        let files = deployment.rig.storage.files();
        let report = check_restore(job.pipeline().unwrap(), &deployment.rig.settings).unwrap();
        let misfits = report.states.iter().filter(|state| !matches!(state.fate, Fate::Kept | Fate::New));
        assert_eq!(Vec::from_iter(misfits.map(|state| &state.uid)), [uid]);
        assert_has(report.verdict().unwrap_err(), reason);
        assert_eq!(deployment.rig.storage.files(), files);

        let refusal = deployment.rig.refusal(&job);
        assert_has(&refusal, &format!("`{uid}`"));
        assert_has(&refusal, reason);
        assert_eq!((deployment.output.committed(), deployment.opened.closed()), (vec![1], 1));
    }
}

#[test]
fn a_changed_pattern_is_refused_by_name_and_a_changed_limit_is_not() {
    let (mut rig, tape, output) = (Rig::new(), Tape::<Reading>::new([(7, 1), (7, 2), (8, 3)]), Output::default());
    let job = |name: &str, times: u32, within: i64, limit: u32| {
        let pattern = Pattern::begin(name, |_: &Reading| true).times(times).within(millis(within)).limit(limit);
        stream!({
            let input = source(tape.clone().watermarks(|r| r.1, monotonous())).uid("input");
            input.key_by(|r| r.0).match_pattern(pattern).uid("bursts").map(|found| found.parts.0).sink(output.sink());
        })
    };
    let run = rig.start(&job("reading", 3, 60, 10), 2).unwrap();
    rig.savepoint(run);
    for (changed, words) in [
        (job("sample", 3, 60, 10), r#""sample"{3}, within 60ms"#),
        (job("reading", 4, 60, 10), r#""reading"{4}, within 60ms"#),
        (job("reading", 3, 90, 10), r#""reading"{3}, within 90ms"#),
    ] {
        let refusal = rig.refusal(&changed);
        assert_has(&refusal, "incompatible `bursts`");
        assert_has(&refusal, r#"it was saved as `partial matches of "reading"{3}, within 60ms"#);
        assert_has(&refusal, &format!("now keeps `partial matches of {words}"));
    }
    tape.append([(7, 4)]);
    tape.end();
    end(rig.start(&job("reading", 3, 60, 20), 3).unwrap());
    assert_eq!(output.committed(), [[(7, 1), (7, 2), (7, 4)]]);
}

#[test]
fn a_migration_and_a_drop_each_act_once() {
    let mut deployment = Deployment::stopped();
    let migrated = deployment.job::<u32, Migrated<First, Shrunk>>("counts", 60, false);
    assert_eq!([deployment.next_count(&migrated), deployment.next_count(&migrated)], [101, 102]);

    let afresh = deployment.job::<u32, First>("counts", 60, false);
    deployment.rig.config().drop_state = vec!["count".into()];
    assert_has(deployment.rig.refusal(&afresh), "--drop-state names `count`");
    deployment.rig.config().drop_state = vec!["counts".into()];
    assert_eq!([deployment.next_count(&afresh), deployment.next_count(&afresh)], [1, 2]);
}

#[test]
fn an_older_savepoint_or_another_jobs_is_refused_unless_forced() {
    let mut deployment = Deployment::stopped();
    let (job, savepoint) = (deployment.job::<u32, First>("counts", 60, false), deployment.rig.latest());
    assert_eq!(deployment.next_count(&job), 2);
    deployment.rig.config().restore = Some(Deployment::stopped().rig.latest());
    assert_has(deployment.rig.refusal(&job), "belongs to another job");
    deployment.rig.config().restore = Some(savepoint.clone());
    assert_has(deployment.rig.refusal(&job), "would be written again");

    deployment.rig.config().allow_repeated_output = true;
    deployment.rig.start(&job, 2).unwrap().kill();
    deployment.rig.config().restore = None;
    assert_has(deployment.rig.refusal(&job), "took no checkpoint");
    deployment.rig.config().restore = Some(savepoint);
    deployment.next_count(&job);
    assert_eq!(deployment.output.committed(), [1, 2, 2, 3]);
}

#[test]
fn another_aggregate_is_refused_unless_it_repeats_the_description() {
    fn job(tape: &Tape<Reading>, aggregate: impl Aggregate<Reading, Output = u64>, output: &Collected<u64>) -> Job {
        stream!({
            source(tape.clone().watermarks(|r| r.1, monotonous()))
                .uid("input")
                .window_all(tumbling(millis(60)))
                .aggregate(aggregate)
                .uid("totals")
                .map(|total| total.value)
                .sink(collect(output));
        })
    }
    let (mut rig, tape, output) = (Rig::new(), Tape::new([(7, 1)]), Collected::new());
    let run = rig.start(&job(&tape, count(), &output), 2).unwrap();
    rig.savepoint(run);

    let error = rig.start(&job(&tape, sum(|_: &Reading| 1), &output), 2).err().unwrap().to_string();
    assert!(["totals", "(count)", "(sum)"].iter().all(|part| error.contains(part)), "{error}");

    tape.append([(7, 2)]);
    tape.end();
    let by_tens = folding(0, |total, _: &Reading| *total += 10, |total, other| *total += other).in_any_order();
    end(rig.start(&job(&tape, by_tens.described_as("count"), &output), 2).unwrap());
    assert_eq!(output.take(), [11]);
}

#[test]
#[cfg(feature = "compact-str")]
fn a_job_can_change_between_string_and_compact_string() {
    use millstream::CompactString;
    use millstream_core::key_groups::KeyGroup;

    fn texts() -> impl Iterator<Item = String> + Clone {
        (0..40).map(|length| "é".repeat(length / 2) + &"x".repeat(length % 2))
    }

    fn job<Text: Key + From<String> + AsRef<str>>(tape: &Tape<String>, output: &Output<(String, String)>) -> Job {
        let (tape, output) = (tape.clone(), output.sink());
        stream!({
            source(tape)
                .uid("texts")
                .map(Text::from)
                .key_by(|text| text)
                .map_with_state(None, |seen: &mut Option<Text>, text| {
                    let key = text.as_ref().to_owned();
                    (key, seen.replace(text).map_or("new".into(), |seen| seen.as_ref().to_owned()))
                })
                .uid("seen")
                .sink(output)
                .uid("output");
        })
    }

    assert!(texts().all(|text| KeyGroup::of(&text) == KeyGroup::of(&CompactString::from(&text))));
    let (mut rig, tape, output) = (Rig::new(), Tape::new([]), Output::default());
    let (with_string, compact) = (job::<String>(&tape, &output), job::<CompactString>(&tape, &output));
    for (job, parallelism) in [(&with_string, 2), (&compact, 3), (&with_string, 1)] {
        tape.append(texts());
        let mut run = rig.start(job, parallelism).unwrap();
        rig.checkpoint(&mut run);
        run.kill();
    }
    let expected = texts().flat_map(|text| ["new", &text, &text].map(|seen| (text.clone(), seen.to_owned())));
    assert_eq!(sorted(output.committed()), sorted(expected.collect()));
}
