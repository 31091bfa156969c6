use crate::error_of;
use millstream::prelude::*;
use millstream::runtime::source::{WatermarkGenerator, Watermarks};
use millstream::testing::{Driver, Emitted};

/// Trusts only the records that say that all before them have come.
#[derive(Clone)]
struct Punctuated(Timestamp);

impl WatermarkGenerator<(Timestamp, bool)> for Punctuated {
    fn observe(&mut self, &(_, is_complete): &(Timestamp, bool), time: Timestamp) {
        if is_complete {
            self.0 = time;
        }
    }

    fn watermark(&mut self, _: Timestamp) -> Timestamp {
        self.0
    }
}

#[test]
fn timestamps_are_replaced_in_mid_stream_and_a_generator_of_your_own_is_asked_at_each_tick() -> Result {
    use Emitted::{Record, Watermark};
    let watermarks = Watermarks::from_generator(Punctuated(Timestamp::MIN));
    let (driver, input, output) = Driver::start(stream!(|rows: Stream<(Timestamp, bool), EventTime>| {
        rows.assign_timestamps(|row| row.0, watermarks).map(|row| row.1)
    }))?;
    input.push((70, true), 1);
    input.push((90, false), 2);
    input.watermark(2);
    driver.set_clock(200);
    assert_eq!(output.elements()?, [Record(true, Some(70)), Record(false, Some(90))]);
    driver.set_clock(201);
    assert_eq!(output.elements()?, [Watermark(70)]);
    Ok(())
}

#[test]
fn what_only_a_source_can_do_is_refused_in_mid_stream() {
    let aligned =
        stream!(|times: Stream<i64, EventTime>| times.assign_timestamps(|t| *t, monotonous().aligned("g", hours(1))));
    assert!(error_of(Driver::start(aligned)).contains("work only on the watermarks of a source"));
}

#[test]
fn subtasks_that_can_get_no_record_hold_no_watermark_back() -> Result {
    fn check(timed: impl Fragment<i64, WithTime<i64, EventTime>, EventTime>) -> Result {
        let counts = stream!(|times: Stream<i64, EventTime>| {
            times.apply(timed).window_all(tumbling(millis(10))).aggregate(count()).map(|w| w.value)
        });
        let (driver, input, output) = Driver::setup().with_parallelism(3).with_checkpoints().start(counts)?;
        for (times, closed) in [([1, 2, 15], 2), ([16, 17, 25], 3)] {
            times.into_iter().for_each(|time| input.push_untimed(time));
            driver.advance_clock(seconds(1));
            assert_eq!(output.records()?, [closed]);
            driver.crash_and_restore()?;
        }
        input.end();
        assert_eq!(output.records()?, [1]);
        Ok(())
    }
    check(stream!(|times: Stream<i64>| -> WithTime<i64, EventTime> {
        times.single().assign_timestamps(|time| *time, monotonous())
    }))?;
    check(stream!(|times: Stream<i64>| -> WithTime<i64, EventTime> {
        times.global().assign_timestamps(|time| *time, monotonous())
    }))
}
