//! Reports each parcel that is not delivered within two days, with the place where it was last seen.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Event {
    Posted,
    Sorted,
    Delivered,
}

#[derive(Clone, Serialize, Deserialize)]
struct Scan {
    parcel: u64,
    event: Event,
    place: String,
    time: IsoTime,
}

#[derive(Serialize)]
struct Overdue {
    parcel: u64,
    last_seen: String,
}

#[derive(Clone)]
struct Promise {
    within: Span,
}

impl KeyedProcess for Promise {
    type Key = u64;
    type In = Scan;
    type Out = Overdue;
    type State = Vec<Scan>;

    fn on_record(&self, scan: Scan, scans: &mut Option<Vec<Scan>>, context: &mut KeyedContext<u64, Overdue>) -> Result {
        if scan.event == Event::Posted {
            context.event_timers().set(context.event_time()? + self.within);
        }
        scans.get_or_insert_default().push(scan);
        Ok(())
    }

    fn on_timer(&self, due: Timer, scans: &mut Option<Vec<Scan>>, context: &mut KeyedContext<u64, Overdue>) -> Result {
        // Records run ahead of the watermark, so some of these may be from after the deadline.
        let in_time = scans.take().into_iter().flatten().filter(|scan| scan.time.as_millis() <= due.time);
        if let Some(last) = in_time.max_by_key(|scan| scan.time.as_millis())
            && last.event != Event::Delivered
        {
            context.emit(Overdue { parcel: last.parcel, last_seen: last.place });
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    let job = stream!({
        source(files::csv::<Scan>("scans.csv").watermarks(|scan| scan.time, out_of_order(hours(1))))
            .key_by(|scan| scan.parcel)
            .expire_after(days(30))
            .process(Promise { within: days(2) })
            .sink(stdout());
    });
    job.main()
}
