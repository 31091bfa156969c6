//! Counters, gauges and histograms that a job's own code keeps. Their clones share the value, on any thread.

use crate::lock;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A count that only rises.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Adds one.
    #[inline]
    pub fn increment(&self) {
        self.add(1);
    }

    /// Adds `count`.
    #[inline]
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    #[doc(hidden)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A number that goes up and down.
#[derive(Clone, Debug, Default)]
pub struct Gauge(Arc<AtomicU64>);

impl Gauge {
    /// Replaces the number.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

/// Counts of values by their size.
#[derive(Clone, Debug, Default)]
pub struct Histogram(Arc<Mutex<Buckets>>);

impl Histogram {
    /// Counts a value. One that is not finite is left out, since it would spoil the sum for good.
    pub fn observe(&self, value: f64) {
        lock(&self.0).observe(value);
    }
}

/// The contents of a histogram.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Buckets {
    /// Each upper bound, with the values that are not above it and are above the bound before.
    pub counts: Vec<(f64, u64)>,
    /// All values, with those above the last bound.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
}

impl Buckets {
    #[doc(hidden)]
    pub fn new(bounds: &[f64]) -> Buckets {
        Buckets { counts: bounds.iter().map(|&bound| (bound, 0)).collect(), count: 0, sum: 0.0 }
    }

    #[doc(hidden)]
    pub fn observe(&mut self, value: f64) {
        if value.is_finite() {
            let place = self.counts.partition_point(|&(bound, _)| bound < value);
            if let Some((_, count)) = self.counts.get_mut(place) {
                *count += 1;
            }
            (self.count, self.sum) = (self.count + 1, self.sum + value);
        }
    }
}

/// One subtask's value of a metric of the job's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CustomMetric {
    /// The name that it was given, less a counter's `_total`.
    pub name: String,
    /// The stage that keeps it.
    pub stage: usize,
    /// The subtask that keeps it.
    pub subtask: usize,
    /// Its value.
    pub value: CustomValue,
}

/// The value of a [`CustomMetric`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CustomValue {
    /// That of a [`Counter`].
    Counter(u64),
    /// That of a [`Gauge`].
    Gauge(f64),
    /// That of a [`Histogram`].
    Histogram(Buckets),
}

/// A name, a stage and a subtask.
type Address = (&'static str, usize, usize);

/// The handles that have been given out. They outlast restarts.
#[derive(Default)]
pub struct Instruments {
    counters: BTreeMap<Address, Counter>,
    gauges: BTreeMap<Address, Gauge>,
    histograms: BTreeMap<Address, Histogram>,
    kinds: BTreeMap<&'static str, &'static str>,
}

impl Instruments {
    /// The counter at an address, or why there can be none.
    pub fn counter(&mut self, (name, stage, subtask): Address) -> Result<Counter, String> {
        let name = name.strip_suffix("_total").unwrap_or(name);
        self.claim(name, "counter")?;
        Ok(self.counters.entry((name, stage, subtask)).or_default().clone())
    }

    /// The gauge at an address, or why there can be none.
    pub fn gauge(&mut self, address: Address) -> Result<Gauge, String> {
        self.claim(address.0, "gauge")?;
        Ok(self.gauges.entry(address).or_default().clone())
    }

    /// The histogram at an address, or why there can be none.
    pub fn histogram(&mut self, address: Address, bounds: &[f64]) -> Result<Histogram, String> {
        self.claim(address.0, "histogram")?;
        if !bounds.iter().all(|bound| bound.is_finite()) || !bounds.is_sorted_by(|a, b| a < b) {
            return Err(format!("the bounds of the histogram `{}` must be finite and rise", address.0));
        }
        let make = || Histogram(Arc::new(Mutex::new(Buckets::new(bounds))));
        Ok(self.histograms.entry(address).or_insert_with(make).clone())
    }

    fn claim(&mut self, name: &'static str, kind: &'static str) -> Result<(), String> {
        if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            return Err(format!("the {kind} `{name}` needs a name of lower-case letters, digits and `_`"));
        }
        let reserved = if kind == "counter" { &[][..] } else { &["_total", "_count", "_sum", "_bucket"] };
        if let Some(suffix) = reserved.iter().find(|&suffix| name.ends_with(suffix)) {
            return Err(format!("the {kind} `{name}` needs another name: Prometheus gives `{suffix}` a meaning"));
        }
        match *self.kinds.entry(name).or_insert(kind) {
            first if first == kind => Ok(()),
            first => Err(format!("`{name}` cannot name a {kind}, because it already names a {first}")),
        }
    }

    /// What all instruments show now.
    pub fn values(&self) -> Vec<CustomMetric> {
        let counters = self.counters.iter().map(|(at, counter)| (at, CustomValue::Counter(counter.get())));
        let gauges =
            self.gauges.iter().map(|(at, gauge)| (at, CustomValue::Gauge(f64::from_bits(gauge.0.load(Relaxed)))));
        let histograms = self.histograms.iter().map(|(at, own)| (at, CustomValue::Histogram(lock(&own.0).clone())));
        let all = counters.chain(gauges).chain(histograms);
        all.map(|(&(name, stage, subtask), value)| CustomMetric { name: name.into(), stage, subtask, value }).collect()
    }
}
