use crate::error_of;
use millstream::prelude::*;
use millstream::process::Local;
use millstream::runtime::StageContext;
use millstream::runtime::checkpoint::CheckpointId;
use millstream::testing::{Driver, Emitted};
use serde::{Deserialize, Serialize};
use std::sync::mpsc::{Sender, channel};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Deadline {
    Remind,
    Close,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Set(Deadline, Timestamp),
    Move(Deadline, Timestamp),
    Postpone(Deadline, Timestamp),
    Cancel(Deadline),
}

#[derive(Clone)]
struct Obey;

impl KeyedProcess<Deadline> for Obey {
    type Key = ();
    type In = Order;
    type Out = (Deadline, Timestamp);
    type State = ();

    fn on_record(
        &self,
        order: Order,
        _: &mut Option<()>,
        context: &mut KeyedContext<(), Self::Out, Deadline>,
    ) -> Result {
        match order {
            Order::Set(tag, time) => context.tagged_event_timers(tag).set(time),
            Order::Move(tag, time) => context.tagged_event_timers(tag).move_to(time),
            Order::Postpone(tag, time) => context.tagged_event_timers(tag).postpone_to(time),
            Order::Cancel(tag) => context.tagged_event_timers(tag).cancel(),
        }
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer<Deadline>,
        _: &mut Option<()>,
        context: &mut KeyedContext<(), Self::Out, Deadline>,
    ) -> Result {
        context.emit((timer.tag, timer.time));
        Ok(())
    }
}

#[test]
fn timers_are_moved_and_cancelled_by_tag_without_their_times() -> Result {
    use {Deadline::*, Order::*};
    let (driver, input, output) =
        Driver::start(stream!(|orders: Stream<Order, EventTime>| orders.key_by(|_| ()).process(Obey)))?;
    for order in [Set(Remind, 5), Set(Remind, 6), Postpone(Close, 50), Postpone(Close, 40), Move(Remind, 3)] {
        input.push(order, 0);
    }
    assert_eq!(driver.stats().event_timers, 2);
    input.watermark(45);
    assert_eq!(output.records()?, [(Remind, 3)]);
    input.push(Cancel(Close), 46);
    assert_eq!((driver.stats().keys, driver.stats().event_timers), (0, 0));
    input.end();
    assert_eq!(output.records()?, []);
    Ok(())
}

/// Sends records on in batches: at three, at each watermark, and at the end.
#[derive(Clone)]
struct Batches;

impl Process for Batches {
    type In = u8;
    type Out = Vec<u8>;
    type State = Vec<u8>;

    fn on_record(&self, record: u8, batch: &mut Option<Vec<u8>>, context: &mut Context<Vec<u8>>) -> Result {
        batch.get_or_insert_default().push(record);
        batch.take_if(|batch| batch.len() == 3).into_iter().for_each(|full| context.emit(full));
        Ok(())
    }

    fn on_watermark(&self, batch: &mut Option<Vec<u8>>, context: &mut Context<Vec<u8>>) -> Result {
        let is_last = context.watermark() == Timestamp::MAX;
        batch.take_if(|_| !is_last).into_iter().for_each(|batch| context.emit(batch));
        Ok(())
    }

    fn finish(&self, batch: Option<Vec<u8>>, context: &mut Context<Vec<u8>>) -> Result {
        context.emit(batch.unwrap_or_default());
        Ok(())
    }
}

#[test]
fn operator_state_is_restored_and_handed_to_finish() -> Result {
    use Emitted::{End, Record, Watermark};
    let (driver, input, output) =
        Driver::setup().with_checkpoints().start(stream!(|numbers: Stream<u8>| numbers.process(Batches)))?;
    input.push(1, 1);
    input.push(2, 2);
    driver.crash_and_restore()?;
    input.push(3, 3);
    input.push(4, 4);
    input.watermark(9);
    input.push(5, 10);
    input.end();
    let expected = [
        Record(vec![1, 2, 3], Some(3)),
        Record(vec![4], Some(9)),
        Watermark(9),
        Watermark(i64::MAX),
        Record(vec![5], None),
        End,
    ];
    assert_eq!(output.elements()?, expected);
    Ok(())
}

