//! The JSON form of a conformance case.

use millstream::pattern::Part;
use millstream::prelude::{Span, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct Case {
    pub config: Config,
    pub steps: Vec<Step>,
}

#[derive(Deserialize)]
pub struct Config {
    #[serde(flatten)]
    pub op: Op,
    #[serde(default)]
    pub channels: Vec<usize>,
    #[serde(default)]
    pub late_output: bool,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    Valve,
    Window(Windowing),
    Process,
    CoProcess,
    IntervalJoin(Interval),
    WindowJoin(Windowing),
    Cogroup(Windowing),
    Watermarks(Strategy),
    Pattern(Search),
}

#[derive(Deserialize)]
pub struct Search {
    pub pattern: Vec<Part<Test>>,
    pub within: Option<Span>,
    pub skip: Option<SkipKind>,
    #[serde(default)]
    pub target: String,
    #[serde(default)]
    pub timeouts: bool,
    #[serde(default)]
    pub unstamped: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipKind {
    None,
    ToNext,
    PastLast,
    ToFirst,
    ToLast,
}

/// A condition of a pattern. `same`, `above` and `sum` name the part whose records they read.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Test {
    pub kinds: Option<String>,
    pub min: Option<i64>,
    pub same: Option<String>,
    pub above: Option<String>,
    pub sum: Option<String>,
    #[serde(default)]
    pub under: i64,
}

#[derive(Deserialize)]
pub struct Windowing {
    pub window: WindowShape,
    #[serde(default, rename = "fn")]
    pub function: Function,
    pub trigger: Option<TriggerKind>,
    pub evictor: Option<Eviction>,
    #[serde(default)]
    pub lateness: i64,
}

#[derive(Deserialize)]
pub struct WindowShape {
    #[serde(flatten)]
    pub kind: WindowKind,
    #[serde(default)]
    pub offset: i64,
    #[serde(default)]
    pub time: Domain,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum WindowKind {
    Tumbling { size: i64 },
    Sliding { size: i64, slide: i64 },
    Session { gap: i64 },
    DynamicSession,
    Global,
    Count { size: usize, slide: Option<u64> },
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    #[default]
    Event,
    Proc,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Aggregate,
    #[default]
    List,
    Sorted,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum TriggerKind {
    EventTime,
    ProcTime,
    Count {
        n: u64,
    },
    Delta {
        threshold: i64,
    },
    ContinuousEvent {
        interval: i64,
    },
    ContinuousProc {
        interval: i64,
    },
    Purging {
        inner: Box<TriggerKind>,
    },
    Timeout {
        inner: Box<TriggerKind>,
        timeout: i64,
        #[serde(default)]
        reset: bool,
        #[serde(default)]
        clear: bool,
    },
}

#[derive(Deserialize)]
pub struct Eviction {
    #[serde(flatten)]
    pub kind: EvictorKind,
    #[serde(default)]
    pub after: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EvictorKind {
    Count { n: usize },
    Time { size: i64 },
    Delta { threshold: i64 },
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Interval {
    pub lower: i64,
    pub upper: i64,
    pub lower_exclusive: bool,
    pub upper_exclusive: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Strategy {
    pub strategy: Generator,
    pub delay: i64,
    pub interval: i64,
    pub idle_after: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Generator {
    #[default]
    Bounded,
    Monotonous,
}

#[derive(Deserialize)]
pub struct Step {
    #[serde(rename = "in")]
    pub arrival: Arrival,
}

#[derive(Deserialize)]
pub struct Arrival {
    #[serde(flatten)]
    pub element: Element,
    #[serde(default)]
    pub input: usize,
    #[serde(default)]
    pub ch: usize,
}

#[derive(Deserialize)]
#[serde(tag = "t", rename_all = "snake_case")]
pub enum Element {
    Rec(Record),
    Wm { ts: Timestamp },
    Idle,
    Active,
    Clock { now: Timestamp },
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub key: i64,
    pub value: i64,
    pub ts: Timestamp,
    pub gap: i64,
    pub id: i64,
    pub kind: char,
    #[serde(rename = "do")]
    pub script: Vec<Action>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Action {
    pub op: Verb,
    #[serde(default)]
    pub at: Timestamp,
    #[serde(default)]
    pub then: Vec<Action>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    SetEvent,
    SetProc,
    DelEvent,
    DelProc,
    Clear,
}
