//! Keeps a stage's windows in [`Tables`] while they are few, and in keyed state otherwise.
//!
//! All windows are in one or the other. They move to keyed state when they grow many and before each barrier, so
//! checkpoints know nothing of tables. They move back once they are few and saved.

use super::Window;
use super::grid::{Grid, Pane};
use super::tables::Tables;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::codec::{self, raw};
use millstream_core::metrics::{Measurement, StageStats};
use millstream_core::walk::weigh;
use millstream_core::{Data, Result, Signal, Stamp, Timestamp};
use millstream_runtime::chain::{Chains, Flow, Flush, Lifecycle, Operator, Ports, Run, each_record};
use millstream_runtime::snapshot::{Saved, Saving, Snapshot};
use millstream_runtime::{RoomWatch, StageContext};
use millstream_state::{Entry, KeyedLogic, KeyedOperator, RecordCodec};
use std::collections::BTreeSet;
use std::task::Poll;

/// These bound the time that it takes to find a pane, and to move the tables to keyed state.
const MOST_PANES: usize = 128;
const MOST_ENTRIES: usize = 65_536;
/// Keyed state moves to tables only below these. Its next checkpoint is then a full one.
const FEW_KEYS: usize = 16_384;
const FEW_BYTES: usize = 4 << 20;

/// Under a memory budget, the tables may take this part of it, and are weighed once in so many steps.
const SHARE_OF_MEMORY: usize = 8;
const STEPS_PER_WEIGHING: u32 = 4;

/// Window logic whose state can be told pane by pane.
pub(crate) trait ByPane<In, Out: Ports>: KeyedLogic<In, Out> {
    /// What a key has in one pane.
    type Contents: Data;

    /// The windows, if each fires just once, at its end in event time, and tables suit them.
    fn table_grid(&self) -> Option<Grid>;

    fn add(&self, contents: &mut Option<Self::Contents>, record: In, stamp: Stamp);

    /// Adds a pane to the contents of a sliding window. It is not called for tumbling ones.
    fn absorb(&self, _window: &mut Option<Self::Contents>, _pane: &Self::Contents) {}

    fn result(&self, key: Self::Key, window: Window, contents: Option<Self::Contents>) -> Result<Option<Out::First>>;

    /// Adds a pane after those that the key has. Its windows up to `out_through` are out.
    fn put(
        &self,
        entry: Entry<'_, Self::Key, Self::State, Self::Tag>,
        pane: Pane,
        contents: Self::Contents,
        out_through: Timestamp,
    );

    fn pane_starts(state: &Self::State) -> impl Iterator<Item = Timestamp>;

    /// The panes of a key, each with its start.
    fn panes(state: Self::State) -> impl Iterator<Item = (Timestamp, Option<Self::Contents>)>;
}

pub(crate) struct TwoLevel<In, Out: Ports, L: ByPane<In, Out>> {
    /// It holds no key while there are tables, but follows the watermark and deals with late records.
    keyed: KeyedOperator<In, Out, L>,
    tables: Option<Tables<L::Key, L::Contents>>,
    /// The watermark that the tables are firing for, and the window that they are at.
    firing: Option<(Timestamp, Option<Window>)>,
    /// The keyed state was found too large to move, and is not looked at again until it has fewer keys than this.
    too_large_from: usize,
    steps: u32,
    context: StageContext,
}

