//! The arithmetic of tumbling and sliding windows.

use super::Window;
use millstream_core::time::millis;
use millstream_core::{BoxError, Permanent, Result, Span, Timestamp};

/// Windows of one size that start at a regular interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub(super) size: i64,
    pub(super) slide: i64,
    pub(super) offset: i64,
}

/// A stretch between two neighbouring window boundaries, so that all its moments are in the same windows.
/// There are at most two to a slide, whatever the size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pane {
    pub start: Timestamp,
    pub end: Timestamp,
    /// The last moments of the first and of the last window that hold it.
    pub first_fires: Timestamp,
    pub last_fires: Timestamp,
}

impl Pane {
    /// Holds no moment, so that a cache can start with it.
    pub const NONE: Pane = Pane { start: 0, end: 0, first_fires: 0, last_fires: 0 };

    #[inline(always)]
    pub fn holds(&self, time: Timestamp) -> bool {
        time.wrapping_sub(self.start).cast_unsigned() < self.end.abs_diff(self.start)
    }
}

/// Each record of the general path goes into this many windows at most.
const MOST_WINDOWS: i64 = 1 << 24;

impl Grid {
    pub(super) fn new(size: Span, slide: Span) -> Grid {
        Grid { size: size.as_millis(), slide: slide.as_millis(), offset: 0 }
    }

    pub(super) fn check(self) -> Result<(), String> {
        millis(self.size).require_positive("the size of a window")?;
        millis(self.slide).require_positive("the slide of a window")?;
        match self.size / self.slide {
            ..=MOST_WINDOWS => Ok(()),
            count => Err(format!("each record would be in {count} windows, and the limit is {MOST_WINDOWS}")),
        }
    }

    pub(super) fn is_tumbling(self) -> bool {
        self.size == self.slide
    }

    pub(super) fn describe(self) -> String {
        let (size, slide) = (millis(self.size), millis(self.slide));
        let shape = if self.is_tumbling() { format!("tumbling {size}") } else { format!("sliding {size} by {slide}") };
        match self.offset.checked_rem_euclid(self.slide) {
            Some(0) | None => shape,
            Some(offset) => format!("{shape} offset by {}", millis(offset)),
        }
    }

    /// The pane of `time`, or none in a gap between windows. It is an error if a window would pass the limits of `i64`.
    pub(super) fn pane_of(self, time: Timestamp) -> Result<Option<Pane>> {
        let Grid { size, slide, offset } = self;
        let into_slide = time.rem_euclid(slide) - offset.rem_euclid(slide);
        let into_slide = if into_slide < 0 { into_slide + slide } else { into_slide };
        // Windows end this far into a slide.
        let end_at = size % slide;
        let windows = size / slide + i64::from(into_slide < end_at);
        if windows == 0 {
            return Ok(None);
        }
        let latest_start = time.checked_sub(into_slide);
        let first_start = latest_start.and_then(|start| start.checked_sub((windows - 1) * slide));
        let latest_end = latest_start.and_then(|start| start.checked_add(size));
        let (Some(latest_start), Some(first_start), Some(latest_end)) = (latest_start, first_start, latest_end) else {
            return Err(out_of_range(time));
        };
        let (from, to) = if into_slide < end_at { (0, end_at) } else { (end_at, slide) };
        let (start, end) = (latest_start + from, latest_start + to);
        Ok(Some(Pane { start, end, first_fires: first_start + size - 1, last_fires: latest_end - 1 }))
    }

    pub(super) fn window_that_fires_at(self, last: Timestamp) -> Window {
        Window { start: last - (self.size - 1), end: last + 1 }
    }

    pub(super) fn windows_of(self, pane: Pane) -> impl Iterator<Item = Window> {
        let next = move |&last: &Timestamp| (last < pane.last_fires).then(|| last + self.slide);
        std::iter::successors(Some(pane.first_fires), next).map(move |last| self.window_that_fires_at(last))
    }

    /// When the first window of `pane` that `watermark` has not closed fires. There must be one.
    #[inline]
    pub(super) fn next_firing(self, pane: Pane, watermark: Timestamp) -> Timestamp {
        if watermark < pane.first_fires {
            return pane.first_fires;
        }
        pane.first_fires + ((watermark - pane.first_fires) / self.slide + 1) * self.slide
    }

    /// When the first window after the one that fires at `last` fires, of those that hold the pane at `start`. There
    /// must be one.
    #[inline]
    pub(super) fn firing_after(self, last: Timestamp, start: Timestamp) -> Result<Option<Timestamp>> {
        let next = last.saturating_add(self.slide);
        Ok(if start <= next { Some(next) } else { self.pane_of(start)?.map(|pane| pane.first_fires) })
    }
}

#[cold]
fn out_of_range(time: Timestamp) -> BoxError {
    Permanent(format!("a window of the timestamp {time} would reach beyond the range of an i64").into()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(grid: Grid, time: Timestamp) -> Vec<(i64, i64)> {
        let pane = grid.pane_of(time).unwrap();
        pane.into_iter().flat_map(|pane| grid.windows_of(pane)).map(|window| (window.start, window.end)).collect()
    }

    #[test]
    fn panes_give_exactly_the_windows_that_hold_a_time() {
        for (size, slide, offset) in
            (1..8).flat_map(|size| (1..8).flat_map(move |slide| [-9, 0, 2].map(|o| (size, slide, o))))
        {
            let grid = Grid { size, slide, offset };
            for time in -20..20 {
                let starts = (time - size + 1..=time).filter(|start| (start - offset) % slide == 0);
                assert_eq!(windows(grid, time), Vec::from_iter(starts.map(|start| (start, start + size))));
                if let Some(pane) = grid.pane_of(time).unwrap() {
                    assert!(
                        pane.holds(time)
                            && (pane.start..pane.end).all(|other| grid.pane_of(other).unwrap() == Some(pane))
                    );
                }
            }
        }
    }

    #[test]
    fn a_window_that_would_wrap_around_is_refused() {
        let grid = Grid { size: 10, slide: 5, offset: i64::MAX };
        assert_eq!(windows(grid, i64::MAX - 6), [(i64::MAX - 15, i64::MAX - 5), (i64::MAX - 10, i64::MAX)]);
        assert!(grid.pane_of(i64::MAX - 5).is_err() && grid.pane_of(i64::MIN + 1).is_err());
    }
}
