//! Finds how a struct with `#[serde(flatten)]` spells the names of the columns.
//!
//! Such a struct does not list its fields, and silently passes over a name that it does not know. So it is asked by
//! trial: a name is one of its own if a value that no field takes, offered under that name, makes a good row fail.

use super::cell::Cell;
use super::record::{Error, plain_name};
use serde::de::value::{BytesDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};

/// Changes `names` to the spellings of `T`, and returns whether that is settled. With a bad row it is not.
pub fn settle<T: DeserializeOwned>(names: &mut [String], cells: &[Cell]) -> bool {
    let try_out = |names: &[String], spoiled| T::deserialize(Trial { names, cells, spoiled, next: 0 }).err();
    // A field that is required gives its name away.
    let mut renamed = Vec::new();
    while let Some(error) = try_out(names, None) {
        let Error::MissingColumn(field) = error else { return false };
        let fits = |column: &usize| !renamed.contains(column) && plain_name(&names[*column]) == plain_name(field);
        let Some(column) = (0..cells.len()).find(fits) else { return false };
        names[column] = field.into();
        renamed.push(column);
    }
    for column in 0..cells.len() {
        if names[column].is_empty() || try_out(names, Some(column)).is_some() {
            continue;
        }
        let written = names[column].clone();
        let untried = Vec::from_iter(spellings(&written).filter(|spelling| !names.contains(spelling)));
        let is_known = |spelling: &String| {
            names[column].clone_from(spelling);
            try_out(names, Some(column)).is_some()
        };
        names[column] = untried.into_iter().find(is_known).unwrap_or(written);
    }
    true
}

/// Those of serde's `rename_all`, and for a name such as `USERID`, each way to make two words of it.
fn spellings(name: &str) -> impl Iterator<Item = String> {
    let words = words_of(name);
    let capitalized = |word: &String| {
        let mut letters = word.chars();
        String::from_iter(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters))
    };
    let camel = words.iter().take(1).cloned().chain(words.iter().skip(1).map(capitalized)).collect();
    let pascal = words.iter().map(capitalized).collect();
    let joined = ["_", "", "-"].map(|mark| words.join(mark));
    let plain = plain_name(name);
    let parted =
        Vec::from_iter(plain.char_indices().skip(1).map(|(at, _)| format!("{}_{}", &plain[..at], &plain[at..])));
    let upper = joined.each_ref().map(|name| name.to_uppercase());
    joined.into_iter().chain([camel, pascal]).chain(upper).chain(parted)
}

/// In lower case. A word ends at a mark that spellings differ in, and where a capital follows a small letter.
fn words_of(name: &str) -> Vec<String> {
    let words = name.split(|c: char| plain_name(&c.to_string()).is_empty()).flat_map(|part| {
        let letters = Vec::from_iter(part.chars());
        let words = letters.chunk_by(|a, b| !(a.is_lowercase() && b.is_uppercase()));
        Vec::from_iter(words.map(|word| String::from_iter(word).to_lowercase()))
    });
    words.collect()
}

/// A row as a map, in which the column `spoiled` has bytes that are not even text.
struct Trial<'a> {
    names: &'a [String],
    cells: &'a [Cell<'a>],
    spoiled: Option<usize>,
    next: usize,
}

impl<'de> Deserializer<'de> for Trial<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct seq
        tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Trial<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let Some(column) = (self.next..self.cells.len()).find(|&column| !self.names[column].is_empty()) else {
            return Ok(None);
        };
        self.next = column + 1;
        seed.deserialize(StrDeserializer::new(&self.names[column])).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        match self.next - 1 {
            column if Some(column) == self.spoiled => seed.deserialize(BytesDeserializer::new(&[0xFF])),
            column => seed.deserialize(self.cells[column]),
        }
    }
}
