//! Windows of days, weeks and months in a time zone.

use crate::error_of;
use millstream::prelude::*;
use millstream::testing::Driver;
use millstream::window::{
    Calendar, WindowAssigner, calendar_days, calendar_months, calendar_weeks, calendar_weeks_from_sunday,
};

fn at(text: &str) -> Timestamp {
    text.parse::<IsoTime>().unwrap().as_millis()
}

/// A clone has not seen any other time, since `calendar` itself is never asked.
fn window_of(calendar: &Calendar, time: Timestamp) -> Window {
    let mut windows = Vec::new();
    calendar.clone().assign(&(), time, &mut windows).unwrap();
    assert_eq!(windows.len(), 1);
    windows[0]
}

#[test]
fn a_window_runs_from_the_first_moment_of_its_first_day_whatever_the_clocks_do() {
    let (berlin, lord_howe, samoa) = ("Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia");
    for (calendar, time, start, size) in [
        (calendar_days(berlin), "2026-03-29T23:59:59.999+02:00", "2026-03-29T00:00:00+01:00", hours(23)),
        (calendar_days(berlin), "2026-10-25T02:30:00+01:00", "2026-10-25T00:00:00+02:00", hours(25)),
        (calendar_days("CET-1CEST,M3.5.0,M10.5.0/3"), "2026-10-25T12:00:00Z", "2026-10-24T22:00:00Z", hours(25)),
        (calendar_days(lord_howe), "2026-10-04T12:00:00+11:00", "2026-10-04T00:00:00+10:30", minutes(23 * 60 + 30)),
        (calendar_days("UTC"), "1969-12-31T23:59:59.999Z", "1969-12-31T00:00:00Z", days(1)),
        // Midnight was skipped, midnight came twice, and the clocks went back from 00:01 to the day before.
        (calendar_days("America/Sao_Paulo"), "2018-11-04T12:00:00-02:00", "2018-11-04T01:00:00-02:00", hours(23)),
        (calendar_days("America/Havana"), "2023-11-05T00:30:00-05:00", "2023-11-05T00:00:00-04:00", hours(25)),
        (calendar_days("America/St_Johns"), "2006-10-28T23:30:00-03:30", "2006-10-29T00:00:00-02:30", hours(25)),
        // Samoa had no 30 December 2011.
        (calendar_days(samoa), "2011-12-29T23:00:00-10:00", "2011-12-29T00:00:00-10:00", days(1)),
        (calendar_weeks(samoa), "2011-12-31T00:00:00+14:00", "2011-12-26T00:00:00-10:00", days(6)),
        (calendar_weeks(berlin), "2026-03-29T12:00:00Z", "2026-03-23T00:00:00+01:00", days(7) - hours(1)),
        (calendar_weeks_from_sunday(berlin), "2026-03-29T12:00:00Z", "2026-03-29T00:00:00+01:00", days(7) - hours(1)),
        (calendar_months(berlin), "2026-09-30T22:00:00Z", "2026-10-01T00:00:00+02:00", days(31) + hours(1)),
        (calendar_months("Asia/Kathmandu"), "2028-02-29T12:00:00Z", "2028-02-01T00:00:00+05:45", days(29)),
    ] {
        let window = window_of(&calendar, at(time));
        assert_eq!((window.start, window.size()), (at(start), size), "{time}");
    }
}

#[test]
fn windows_follow_each_other_with_no_hole_and_no_overlap() {
    for zone in ["America/St_Johns", "America/Asuncion", "Pacific/Apia", "Africa/Casablanca", "Antarctica/Troll"] {
        for calendar in [calendar_days(zone), calendar_weeks(zone), calendar_months(zone)] {
            let mut window = window_of(&calendar, at("2005-01-01T00:00:00Z"));
            while window.end < at("2020-01-01T00:00:00Z") {
                assert_eq!(window_of(&calendar, window.last()), window, "{zone}");
                let next = window_of(&calendar, window.end);
                assert!(next.start == window.end && calendar.first_date(next) > calendar.first_date(window), "{zone}");
                window = next;
            }
        }
    }
}

#[test]
fn a_day_fires_at_local_midnight_by_the_watermark_or_the_clock() -> Result {
    let (driver, input, (by_event, by_clock)) =
        Driver::setup().with_parallelism(2).with_checkpoints().start(stream!(|keys: Stream<u8, EventTime>| {
            let days = calendar_days("America/New_York");
            let by_clock = keys.window_all(days.clone().processing_time()).aggregate(count()).map(|day| day.value);
            (keys.window_all(days).aggregate(count()).map(|day| day.value), by_clock)
        }))?;
    let midnight = at("2026-11-02T00:00:00-05:00");
    driver.set_clock(midnight - hours(25));
    [midnight - hours(25), midnight, midnight - 1].into_iter().for_each(|time| input.push(0, time));
    driver.crash_and_restore()?;
    for (time, expected) in [(midnight - 2, (vec![], vec![])), (midnight, (vec![2], vec![3]))] {
        (0..2).for_each(|channel| input.channel(channel).watermark(time));
        driver.set_clock(time);
        assert_eq!((by_event.records()?, by_clock.records()?), expected);
    }
    Ok(())
}

#[test]
fn an_unknown_zone_is_refused_and_a_time_beyond_the_calendar_is_named() -> Result {
    let start = |zone| {
        Driver::start(stream!(|keys: Stream<u8, EventTime>| keys.window_all(calendar_days(zone)).aggregate(count())))
    };
    for zone in ["Europe/Berlim", "", "Etc/Unknown"] {
        assert!(error_of(start(zone)).contains(&format!("the time zone `{zone}` is not known")));
    }
    let (_, input, output) = start("UTC")?;
    input.push(0, 1_800_000_000_000_000);
    assert!(error_of(output.records()).contains("the timestamp 1800000000000000 has no calendar window"));
    Ok(())
}
