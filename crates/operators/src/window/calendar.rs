//! Windows of the days, weeks and months of a time zone.

use super::{Window, WindowAssigner};
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, TimeZone};
use millstream_core::time::{EventTime, TimeKind, Untimed};
use millstream_core::{Permanent, Result, TimeDomain, Timestamp};
use std::cell::Cell;
use std::marker::PhantomData;

#[derive(Clone, Copy, Debug)]
enum Period {
    Day,
    WeekFromMonday,
    WeekFromSunday,
    Month,
}

impl Period {
    fn first_day_around(self, date: Date) -> Option<Date> {
        let days_before = match self {
            Period::Day => 0,
            Period::WeekFromMonday => date.weekday().to_monday_zero_offset(),
            Period::WeekFromSunday => date.weekday().to_sunday_zero_offset(),
            Period::Month => date.day() - 1,
        };
        date.checked_sub(days_before.days()).ok()
    }

    fn length(self) -> jiff::Span {
        match self {
            Period::Day => 1.day(),
            Period::WeekFromMonday | Period::WeekFromSunday => 1.week(),
            Period::Month => 1.month(),
        }
    }
}

/// Made by [`calendar_days`], [`calendar_weeks`], [`calendar_weeks_from_sunday`] and [`calendar_months`].
#[derive(Clone, Debug)]
pub struct Calendar<Time = EventTime> {
    period: Period,
    zone_name: String,
    zone: Option<TimeZone>,
    /// The window that was found last, which nearly every record is in.
    recent: Cell<Window>,
    time: PhantomData<Time>,
}

/// A window for each day in `zone`, from midnight to midnight. A day on which the clocks change is shorter or longer.
///
/// `zone` is a name in the machine's time zone database, such as `Europe/Berlin`, or a POSIX rule such as
/// `CET-1CEST,M3.5.0,M10.5.0/3`. Any other refuses the job.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::calendar_days;
///
/// let fragment = stream!(|sales: Stream<u32, EventTime>| {
///     sales.window_all(calendar_days("Europe/Berlin")).aggregate(count()).map(|day| day.window.size())
/// });
/// let (_, sales, lengths) = Driver::start(fragment)?;
/// sales.push(1, "2026-03-29T12:00:00+02:00".parse::<IsoTime>()?.as_millis());
/// sales.end();
/// assert_eq!(lengths.records()?, [hours(23)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn calendar_days(zone: &str) -> Calendar {
    Calendar::new(Period::Day, zone)
}

/// Like [`calendar_days`], for weeks that start on Monday.
pub fn calendar_weeks(zone: &str) -> Calendar {
    Calendar::new(Period::WeekFromMonday, zone)
}

/// Like [`calendar_days`], for weeks that start on Sunday.
pub fn calendar_weeks_from_sunday(zone: &str) -> Calendar {
    Calendar::new(Period::WeekFromSunday, zone)
}

/// Like [`calendar_days`], for months.
pub fn calendar_months(zone: &str) -> Calendar {
    Calendar::new(Period::Month, zone)
}

impl<Time> Calendar<Time> {
    fn new(period: Period, zone_name: &str) -> Self {
        let zone = match zone_name {
            "UTC" => Some(TimeZone::UTC),
            name => TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok().filter(|zone| !zone.is_unknown()),
        };
        let recent = Cell::new(Window { start: 0, end: 0 });
        Calendar { period, zone_name: zone_name.into(), zone, recent, time: PhantomData }
    }

    /// Follows the wall clock instead of the records' timestamps.
    pub fn processing_time(self) -> Calendar<Untimed> {
        Calendar::new(self.period, &self.zone_name)
    }

    /// The local date on which one of its windows starts, such as `2026-03-29`. It is none for a window that is out of
    /// the calendar's range.
    pub fn first_date(&self, window: Window) -> Option<String> {
        Some(date_at(self.zone.as_ref()?, window.start)?.to_string())
    }

    fn find_window(&self, time: Timestamp) -> Option<Window> {
        let zone = self.zone.as_ref()?;
        let mut first_day = self.period.first_day_around(date_at(zone, time)?)?;
        // Clocks that go back across midnight show the old date again, although the new day has begun.
        loop {
            let next = first_day.checked_add(self.period.length()).ok()?;
            let window = Window { start: start_of(zone, first_day)?, end: start_of(zone, next)? };
            if time < window.end {
                return Some(window);
            }
            first_day = next;
        }
    }
}

fn date_at(zone: &TimeZone, time: Timestamp) -> Option<Date> {
    // Offsets and their changes are whole seconds.
    Some(zone.to_datetime(jiff::Timestamp::from_second(time.div_euclid(1_000)).ok()?).date())
}

/// The first moment at which the clocks show `date` or a later one.
fn start_of(zone: &TimeZone, date: Date) -> Option<Timestamp> {
    let midnight = zone.to_ambiguous_timestamp(date.into());
    let (is_skipped, earlier) = (matches!(midnight.offset(), AmbiguousOffset::Gap { .. }), midnight.earlier().ok()?);
    Some(if is_skipped { zone.following(earlier).next()?.timestamp() } else { earlier }.as_millisecond())
}

impl<T, Time: TimeKind> WindowAssigner<T> for Calendar<Time> {
    type Needs = Time;

    #[inline]
    fn domain(&self) -> Option<TimeDomain> {
        super::assigners::domain_of::<Time>()
    }

    fn describe(&self) -> String {
        let periods = match self.period {
            Period::Day => "days",
            Period::WeekFromMonday => "weeks from Monday",
            Period::WeekFromSunday => "weeks from Sunday",
            Period::Month => "months",
        };
        format!("of calendar {periods} in {}", self.zone_name)
    }

    fn check(&self) -> Result<(), String> {
        let help = "name one such as `Europe/Berlin`, and install the package `tzdata` if the machine lacks it";
        self.zone.as_ref().map(drop).ok_or_else(|| format!("the time zone `{}` is not known; {help}", self.zone_name))
    }

    #[inline]
    fn only_window(&self, time: Timestamp) -> Option<Window> {
        Some(self.recent.get()).filter(|recent| (recent.start..recent.end).contains(&time))
    }

    fn assign(&self, _: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result {
        let too_far = || {
            Permanent(
                format!("the timestamp {time} has no calendar window, since that would reach beyond the year ±9999")
                    .into(),
            )
        };
        let window =
            WindowAssigner::<T>::only_window(self, time).or_else(|| self.find_window(time)).ok_or_else(too_far)?;
        self.recent.set(window);
        windows.push(window);
        Ok(())
    }
}
