//! Approximate distinct counts, by the HyperLogLog of Apache DataSketches.

use super::Aggregate;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use millstream_core::Result;
use millstream_core::key_groups::hash_of;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// There are two to this power of registers, of a byte each.
const PRECISION: u8 = 12;
/// The first byte of the format is the length of its header in words, which is this for a sketch that is still a set.
const WORDS_BEFORE_A_SET: u8 = 3;

/// It is saved in the format that all libraries of DataSketches share.
struct Sketch(HllUnion);

impl Sketch {
    fn new() -> Sketch {
        Sketch(HllUnion::new(PRECISION).expect("the precision is a constant within the crate's limits"))
    }
}

impl Serialize for Sketch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = self.0.serialize(HllType::Hll8);
        // A set is written in the order of its hash table, but what was restored must be saved as the same bytes again.
        if bytes.first() == Some(&WORDS_BEFORE_A_SET) {
            bytes.as_chunks_mut::<4>().0[WORDS_BEFORE_A_SET.into()..].sort_unstable();
        }
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Sketch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (bytes, mut sketch): (Vec<u8>, _) = (serde_bytes::deserialize(deserializer)?, Sketch::new());
        sketch.0.update(&HllSketch::deserialize(&bytes).map_err(de::Error::custom)?);
        Ok(sketch)
    }
}

#[derive(Clone)]
struct ApproxCountDistinct<F>(F);

/// An estimate of the number of different values, in at most 4 KiB.
///
/// The standard error is 1.6%, so 99 counts in 100 are within 4.2%. Counts of up to a few hundred are nearly exact.
/// Values are told apart by their serde form, as keys are.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter(0..10_000))
///         .key_by(|_| ())
///         .count_window(10_000)
///         .aggregate(aggregate::approx_count_distinct(|visit| visit % 5_000))
///         .map(|result| result.value)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert!(output.take()[0].abs_diff(5_000) < 210);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[doc(alias = "hyperloglog", alias = "cardinality")]
pub fn approx_count_distinct<T, V: Serialize, F>(value: F) -> impl Aggregate<T, Output = u64>
where
    F: Fn(&T) -> V + Clone + Send + 'static,
{
    ApproxCountDistinct(value)
}

impl<T, V: Serialize, F: Fn(&T) -> V + Clone + Send + 'static> Aggregate<T> for ApproxCountDistinct<F> {
    const IS_ORDER_INSENSITIVE: bool = true;
    type Accumulator = Sketch;
    type Output = u64;

    fn describe(&self) -> String {
        format!("HyperLogLog of precision {PRECISION}")
    }

    fn create(&self) -> Sketch {
        Sketch::new()
    }

    /// A value's own `Hash` may differ between machines and versions of Rust, while that of key groups is fixed.
    #[inline]
    fn add(&self, sketch: &mut Sketch, record: &T) {
        sketch.0.update_value(hash_of(&self.0(record)).to_le());
    }

    fn merge(&self, sketch: &mut Sketch, other: &Sketch) {
        sketch.0.update(&other.0.to_sketch(HllType::Hll8));
    }

    /// The crate's plain estimate depends on the order of the values, and so on the schedule.
    fn finish(&self, sketch: &Sketch) -> Result<u64> {
        Ok(sketch.0.composite_estimate().round() as u64)
    }
}
