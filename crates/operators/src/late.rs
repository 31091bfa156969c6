//! What a stage does with a record that has come too late for it.

use crate::{Outputs, Stream};
use millstream_core::Stamp;
use millstream_core::metrics::StageStats;
use millstream_core::plan::Origin;
use millstream_core::time::TimeKind;
use millstream_runtime::chain::{Chains, Port, Ports};

/// [`DropLate`] or [`OutputLate`].
pub trait LatePolicy: Copy + Send + 'static {
    /// Whether late records are passed on.
    const IS_OUTPUT: bool;
    /// The ports after the main one, for late records of type `T`.
    type Ports<T: 'static>: Ports;
    /// The handles of a stage with results `U` and late records `T`.
    type Outputs<U: 'static, T: 'static, Time>: Outputs<Ports = Port<U, Self::Ports<T>>>;

    /// The handles of a stage whose results and late records leave by these outputs.
    fn outputs<U: 'static, T: 'static, Time>(results: Origin, late: Origin) -> Self::Outputs<U, T, Time>;

    /// Disposes of a late record, and returns how many records that dropped.
    fn divert<T: 'static>(record: T, stamp: Stamp, out: &mut impl Chains<Self::Ports<T>>) -> u64;
}

/// Late records are dropped and counted.
#[derive(Clone, Copy, Debug)]
pub struct DropLate;

impl LatePolicy for DropLate {
    const IS_OUTPUT: bool = false;
    type Ports<T: 'static> = ();
    type Outputs<U: 'static, T: 'static, Time> = Stream<U, Time>;

    fn outputs<U: 'static, T: 'static, Time>(results: Origin, _: Origin) -> Stream<U, Time> {
        Stream::from_origin(results)
    }

    fn divert<T: 'static>(_: T, _: Stamp, _: &mut impl Chains<()>) -> u64 {
        1
    }
}

/// Late records leave by a second output.
#[derive(Clone, Copy, Debug)]
pub struct OutputLate;

impl LatePolicy for OutputLate {
    const IS_OUTPUT: bool = true;
    type Ports<T: 'static> = Port<T>;
    type Outputs<U: 'static, T: 'static, Time> = (Stream<U, Time>, Stream<T, Time>);

    fn outputs<U: 'static, T: 'static, Time>(results: Origin, late: Origin) -> (Stream<U, Time>, Stream<T, Time>) {
        (Stream::from_origin(results), Stream::from_origin(late))
    }

    fn divert<T: 'static>(record: T, stamp: Stamp, out: &mut impl Chains<Port<T>>) -> u64 {
        out.emit(record, stamp);
        0
    }
}

pub(crate) fn late_stats(dropped: u64) -> StageStats {
    let mut stats = StageStats::default();
    stats.late_records = dropped;
    stats
}

/// A stream whose next stage gives its late records as a second output.
#[must_use]
pub struct KeepingLate<S>(pub(crate) S);

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Makes `in_time_order` or `as_of_join` give two streams: its results, and the records that came too late.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|letters: Stream<char, EventTime>| {
    ///     let (sorted, late) = letters.key_by(|_| ()).late_output().in_time_order();
    ///     (sorted, late)
    /// });
    /// let (_, letters, (sorted, late)) = Driver::start(fragment)?;
    /// letters.push('a', 10);
    /// letters.watermark(25);
    /// letters.push('b', 20);
    /// assert_eq!((sorted.records()?, late.records()?), (vec!['a'], vec!['b']));
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn late_output(self) -> KeepingLate<Self> {
        KeepingLate(self)
    }
}
