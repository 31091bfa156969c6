//! Latency markers and record attributes, seen by a stage that is written against the runtime alone.

use millstream::prelude::{Result, channel, millis};
use millstream::{Stream, source};
use millstream_core::plan::{Declaration, Planner};
use millstream_core::{LatencyMarker, ManualClock, Signal, Stamp};
use millstream_engine::Settings;
use millstream_engine::host::{Pipeline, SteppedJob};
use millstream_runtime::assembly::{Assembly, Node, Stage};
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port, Void};
use std::sync::mpsc;

struct Listener(mpsc::Sender<Signal>);

impl Lifecycle for Listener {}

impl Operator<u8, ()> for Listener {
    fn record(&mut self, _: u8, _: Stamp, _: &mut impl Chains<()>) -> Result<Flow> {
        Ok(Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, _: &mut impl Chains<()>) -> Result<Flow> {
        self.0.send(signal)?;
        Ok(Flow::Ready)
    }
}

/// What `stream!` would generate for two stages.
#[derive(Clone)]
struct Both<A, B>(Node<(), Port<u8>, A>, Node<Port<u8>, (), B>);

impl<A: Stage<(), Port<u8>>, B: Stage<Port<u8>, ()>> Stage<(), ()> for Both<A, B> {
    fn describe(&self, planner: &mut Planner) {
        self.0.describe(planner);
        self.1.describe(planner);
    }

    fn attach<N: Chains<()>>(&self, _: N, assembly: &mut Assembly) -> impl Chains<()> + use<A, B, N> {
        let last = self.1.attach(Void, assembly);
        self.0.attach(last, assembly)
    }
}

#[test]
fn a_marker_crosses_a_shuffle_once_and_a_backlog_ends_when_the_source_runs_dry() -> Result {
    let ((sender, records), (listener, heard)) = (channel::<u8>(8), mpsc::channel());
    let (first, stream): (_, Stream<u8>) = source(records);
    let (last, ()) = stream.rebalance().then(Declaration::new("listen"), move |_| Listener(listener.clone()));
    let (clock, mut settings) = (ManualClock::default(), Settings::default());
    (settings.parallelism, settings.latency_interval, settings.clock) = (2, Some(millis(100)), clock.clone().into());
    sender.send(1)?;
    let mut job = SteppedJob::new(&Pipeline::new(Both(first, last))?, &settings)?;
    job.settle()?;
    let signals = Vec::from_iter(heard.try_iter());
    let count = |backlog| {
        signals.iter().filter(|signal| matches!(signal, Signal::Attributes(found) if found.backlog == backlog)).count()
    };
    assert_eq!((count(true), count(false), signals.len()), (2, 2, 4));

    clock.set(101);
    job.settle()?;
    assert!(matches!(Vec::from_iter(heard.try_iter())[..], [Signal::Latency(LatencyMarker { emitted_at: 101, .. })]));
    Ok(())
}