/// Holds records in its local value, which it empties before each checkpoint.
#[derive(Clone)]
struct Buffering(Sender<String>);

struct Buffer {
    held: Vec<u8>,
    log: Sender<String>,
}

impl Local<Buffering> for Buffer {
    fn open(function: &Buffering, _: &StageContext) -> Result<Buffer> {
        function.0.send("open".into())?;
        Ok(Buffer { held: Vec::new(), log: function.0.clone() })
    }

    fn snapshot(&mut self, id: CheckpointId) -> Result {
        Ok(self.log.send(format!("snapshot {id} with {} held", self.held.len()))?)
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        Ok(self.log.send(format!("completed {id}"))?)
    }

    fn close(self) -> Result {
        Ok(self.log.send("close".into())?)
    }
}

impl KeyedProcess<(), Buffer> for Buffering {
    type Key = u8;
    type In = u8;
    type Out = u8;
    type State = ();

    fn on_record(&self, record: u8, _: &mut Option<()>, context: &mut KeyedContext<u8, u8, (), Buffer>) -> Result {
        context.local().held.push(record);
        Ok(())
    }

    fn before_checkpoint(&self, context: &mut Context<u8, Buffer>) -> Result {
        std::mem::take(&mut context.local().held).into_iter().for_each(|record| context.emit(record));
        Ok(())
    }
}

#[test]
fn a_local_value_is_opened_told_of_checkpoints_and_closed() -> Result {
    let (log, logged) = channel();
    let (_, input, output) = Driver::setup()
        .with_checkpoints()
        .start(stream!(|numbers: Stream<u8>| numbers.key_by(|n| *n).process(Buffering(log))))?;
    input.push_untimed(7);
    assert_eq!(output.elements()?, []);
    input.end();
    assert_eq!(output.records()?, [7]);
    assert_eq!(Vec::from_iter(logged.try_iter()), ["open", "snapshot 1 with 0 held", "completed 1", "close"]);
    Ok(())
}

#[derive(Clone)]
struct Picky;

impl Process for Picky {
    type In = String;
    type Out = u8;
    type State = ();

    fn on_record(&self, text: String, _: &mut Option<()>, context: &mut Context<u8>) -> Result {
        context.emit(text.parse()?);
        Ok(())
    }
}

#[test]
fn an_error_of_a_function_names_its_stage_and_line() -> Result {
    let (line, picky) = (line!(), stream!(|texts: Stream<String>| texts.process(Picky).name("picky")));
    let (_, input, output) = Driver::start(picky)?;
    input.push_untimed("x".into());
    assert_eq!(error_of(output.records()), format!("picky ({}:{line}) failed: invalid digit found in string", file!()));
    Ok(())
}

#[test]
fn the_arguments_of_emit_and_of_a_timer_can_read_the_context() -> Result {
    #[derive(Clone)]
    struct Remind;

    impl KeyedProcess for Remind {
        type Key = char;
        type In = char;
        type Out = char;
        type State = ();

        fn on_record(&self, _: char, _: &mut Option<()>, context: &mut KeyedContext<char, char>) -> Result {
            context
                .event_timers()
                .move_to(context.event_timers().earliest().unwrap_or(context.event_time()?) + seconds(1));
            Ok(())
        }

        fn on_timer(&self, _: Timer, _: &mut Option<()>, context: &mut KeyedContext<char, char>) -> Result {
            context.emit(*context.key());
            context.emit_at('!', context.watermark() + millis(1));
            Ok(())
        }
    }

    let (_, input, output) =
        Driver::start(stream!(|keys: Stream<char, EventTime>| keys.key_by(|key| *key).process(Remind)))?;
    input.push('a', 5);
    input.push('a', 6);
    input.watermark(3_000);
    assert_eq!(output.stamped_records()?, [('a', Some(2_005)), ('!', Some(3_001))]);
    Ok(())
}
