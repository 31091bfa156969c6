//! Warns when an `Option` under `#[serde(flatten)]` is `None` although the record has values for it.
//!
//! serde drops the error that causes this, so the record is decoded again in a [trial](crate::formats::trial).

use super::whole::WholeNumbers;
use crate::formats::trial::{self, Offer, Refusal};
use crate::formats::{Warning, shortened};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// A type that drops no error in so many records is taken to have no such `Option`.
const RECORDS_SAMPLED: u32 = 100;
/// So many keys are tried, since a flattened map may take any number.
const MOST_KEYS: usize = 256;

#[derive(Default)]
pub struct Audit {
    is_over: bool,
    records: u32,
    drops_errors: bool,
    /// For each key that has been seen, whether the record drops its errors.
    is_lenient: BTreeMap<String, bool>,
    pub warning: Option<Warning>,
}

impl Audit {
    /// Whether the next record is to be [checked](Audit::check), which only the general path does.
    #[inline(always)]
    pub fn is_due<T: DeserializeOwned>(&mut self) -> bool {
        if self.is_over {
            return false;
        }
        std::hint::cold_path();
        self.is_over = self.records == 0 && !trial::has_flatten::<T>();
        !self.is_over
    }

    /// Looks at a record that has been decoded.
    #[inline(never)]
    pub fn check<T: DeserializeOwned>(&mut self, json: &str) {
        let Ok(record) = serde_json::from_str::<Map<String, Value>>(json) else { return };
        let entries = || record.iter().map(|(key, value)| (key.as_str(), Offer::Value(WholeNumbers(value))));
        for key in record.keys() {
            if self.is_lenient.len() < MOST_KEYS && !self.is_lenient.contains_key(key) {
                let others = entries().filter(|(other, _)| other != key);
                let marked = Vec::from_iter([(key.as_str(), Offer::Marker)].into_iter().chain(others));
                let outcome = trial::run::<T, _>(&marked);
                let is_lenient = outcome.expectations().len() == 1 && outcome.failure.is_none();
                self.is_lenient.insert(key.clone(), is_lenient);
                self.drops_errors |= is_lenient;
            }
        }
        let errors = trial::run::<T, _>(&Vec::from_iter(entries())).errors;
        self.drops_errors |= errors.iter().any(|error| matches!(error, Refusal::MissingField(_)));
        let given = record.iter().filter(|(key, value)| !value.is_null() && self.is_lenient.get(*key) == Some(&true));
        let given = Vec::from_iter(given.map(|(key, _)| key.as_str()));
        if let Some(error) = errors.first().filter(|_| !given.is_empty()) {
            let cause = format!("fields `{}`: {}", shortened(&given.join("`, `"), 200), error.as_dropped());
            self.warning = Some(Warning::new("dropped error", cause));
        }
        self.records = self.records.saturating_add(1);
        self.is_over = self.warning.is_some() || (self.records >= RECORDS_SAMPLED && !self.drops_errors);
    }
}
