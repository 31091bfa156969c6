//! What a time's text may leave open.

/// Says how to read a [`Time`](super::Time) whose text is ambiguous. Ambiguous text with no rule is refused.
pub trait TimeRules {
    /// The zone of a time that has no offset: `UTC`, a name from the system's database such as `Europe/Berlin`, or a
    /// POSIX rule such as `EST5`.
    const ZONE: Option<&str> = None;
    /// What `01/02/2024` means.
    const DATE_ORDER: Option<DateOrder> = None;
    /// What a number counts since 1970.
    const EPOCH_UNIT: Option<EpochUnit> = None;
    /// The spelling in the directives of `strftime`, such as `%d/%b/%Y:%H:%M:%S %z`. Besides it, only RFC 3339 with an
    /// offset is read, since that is how a time is written.
    const FORMAT: Option<&str> = None;
}

/// The order of a date that ends in its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// `01/02/2024` is in February.
    DayFirst,
    /// `01/02/2024` is in January.
    MonthFirst,
}

/// What a number counts since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
#[non_exhaustive]
pub enum EpochUnit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl EpochUnit {
    pub(super) fn nanos(self) -> i128 {
        match self {
            EpochUnit::Seconds => 1_000_000_000,
            EpochUnit::Millis => 1_000_000,
            EpochUnit::Micros => 1_000,
            EpochUnit::Nanos => 1,
        }
    }
}

macro_rules! rules {
    ($($(#[$doc:meta])* $name:ident $(<$inner:ident>)? { $($item:item)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name$(<$inner = Strict>)?($($inner)?);

        impl$(<$inner: TimeRules>)? TimeRules for $name$(<$inner>)? {
            $($item)*
        }
    )*};
}

rules! {
    /// No rules, so all ambiguous text is refused.
    Strict {}
    /// A time with no offset is in UTC.
    Utc { const ZONE: Option<&str> = Some("UTC"); }
    /// A number counts seconds since 1970.
    EpochSeconds { const EPOCH_UNIT: Option<EpochUnit> = Some(EpochUnit::Seconds); }
    /// A number counts milliseconds since 1970.
    EpochMillis { const EPOCH_UNIT: Option<EpochUnit> = Some(EpochUnit::Millis); }
    /// A number counts microseconds since 1970.
    EpochMicros { const EPOCH_UNIT: Option<EpochUnit> = Some(EpochUnit::Micros); }
    /// A number counts nanoseconds since 1970.
    EpochNanos { const EPOCH_UNIT: Option<EpochUnit> = Some(EpochUnit::Nanos); }
    /// `01/02/2024` is in February, and the rest is as `Others` say.
    DayFirst<Others> {
        const ZONE: Option<&str> = Others::ZONE;
        const DATE_ORDER: Option<DateOrder> = Some(DateOrder::DayFirst);
        const FORMAT: Option<&str> = Others::FORMAT;
        const EPOCH_UNIT: Option<EpochUnit> = Others::EPOCH_UNIT;
    }
    /// `01/02/2024` is in January, and the rest is as `Others` say.
    MonthFirst<Others> {
        const ZONE: Option<&str> = Others::ZONE;
        const DATE_ORDER: Option<DateOrder> = Some(DateOrder::MonthFirst);
        const FORMAT: Option<&str> = Others::FORMAT;
        const EPOCH_UNIT: Option<EpochUnit> = Others::EPOCH_UNIT;
    }
}
