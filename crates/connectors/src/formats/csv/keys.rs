//! Finds what a record that is read as a map makes of each column.
//!
//! A struct with `#[serde(flatten)]` does not list its fields, and silently passes over a name that it does not know.
//! So it is asked by trial: a name is one of its own if a marker that is offered under it is refused.

use super::cell::Cell;
use super::flatten::{FieldType, Typed};
use super::spelling::spellings;
use crate::formats::fields::plain_name;
use crate::formats::shortened;
use crate::formats::trial::{self, Outcome, Refusal};
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;

/// Only a map takes this name.
const NO_FIELD: &str = "\0";

type Offer<'a> = trial::Offer<Typed<'a>>;

/// [`try_row`] for the type that is being decoded.
pub type Trial = fn(&[(&str, Offer)]) -> Outcome;

pub fn try_row<T: DeserializeOwned>(entries: &[(&str, Offer)]) -> Outcome {
    trial::run::<T, _>(entries)
}

#[derive(Clone, Default)]
pub struct Keys {
    /// As the record spells them.
    pub names: Vec<String>,
    /// Empty unless the record is a struct.
    types: Vec<FieldType>,
    /// The columns whose errors the record drops, as an `Option` under `flatten` does.
    pub lenient: Vec<usize>,
    /// A name that several columns have, and that the record takes.
    pub repeated: Option<String>,
    /// Why an optional field may have missed its column.
    pub doubt: Option<String>,
    /// A good row has been seen, so they hold for all rows.
    pub is_settled: bool,
}

impl Keys {
    /// For a record that has asked for any value, and so takes the names as they are.
    pub fn as_written(names: &[String], cells: &[Cell], trial: Trial) -> Keys {
        let mut search =
            Search { keys: Keys { names: names.into(), is_settled: true, ..Keys::default() }, cells, trial };
        search.find_repeated();
        search.keys
    }

    /// For a record that has asked for a map.
    pub fn of_map(names: &[String], cells: &[Cell], trial: Trial) -> Keys {
        let mut search = Search { keys: Keys::as_written(names, cells, trial), cells, trial };
        let unknown = trial(&[(NO_FIELD, Offer::Marker)]);
        if search.keys.repeated.is_none() && (unknown.is_struct || unknown.expectations().is_empty()) {
            search.keys.types = vec![FieldType::Unused; cells.len()];
            search.keys.is_settled = search.settle(unknown.is_struct);
        }
        search.keys
    }

    pub fn type_of(&self, column: usize) -> FieldType {
        self.types.get(column).copied().unwrap_or(FieldType::Other)
    }

    pub fn has_types(&self) -> bool {
        !self.types.is_empty()
    }

    /// An error that the record drops in a row in which its lenient columns are not all missing.
    pub fn dropped_error(&self, cells: &[Cell], trial: Trial) -> Option<Refusal> {
        let has_value = self.lenient.iter().any(|&column| cells.get(column).is_some_and(|cell| !cell.is_missing()));
        has_value.then(|| trial(&Vec::from_iter(self.entries(cells, None))).errors.into_iter().next())?
    }

    fn entries<'a>(&'a self, cells: &'a [Cell], except: Option<usize>) -> impl Iterator<Item = (&'a str, Offer<'a>)> {
        let columns = (0..cells.len()).filter(move |&column| Some(column) != except && !self.names[column].is_empty());
        columns.map(|column| (self.names[column].as_str(), Offer::Value(Typed(cells[column], self.type_of(column)))))
    }
}

struct Search<'a> {
    keys: Keys,
    cells: &'a [Cell<'a>],
    trial: Trial,
}