impl<In: 'static, Out: Ports, L: ByPane<In, Out>> TwoLevel<In, Out, L> {
    pub fn new(logic: L, codec: RecordCodec<In>, context: &StageContext) -> Self {
        let keyed = KeyedOperator::new(logic, context).sortable(codec);
        TwoLevel { keyed, tables: None, firing: None, too_large_from: FEW_KEYS, steps: 0, context: context.clone() }
    }

    fn is_full(tables: &Tables<L::Key, L::Contents>) -> bool {
        let (panes, entries) = tables.size();
        panes > MOST_PANES || entries > MOST_ENTRIES
    }

    fn move_to_tables_if_few(&mut self) -> Result {
        let keys = self.keyed.key_count();
        let is_worth_a_look = self.tables.is_none() && keys < self.too_large_from && self.keyed.is_at_rest();
        let Some(grid) = self.keyed.logic().table_grid().filter(|_| is_worth_a_look) else { return Ok(()) };
        if !self.would_fit_tables() {
            self.too_large_from = keys.div_ceil(2);
            return Ok(());
        }
        self.too_large_from = FEW_KEYS;
        let tables = self.tables.insert(Tables::new(grid, self.keyed.watermark()));
        for (key, state) in self.keyed.take_all() {
            for (time, contents) in L::panes(state) {
                *tables.contents(&key, time)?.ok_or("a window was kept after it had fired")? = contents;
            }
        }
        Ok(())
    }

    /// It stops looking at the first limit that is passed.
    fn would_fit_tables(&self) -> bool {
        let (mut bytes, mut entries, mut panes) = (0, 0, BTreeSet::new());
        let few_bytes = self.keyed.memory_limit().map_or(FEW_BYTES, |limit| FEW_BYTES.min(limit / SHARE_OF_MEMORY / 2));
        self.keyed.entries().all(|(key, state)| {
            let is_few = L::pane_starts(state).all(|start| {
                panes.insert(start);
                entries += 1;
                panes.len() <= MOST_PANES / 2 && entries <= MOST_ENTRIES / 2
            });
            is_few && {
                bytes += weigh(key) + weigh(state);
                bytes <= few_bytes
            }
        })
    }

    #[inline(always)]
    fn move_to_keyed_if_full(&mut self) -> Result {
        if self.tables.as_ref().is_some_and(Self::is_full) {
            self.outgrow_tables()?;
        }
        Ok(())
    }

    /// Only keyed state can move to disk.
    fn move_to_keyed_if_over_budget(&mut self) -> Result {
        let (Some(tables), Some(limit)) = (&self.tables, self.keyed.memory_limit()) else { return Ok(()) };
        self.steps = (self.steps + 1) % STEPS_PER_WEIGHING;
        if self.steps == 0 && tables.weight() > limit / SHARE_OF_MEMORY { self.outgrow_tables() } else { Ok(()) }
    }

    #[cold]
    fn outgrow_tables(&mut self) -> Result {
        self.move_to_keyed()?;
        self.too_large_from = FEW_KEYS.min(self.keyed.key_count().div_ceil(2));
        Ok(())
    }

    #[cold]
    fn move_to_keyed(&mut self) -> Result {
        let Some(tables) = self.tables.take() else { return Ok(()) };
        tables.take_apart(|key, pane, contents, out_through| {
            self.keyed.lend(key, |logic, entry| logic.put(entry, pane, contents, out_through))
        })
    }

    #[inline(never)]
    fn fire(&mut self, out: &mut impl Chains<Out>) -> Result<Flow> {
        let (Some(tables), Some((watermark, window))) = (&mut self.tables, &mut self.firing) else {
            return Ok(Flow::Ready);
        };
        let (logic, mut budget, mut failure) = (&*self.keyed.logic(), self.context.budget(), None);
        loop {
            if let Some(window) = *window {
                let results = tables.firing.by_ref().map(|(key, contents)| logic.result(key, window, contents));
                let results = results.map_while(|result| result.map_err(|error| failure = Some(error)).ok());
                let mut stamped = results.flatten().map(|result| (result, Stamp::at(window.last())));
                if !budget.push_all(&mut stamped, out.first()) {
                    return Ok(Flow::Paused);
                }
                failure.take().map_or(Ok(()), Err)?;
            }
            *window = tables.fire_next(*watermark, |window, pane| logic.absorb(window, pane));
            if window.is_none() {
                return self.pass_watermark_on(out);
            }
        }
    }

    fn pass_watermark_on(&mut self, out: &mut impl Chains<Out>) -> Result<Flow> {
        self.firing
            .take()
            .map_or(Ok(Flow::Ready), |(watermark, _)| self.keyed.signal(Signal::Watermark(watermark), out))
    }

    #[inline(always)]
    fn take(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow> {
        let contents = match (&mut self.tables, self.keyed.logic().key(&record), stamp.get()) {
            (Some(tables), Some(key), Some(time)) => tables.contents(key, time)?,
            _ => None,
        };
        let Some(contents) = contents else { return self.divert(record, stamp, out) };
        self.keyed.logic().add(contents, record, stamp);
        self.move_to_keyed_if_full().map(|()| Flow::Ready)
    }

    /// Keeps the code of keyed state, which late records need, out of the loop over the tables.
    #[inline(never)]
    fn divert(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow> {
        self.keyed.record(record, stamp, out)
    }
}

impl<In: 'static, Out: Ports, L: ByPane<In, Out>> Operator<In, Out> for TwoLevel<In, Out, L> {
    #[inline(never)]
    fn record(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow> {
        if self.tables.is_some() { self.take(record, stamp, out) } else { self.keyed.record(record, stamp, out) }
    }

    #[inline(never)]
    fn records(
        &mut self,
        run: impl Run<In>,
        room: RoomWatch,
        context: &StageContext,
        out: &mut impl Chains<Out>,
    ) -> Result<Flow> {
        if self.tables.is_none() {
            return self.keyed.records(run, room, context, out);
        }
        each_record(
            run,
            room,
            context,
            out,
            #[inline(always)]
            |record, stamp, out| self.take(record, stamp, out),
        )
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Out>) -> Result<Flow> {
        match signal {
            Signal::Watermark(watermark) if self.tables.is_some() && watermark > self.keyed.watermark() => {
                self.firing = Some((watermark, None));
                self.fire(out)
            }
            _ => self.keyed.signal(signal, out),
        }
    }

    fn resume(&mut self, out: &mut impl Chains<Out>) -> Result<Flow> {
        if self.firing.is_some() {
            return self.fire(out);
        }
        self.move_to_keyed_if_over_budget()?;
        let flow = self.keyed.resume(out)?;
        self.move_to_tables_if_few().map(|()| flow)
    }

    fn flush(&mut self, cause: Flush, out: &mut impl Chains<Out>) -> Result {
        self.keyed.flush(cause, out)
    }

    /// Windows that are still to fire become timers that are due, so the barrier need not wait for them.
    fn prepare_barrier(&mut self, out: &mut impl Chains<Out>) -> Result<Poll<()>> {
        self.move_to_keyed()?;
        // The stage is paused if it was firing, so `resume` follows whatever the flow.
        self.pass_watermark_on(out)?;
        self.keyed.prepare_barrier(out)
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        self.keyed.next_alarm()
    }
}

#[deny(clippy::missing_trait_methods, reason = "every call must reach the keyed state")]
impl<In, Out: Ports, L: ByPane<In, Out>> Lifecycle for TwoLevel<In, Out, L> {
    fn restore(&mut self, saved: &Saved) -> Result {
        self.keyed.restore(saved)
    }

    fn check_open(&mut self) -> Result {
        self.keyed.check_open()
    }

    fn open(&mut self) -> Result {
        self.keyed.open()
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.keyed.snapshot(snapshot)
    }

    fn continue_snapshot(&mut self) -> Result<Saving> {
        self.keyed.continue_snapshot()
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        self.keyed.checkpoint_completed(id)
    }

    fn checkpoint_aborted(&mut self, id: CheckpointId) -> Result {
        self.keyed.checkpoint_aborted(id)
    }

    fn job_finished(&mut self) -> Result {
        self.keyed.job_finished()
    }

    fn poll_commits(&mut self) -> Result<Poll<()>> {
        self.keyed.poll_commits()
    }

    fn close(&mut self) -> Result {
        self.keyed.close()
    }

    /// The tables answer in the form of saved panes.
    fn query(&mut self, key: &[u8]) -> Option<Result<Option<Vec<u8>>>> {
        let Some(tables) = &self.tables else { return self.keyed.query(key) };
        Some(codec::decode(key).and_then(|key| raw::encode(&tables.panes_of(&key))).map(Some))
    }

    /// A key in the tables counts as one with a timer, which it would have in keyed state.
    fn stats(&self) -> StageStats {
        let keys = self.tables.iter().flat_map(Tables::keys).collect::<foldhash::HashSet<_>>().len() as u64;
        let mut stats = self.keyed.stats();
        stats.keys += keys;
        stats.event_timers += keys;
        stats
    }

    fn measure(&self) -> Measurement {
        self.tables.iter().fold(self.keyed.measure(), |reading, tables| tables.add_to(reading))
    }
}
