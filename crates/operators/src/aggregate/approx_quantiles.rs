//! Approximate quantiles, by the DDSketch of Apache DataSketches.

use super::quantiles::{Ranks, check_ranks, place_of};
use super::{Aggregate, Number};
use datasketches::ddsketch::{DdSketch, DdSketchBuilder, MappingKind, StoreKind};
use millstream_core::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

const RELATIVE_ERROR: f64 = 0.01;
/// The dense stores would be faster, but they either give up the bound on the error or grow with one outlier.
const STORE: StoreKind = StoreKind::Sparse;

/// It is saved in the format of the Java and Go libraries of DDSketch, since the crate's own may change.
// Invariant: it has the settings of `Sketch::new`, so any two merge.
struct Sketch(DdSketch);

impl Sketch {
    fn new() -> Sketch {
        let builder = DdSketchBuilder::new(RELATIVE_ERROR).mapping(MappingKind::Cubic).store(STORE);
        Sketch(builder.build().expect("the settings are constants within the crate's limits"))
    }
}

impl Serialize for Sketch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.serialize_compat().map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Sketch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (bytes, mut sketch): (Vec<u8>, _) = (serde_bytes::deserialize(deserializer)?, Sketch::new());
        DdSketch::deserialize_compat(&bytes, STORE)
            .and_then(|saved| sketch.0.merge(&saved))
            .map_err(de::Error::custom)?;
        Ok(sketch)
    }
}

#[derive(Clone)]
struct ApproxQuantile<R, F>(R, F);

/// Like [`quantile`](super::quantile) to within 1% of the exact value, in little memory.
///
/// It keeps a count for each step of 2% that has a value, so some 700 from a millisecond to a quarter of an hour.
/// The ranks 0 and 1 are exact. NaN is left out, and an infinity counts as the nearest finite number.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter(1..=1_000))
///         .key_by(|_| ())
///         .count_window(1_000)
///         .aggregate(aggregate::approx_quantile(0.99, |millis| *millis))
///         .filter_map(|result| result.value)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert!((output.take()[0] - 990.0).abs() <= 9.9);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[doc(alias = "approx_percentile", alias = "ddsketch")]
pub fn approx_quantile<T, N: Number, R: Ranks, F>(
    ranks: R,
    value: F,
) -> impl Aggregate<T, Output = Option<R::Each<f64>>>
where
    F: Fn(&T) -> N + Clone + Send + 'static,
{
    ApproxQuantile(ranks, value)
}

impl<T, N: Number, R: Ranks, F: Fn(&T) -> N + Clone + Send + 'static> Aggregate<T> for ApproxQuantile<R, F> {
    const IS_ORDER_INSENSITIVE: bool = true;
    type Accumulator = Sketch;
    type Output = Option<R::Each<f64>>;

    fn describe(&self) -> String {
        format!("DDSketch with a relative error of {RELATIVE_ERROR}")
    }

    fn check_settings(&self) -> Result<(), String> {
        check_ranks(self.0)
    }

    fn create(&self) -> Sketch {
        Sketch::new()
    }

    #[inline]
    fn add(&self, sketch: &mut Sketch, record: &T) {
        sketch.0.update(N::total_to_f64(self.1(record).widen()).clamp(f64::MIN, f64::MAX));
    }

    fn merge(&self, sketch: &mut Sketch, other: &Sketch) {
        sketch.0.merge(&other.0).expect("all sketches have the same settings");
    }

    fn finish(&self, sketch: &Sketch) -> Result<Self::Output> {
        let count = sketch.0.total_weight();
        // The sketch rounds `rank * (count - 1)` down, so it is asked for the middle of the wanted place.
        let own_rank = |&rank: &f64| match place_of(rank, count) {
            0 => 0.0,
            place => ((place as f64 + 0.5) / (count - 1) as f64).min(1.0),
        };
        let found = sketch.0.quantiles(&Vec::from_iter(self.0.as_slice().iter().map(own_rank)))?;
        Ok(found.map(Vec::into_iter).map(|mut found| self.0.each(|_| found.next().unwrap_or(f64::NAN))))
    }
}