impl Search<'_> {
    /// Tries the row with `first` before it, so that no bad cell is met sooner, and without the column `except`.
    fn try_out(&self, first: &[(&str, Offer)], except: Option<usize>) -> Outcome {
        (self.trial)(&Vec::from_iter(first.iter().copied().chain(self.keys.entries(self.cells, except))))
    }

    fn takes(&self, name: &str, except: Option<usize>) -> bool {
        !self.try_out(&[(name, Offer::Marker)], except).expectations().is_empty()
    }

    fn columns(&self, test: impl Fn(FieldType) -> bool) -> Vec<usize> {
        let named = (0..self.cells.len()).filter(|&column| !self.keys.names[column].is_empty());
        named.filter(|&column| test(self.keys.type_of(column))).collect()
    }

    fn unused_columns(&self) -> Vec<usize> {
        self.columns(|field| field == FieldType::Unused)
    }

    fn find_repeated(&mut self) {
        let mut seen = BTreeSet::new();
        let repeated = self.keys.names.iter().filter(|name| !name.is_empty() && !seen.insert(*name));
        let taken = BTreeSet::from_iter(repeated).into_iter().find(|name| self.takes(name, None));
        self.keys.repeated = taken.cloned();
    }

    /// Returns whether the row is good.
    fn settle(&mut self, is_struct: bool) -> bool {
        let mut renamed = Vec::new();
        // One field's error hides the fields after it, so each step may open the way for another.
        while self.name_required_field(&mut renamed) || self.find_types() || self.name_optional_fields() {}
        if self.try_out(&[], None).failure.is_some() {
            return false;
        }
        if is_struct {
            self.keys.doubt = if self.takes(NO_FIELD, None) { self.doubt_beside_map() } else { self.doubt_of_unused() };
        }
        true
    }

    /// A field that is required gives its name away. Returns whether a column has got one.
    fn name_required_field(&mut self, renamed: &mut Vec<usize>) -> bool {
        for error in self.try_out(&[], None).errors {
            let Refusal::MissingField(field) = error else { continue };
            let fits = |column: &usize| {
                !renamed.contains(column) && plain_name(&self.keys.names[*column]) == plain_name(field)
            };
            if let Some(column) = (0..self.cells.len()).find(fits) {
                (self.keys.names[column], self.keys.types[column]) = (field.into(), FieldType::Unused);
                renamed.push(column);
                return true;
            }
        }
        false
    }

    /// Returns whether any was found.
    fn find_types(&mut self) -> bool {
        let mut has_found = false;
        for column in self.unused_columns() {
            let offer = |value| self.try_out(&[(&self.keys.names[column], value)], Some(column));
            let outcome = offer(Offer::Marker);
            let (field, is_lenient) = match outcome.expectations()[..] {
                [] => continue,
                // An untagged enum chooses its variant by what the cell looks like.
                _ if matches!(&outcome.failure, Some(Refusal::Other(cause)) if cause.contains("untagged")) => {
                    (FieldType::Other, false)
                }
                [expected] => (FieldType::expecting(expected), !matches!(outcome.failure, Some(Refusal::Marker(_)))),
                _ => (FieldType::Other, false),
            };
            let is_optional = || is_lenient || !offer(Offer::SomeMarker).expectations().is_empty();
            self.keys.types[column] =
                if field == FieldType::Text && is_optional() { FieldType::OptionalText } else { field };
            self.keys.lenient.extend(is_lenient.then_some(column));
            has_found = true;
        }
        has_found
    }

    /// Returns whether a column has got a name.
    fn name_optional_fields(&mut self) -> bool {
        let mut has_found = false;
        for column in self.unused_columns() {
            let is_known = |name: &String| !self.keys.names.contains(name) && self.takes(name, Some(column));
            let Some(name) = spellings(&self.keys.names[column]).find(is_known) else { continue };
            self.keys.names[column] = name;
            has_found = true;
        }
        has_found
    }

    fn doubt_of_unused(&self) -> Option<String> {
        let names = Vec::from_iter(self.unused_columns().into_iter().map(|column| self.keys.names[column].as_str()));
        (!names.is_empty()).then(|| {
            format!(
                "no field takes the columns {:?}, and `flatten` hides whether an optional one was meant to; give that \
                 field a `#[serde(alias)]`, or see `ignore_other_columns`",
                shortened(&names.join(", "), 200)
            )
        })
    }

    /// A map takes a name twice, and a field refuses to.
    fn doubt_beside_map(&self) -> Option<String> {
        let written = BTreeSet::from_iter(&self.keys.names);
        let others =
            BTreeSet::from_iter(written.iter().flat_map(|name| spellings(name)).filter(|name| !written.contains(name)));
        let twice = Vec::from_iter(others.iter().flat_map(|name| [(name.as_str(), Offer::Nothing); 2]));
        self.try_out(&twice, None).errors.into_iter().find_map(|error| {
            let Refusal::RepeatedField(field) = error else { return None };
            let column = written.iter().find(|name| **name != field && plain_name(name) == plain_name(field))?;
            Some(format!(
                "the column `{column}` goes to the map under `flatten`, so the field `{field}` is `None`; give the \
                 field `#[serde(alias = {column:?})]`, or see `ignore_other_columns`"
            ))
        })
    }
}
