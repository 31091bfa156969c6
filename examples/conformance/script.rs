//! The scripted process function of the `process` and `co_process` cases.

use super::case::{Action, Domain, Record, Verb};
use millstream::prelude::*;
use millstream::runtime::TimeDomain;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Script;

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    sum: i64,
    pending: BTreeMap<(Domain, Timestamp), Vec<Action>>,
}

type Scene<'a> = KeyedContext<'a, i64, Value>;

impl Memory {
    fn see(&mut self, input: usize, record: Record, context: &mut Scene) -> Result {
        self.sum = self.sum.wrapping_add(record.value);
        let seen =
            json!({ "t": "seen", "input": input, "key": record.key, "sum": self.sum, "wm": context.watermark() });
        context.emit(seen);
        self.run(record.script, context)
    }

    fn wake(&mut self, timer: Timer, context: &mut Scene) -> Result {
        let time = if timer.domain == TimeDomain::Event { Domain::Event } else { Domain::Proc };
        let (key, wm) = (context.key(), context.watermark());
        context.emit(json!({ "t": "timer", "key": key, "time": time, "at": timer.time, "sum": self.sum, "wm": wm }));
        let script = self.pending.remove(&(time, timer.time)).unwrap_or_default();
        self.run(script, context)
    }

    fn run(&mut self, script: Vec<Action>, context: &mut Scene) -> Result {
        for Action { op, at, then } in script {
            match op {
                Verb::SetEvent => {
                    context.event_timers().set(at);
                    self.pending.entry((Domain::Event, at)).or_default().extend(then);
                }
                Verb::SetProc => {
                    context.processing_timers().set(at);
                    self.pending.entry((Domain::Proc, at)).or_default().extend(then);
                }
                Verb::DelEvent => context.event_timers().delete(at),
                Verb::DelProc => context.processing_timers().delete(at),
                Verb::Clear => self.sum = 0,
            }
        }
        Ok(())
    }
}

impl KeyedProcess for Script {
    type Key = i64;
    type In = Record;
    type Out = Value;
    type State = Memory;

    fn on_record(&self, record: Record, memory: &mut Option<Memory>, context: &mut Scene) -> Result {
        memory.get_or_insert_default().see(0, record, context)
    }

    fn on_timer(&self, timer: Timer, memory: &mut Option<Memory>, context: &mut Scene) -> Result {
        memory.get_or_insert_default().wake(timer, context)
    }
}

impl CoProcess for Script {
    type Key = i64;
    type Left = Record;
    type Right = Record;
    type Out = Value;
    type State = Memory;

    fn on_left(&self, record: Record, memory: &mut Option<Memory>, context: &mut Scene) -> Result {
        memory.get_or_insert_default().see(0, record, context)
    }

    fn on_right(&self, record: Record, memory: &mut Option<Memory>, context: &mut Scene) -> Result {
        memory.get_or_insert_default().see(1, record, context)
    }

    fn on_timer(&self, timer: Timer, memory: &mut Option<Memory>, context: &mut Scene) -> Result {
        memory.get_or_insert_default().wake(timer, context)
    }
}
