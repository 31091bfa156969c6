//! Exchanges with more channels than a gate keeps queues for, and than one word has bits.

use millstream::prelude::*;
use millstream::testing::Driver;

#[test]
fn records_watermarks_and_barriers_cross_a_wide_exchange() -> Result {
    const WORKERS: usize = 70;
    let (driver, input, output) =
        Driver::setup().with_parallelism(WORKERS).with_checkpoints().start(stream!(|numbers: Stream<
            usize,
            EventTime,
        >| {
            numbers.key_by(|n| n % 5).window(tumbling(millis(10))).aggregate(count()).map(|w| (w.key, w.value))
        }))?;
    (0..WORKERS).for_each(|worker| input.channel(worker).push(worker, 5));
    driver.crash_and_restore()?;
    (0..WORKERS).filter(|worker| *worker != 66).for_each(|worker| input.channel(worker).watermark(9));
    assert_eq!(output.records()?, []);
    input.channel(66).watermark(9);
    assert_eq!(output.sorted_records()?, [0, 1, 2, 3, 4].map(|key| (key, 14)));
    Ok(())
}
