use super::*;
use crate::chain::Chain;

#[test]
fn input_for_a_paused_operator_waits_and_keeps_its_order() {
    let harness = Harness::new(100);
    let mut chain = harness.repeater();
    harness.script.is_full.set(true);
    chain.push(3, Stamp::NONE);
    chain.signal(Signal::Watermark(7));
    chain.push(1, Stamp::NONE);
    assert_eq!((harness.seen(), chain.has_room(), chain.prepare_barrier()), ("3".into(), false, false));
    assert!(!chain.resume());
    harness.script.is_full.set(false);
    assert!(chain.resume());
    assert_eq!((harness.seen(), chain.has_room(), chain.records_taken()), ("3, 3, Watermark(7), 1".into(), true, 2));
}

#[test]
fn a_full_operator_still_takes_what_is_on_its_way() {
    let harness = Harness::new(100);
    let mut chain = harness.recorder();
    harness.script.is_full.set(true);
    chain.push(1, Stamp::NONE);
    chain.push(2, Stamp::NONE);
    assert_eq!((harness.seen(), chain.has_room()), ("1, 2".into(), false));
}

#[test]
fn an_operator_that_has_failed_gets_nothing_more_and_holds_every_barrier_back() {
    let harness = Harness::new(100);
    let mut chain = harness.recorder();
    for record in [1, 13, 2] {
        chain.push(record, Stamp::NONE);
    }
    chain.signal(Signal::EndOfData);
    chain.resume();
    assert_eq!((harness.seen(), chain.has_room(), chain.prepare_barrier()), ("1".into(), false, false));
    assert!(harness.failures().starts_with("scripted (") && harness.failures().ends_with("failed: an unlucky number"));
}

#[test]
fn a_panic_names_its_stage() {
    let harness = Harness::new(100);
    let mut chain = harness.recorder();
    assert!(harness.worker.catch_panic(|| chain.push(666, Stamp::NONE)).is_none());
    assert!(harness.failures().starts_with("scripted (") && harness.failures().ends_with("panicked: a bad number"));
}
