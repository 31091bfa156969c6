//! Reports each sensor that has been silent for five minutes.
//!
//!     cargo run --example inactivity_alerts

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Heartbeat {
    sensor: String,
    time: Timestamp,
}

#[derive(Debug, PartialEq, Serialize)]
struct Silence {
    sensor: String,
    since: Timestamp,
}

#[derive(Clone)]
struct Watchdog {
    patience: Span,
}

impl KeyedProcess for Watchdog {
    type Key = String;
    type In = Heartbeat;
    type Out = Silence;
    /// The timer is all that there is to remember.
    type State = ();

    fn on_record(&self, beat: Heartbeat, _: &mut Option<()>, context: &mut KeyedContext<String, Silence>) -> Result {
        // Unlike `move_to`, this ignores a heartbeat that is older than one already seen.
        context.event_timers().postpone_to(beat.time.saturating_add(self.patience.as_millis()));
        Ok(())
    }

    fn on_timer(&self, timer: Timer, _: &mut Option<()>, context: &mut KeyedContext<String, Silence>) -> Result {
        let sensor = context.key().clone();
        context.emit(Silence { sensor, since: timer.time - self.patience.as_millis() });
        Ok(())
    }
}

/// A sensor that is heard again before the watermark reaches its timer is not reported. The end of the input fires
/// every timer, so there each sensor is reported with its last heartbeat.
fn silences() -> impl Fragment<Heartbeat, Silence, EventTime> {
    stream!(|beats: Stream<Heartbeat>| {
        beats.key_by(|beat| &beat.sensor).process(Watchdog { patience: minutes(5) }).uid("watchdog")
    })
}

fn beat(sensor: &str, minute: i64) -> Heartbeat {
    Heartbeat { sensor: sensor.into(), time: minutes(minute).as_millis() }
}

fn main() -> ExitCode {
    let sample = [beat("pump", 0), beat("valve", 1), beat("pump", 4), beat("pump", 8), beat("pump", 12)];
    let job = stream!({
        source(iter(sample).watermarks(|beat| beat.time, out_of_order(minutes(1)))).apply(silences()).sink(stdout());
    });
    job.main()
}

#[test]
fn each_heartbeat_moves_the_one_timer_of_its_sensor_and_never_back() -> Result {
    let (driver, beats, output) = millstream::testing::Driver::start(silences())?;
    for beat in [beat("pump", 0), beat("valve", 1), beat("pump", 4), beat("pump", 3)] {
        beats.push(beat.clone(), beat.time);
    }
    assert_eq!(driver.stats().event_timers, 2);

    let at = |minute| minutes(minute).as_millis();
    beats.watermark(at(9) - 1);
    assert_eq!(output.records()?, [Silence { sensor: "valve".into(), since: at(1) }]);
    beats.watermark(at(9));
    assert_eq!(output.records()?, [Silence { sensor: "pump".into(), since: at(4) }]);
    assert_eq!(driver.stats().keys, 0);
    Ok(())
}
