//! How often a part repeats.

use std::ops::{Range, RangeFrom, RangeInclusive};

/// A count or a range of counts: `3`, `2..=4`, `2..5` or `2..`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a count of repeats", note = "write `3`, `2..=4` or `2..`")]
pub trait Times {
    /// The minimum and the maximum, which is `None` if there is no limit.
    fn bounds(self) -> (u32, Option<u32>);
}

impl Times for u32 {
    fn bounds(self) -> (u32, Option<u32>) {
        (self, Some(self))
    }
}

impl Times for RangeInclusive<u32> {
    fn bounds(self) -> (u32, Option<u32>) {
        (*self.start(), Some(*self.end()))
    }
}

impl Times for Range<u32> {
    fn bounds(self) -> (u32, Option<u32>) {
        (self.start, Some(self.end.saturating_sub(1)))
    }
}

impl Times for RangeFrom<u32> {
    fn bounds(self) -> (u32, Option<u32>) {
        (self.start, None)
    }
}
