//! What the stage emits, and how each further stream gets its records.

use crate::sealed::Sealed;
use millstream_core::Stamp;
use millstream_operators::Stream;
use millstream_operators::stage::Outputs;
use millstream_runtime::chain::{Chains, Port, Ports};
use serde::{Deserialize, Serialize};

/// A match, or a partial match that has timed out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Match<K, Parts> {
    /// The key.
    pub key: K,
    /// What each part took.
    pub parts: Parts,
}

impl<K, Parts> Match<K, Parts> {
    /// A match, for a test to feed or compare with.
    pub fn new(key: K, parts: Parts) -> Self {
        Match { key, parts }
    }
}

/// A key has passed the pattern's limit, and has started afresh.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overflow<K> {
    /// The key.
    pub key: K,
    /// How many partial matches it has lost.
    pub discarded: u64,
}

/// Asks for the partial matches that time out. Each is a [`Match`] in which any part may be missing.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts;

/// Asks for the records that come at or behind the watermark, which are otherwise dropped and counted.
#[derive(Clone, Copy, Debug)]
pub struct Late;

/// Asks for an [`Overflow`] whenever a key passes the pattern's limit, which otherwise stops the job.
#[derive(Clone, Copy, Debug)]
pub struct Overflows;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Timeouts,
    Late,
    Overflows,
}

/// A record for one of the further streams.
pub enum SideRecord<K, T, Partial> {
    Timeouts(Match<K, Partial>),
    Late(T),
    Overflows(Overflow<K>),
}

/// [`Timeouts`], [`Late`] or [`Overflows`].
pub trait SideOutput<K, T, Partial>: Sealed + 'static {
    /// The records of its stream.
    type Record: 'static;
    #[doc(hidden)]
    const SIDE: Side;

    /// Gives back a record that is for another stream.
    #[doc(hidden)]
    fn select(record: SideRecord<K, T, Partial>) -> Result<Self::Record, SideRecord<K, T, Partial>>;
}

/// The further streams of a pattern: [`Timeouts`], [`Late`] or [`Overflows`], or a tuple of them in any order.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name further streams of a pattern",
    note = "use `Timeouts`, `Late` or `Overflows`, or a tuple of them"
)]
pub trait SideOutputs<K, T, Partial>: 'static {
    /// The record types of those streams.
    type Ports: Ports;
    /// The stream of the matches, whose records are `M`, and then those streams.
    type Streams<M: 'static, Time>: Outputs<Ports = Port<M, Self::Ports>>;
    #[doc(hidden)]
    const SIDES: &[Side];

    #[doc(hidden)]
    fn emit(record: SideRecord<K, T, Partial>, stamp: Stamp, out: &mut impl Chains<Self::Ports>);
}

impl<K, T, Partial> SideOutputs<K, T, Partial> for () {
    type Ports = ();
    type Streams<M: 'static, Time> = Stream<M, Time>;
    const SIDES: &[Side] = &[];

    fn emit(_: SideRecord<K, T, Partial>, _: Stamp, _: &mut impl Chains<()>) {}
}

macro_rules! side_output {
    ($($name:ident gives $record:ty),+) => {$(
        impl Sealed for $name {}

        impl<K: 'static, T: 'static, Partial: 'static> SideOutput<K, T, Partial> for $name {
            type Record = $record;
            const SIDE: Side = Side::$name;

            #[inline]
            fn select(record: SideRecord<K, T, Partial>) -> Result<$record, SideRecord<K, T, Partial>> {
                match record {
                    SideRecord::$name(own) => Ok(own),
                    other => Err(other),
                }
            }
        }

        impl<K: 'static, T: 'static, Partial: 'static> SideOutputs<K, T, Partial> for $name {
            type Ports = Port<$record>;
            type Streams<M: 'static, Time> = (Stream<M, Time>, Stream<$record, Time>);
            const SIDES: &[Side] = &[Side::$name];

            #[inline]
            fn emit(record: SideRecord<K, T, Partial>, stamp: Stamp, out: &mut impl Chains<Self::Ports>) {
                <($name,)>::emit(record, stamp, out);
            }
        }
    )+};
}

side_output!(Timeouts gives Match<K, Partial>, Late gives T, Overflows gives Overflow<K>);

macro_rules! ports {
    () => { () };
    ($first:ident $($rest:ident)*) => { Port<$first::Record, ports!($($rest)*)> };
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<K, T, Partial, $first: SideOutput<K, T, Partial>, $($rest: SideOutput<K, T, Partial>),*>
            SideOutputs<K, T, Partial> for ($first, $($rest),*)
        {
            type Ports = Port<$first::Record, ports!($($rest)*)>;
            type Streams<M: 'static, Time> =
                (Stream<M, Time>, Stream<$first::Record, Time>, $(Stream<$rest::Record, Time>),*);
            const SIDES: &[Side] = &[$first::SIDE, $($rest::SIDE),*];

            #[inline]
            fn emit(record: SideRecord<K, T, Partial>, stamp: Stamp, out: &mut impl Chains<Self::Ports>) {
                match $first::select(record) {
                    Ok(own) => out.emit(own, stamp),
                    Err(other) => <($($rest,)*)>::emit(other, stamp, out.rest()),
                }
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C);
