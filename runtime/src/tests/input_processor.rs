use super::*;
use crate::exchange::{Forward, Inbox, Message};
use crate::input::{Gate, GateInput, InputMode, InputProcessor, Inputs};
use crate::task::{InputControl, TaskInput};

/// An input processor with two channels, in front of a recorder.
struct Input<C> {
    inbox: Arc<Inbox<u32>>,
    processor: InputProcessor<C>,
    chain: C,
}

fn input(harness: &Harness) -> Input<impl Push<u32> + use<>> {
    let inbox = Inbox::new(usize::MAX, 0, vec![Waker::noop().clone(); 2].into(), Waker::noop().clone());
    let mut inputs = Inputs::<u32, _>::default();
    inputs
        .push(Box::new(GateInput::new(Gate::new(Arc::clone(&inbox)), Forward, |record| record)), InputMode::default());
    Input { inbox, processor: InputProcessor::new(inputs, harness.context()), chain: harness.recorder() }
}

impl<C: Push<u32>> Input<C> {
    fn records(&self, channel: usize, records: &[u32]) {
        let records = Vec::from_iter(records.iter().map(|&record| (record, Stamp::NONE))).into_iter();
        self.inbox.send(channel, Message::Records { records, weight: 0 });
    }

    fn pump(&mut self) -> bool {
        self.processor.receive();
        self.processor.pump(&mut self.chain).unwrap()
    }
}

#[test]
fn channels_take_turns_and_a_step_ends_with_its_budget() {
    let harness = Harness::new(4);
    let mut input = input(&harness);
    for (channel, records) in [(0, &[1, 2][..]), (0, &[3, 4]), (1, &[10])] {
        input.records(channel, records);
    }
    assert_eq!((input.pump(), harness.seen()), (true, "1, 2, 10, 3".into()));
    assert_eq!((input.pump(), harness.seen()), (true, "4".into()));
    assert!(!input.pump());
}

#[test]
fn the_watermark_is_that_of_the_slower_channel_and_the_data_ends_with_both() {
    let harness = Harness::new(100);
    let mut input = input(&harness);
    let steps = [
        (0, Signal::Watermark(9), ""),
        (1, Signal::Watermark(5), "Watermark(5)"),
        (1, Signal::Watermark(20), "Watermark(9)"),
        (0, Signal::EndOfData, ""),
    ];
    for (channel, signal, expected) in steps {
        input.inbox.send(channel, Message::Signal(signal));
        input.pump();
        assert_eq!((harness.seen(), input.processor.has_ended()), (expected.into(), false));
    }
    input.inbox.send(1, Message::Signal(Signal::EndOfData));
    input.pump();
    assert!(harness.seen().ends_with("EndOfData") && input.processor.has_ended());
}

#[test]
fn a_channel_is_not_read_past_its_barrier_until_the_other_has_one_too() {
    let harness = Harness::new(100);
    let mut input = input(&harness);
    input.inbox.send(0, Message::Barrier(barrier(1)));
    input.records(0, &[2]);
    input.records(1, &[1]);
    input.pump();
    assert_eq!((harness.seen(), input.processor.barrier_due()), ("1".into(), None));
    input.inbox.send(1, Message::Barrier(barrier(1)));
    input.pump();
    assert_eq!((harness.seen(), input.processor.barrier_due()), ("".into(), Some(barrier(1))));
    input.processor.settle(CheckpointId(1));
    input.pump();
    assert_eq!(harness.seen(), "2");
}
