//! Asks a type one question about one place within it, by running its `Deserialize` straight to that place.
//!
//! No record is made. What comes before the place in a tuple or a map is made up, which a strict type may refuse; the
//! question then has no answer.

use crate::formats::fields::{Resolver, resolver_of};
use serde::de::value::StrDeserializer;
use serde::de::{
    self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};
use std::any::type_name;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

pub const INSTANT: &str = "2001-02-03T04:05:06Z";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Into an `Option`.
    Inner,
    Element(usize),
    Key,
    Value,
    Field(&'static str),
}

#[derive(Clone, Copy)]
pub enum Question {
    Request,
    Accepts(&'static str),
    HasUnitVariant(&'static str),
    /// For a struct.
    Resolver,
    /// Whether a struct's field at this place has a default.
    HasDefault(usize),
    /// The name of the field that has this alias.
    NameOf(&'static str),
    /// It only makes up a value.
    None,
}

/// What a type asks of a deserializer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Any,
    Bool,
    Integer { bits: u8, is_signed: bool },
    Float { bits: u8 },
    Text,
    Bytes,
    Identifier,
    Optional,
    Unit,
    List,
    Map,
    Tuple(usize),
    Struct(&'static [&'static str]),
    Enum(&'static [&'static str]),
}

#[derive(Clone, Copy)]
pub enum Answer {
    /// It has the name of the type that asks.
    Request(Request, &'static str),
    Yes,
    No,
    Resolver(Option<Resolver>),
    Name(&'static str),
}

/// [`ask`] for some type.
pub type Ask = fn(&[Step], Question) -> Option<Answer>;

pub fn ask<T: DeserializeOwned>(path: &[Step], question: Question) -> Option<Answer> {
    let answer = Cell::new(None);
    let _ = Probe { path, question, answer: &answer }.enter(PhantomData::<T>);
    answer.get()
}

/// Ends a run.
#[derive(Debug)]
enum Stop {
    RepeatedField(&'static str),
    TooShort(usize),
    Other,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("only the shape of the type was wanted")
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Stop {
        Stop::Other
    }

    fn duplicate_field(name: &'static str) -> Stop {
        Stop::RepeatedField(name)
    }

    fn invalid_length(length: usize, _: &dyn de::Expected) -> Stop {
        Stop::TooShort(length)
    }
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [Step],
    question: Question,
    /// The first answer counts. It is not carried by the error, which a type may drop.
    answer: &'a Cell<Option<Answer>>,
}

impl<'a> Probe<'a> {
    fn note<T>(self, answer: Answer) -> Result<T, Stop> {
        self.answer.set(self.answer.get().or(Some(answer)));
        Err(Stop::Other)
    }

    fn making_up(self) -> Probe<'a> {
        Probe { path: &[], question: Question::None, ..self }
    }

    fn enter<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        let made = seed.deserialize(self)?;
        match self.question {
            Question::None => Ok(made),
            Question::Accepts(_) => self.note(Answer::Yes),
            _ => Err(Stop::Other),
        }
    }

    fn visit<'de, V: Visitor<'de>>(self, request: Request, visitor: V) -> Result<V::Value, Stop> {
        let next = Probe { path: self.path.get(1..).unwrap_or_default(), ..self };
        let elements = |made_up, then| Elements { probe: self, made_up, then };
        let entries = |keys, value| Entries { probe: self, keys, value };
        match (self.path.first(), self.question) {
            (Some(Step::Inner), _) => visitor.visit_some(next),
            (Some(&Step::Element(index)), _) => visitor.visit_seq(elements(index, Some(next))),
            (Some(Step::Key), _) => visitor.visit_map(entries(Keys::Probed(next), next)),
            (Some(Step::Value), _) => visitor.visit_map(entries(Keys::Probed(self.making_up()), next)),
            (Some(&Step::Field(name)), _) => visitor.visit_map(entries(Keys::Named(name, 1), next)),
            (None, Question::Request) => self.note(Answer::Request(request, type_name::<V::Value>())),
            (None, Question::Accepts(text)) => visitor.visit_str(text),
            (None, Question::HasUnitVariant(name)) => visitor.visit_enum(Variant(self, name)),
            (None, Question::Resolver) => visitor.visit_map(entries(Keys::Resolved, self)),
            (None, Question::HasDefault(index)) => match visitor.visit_seq(elements(index, None)) {
                Err(Stop::TooShort(length)) if length == index => self.note(Answer::No),
                _ => Err(Stop::Other),
            },
            (None, Question::NameOf(alias)) => {
                match visitor.visit_map(entries(Keys::Named(alias, 2), self.making_up())) {
                    Err(Stop::RepeatedField(name)) => self.note(Answer::Name(name)),
                    _ => Err(Stop::Other),
                }
            }
            (None, Question::None) => match request {
                Request::Bool => visitor.visit_bool(false),
                Request::Integer { .. } => visitor.visit_u64(1),
                Request::Float { .. } => visitor.visit_f64(1.0),
                Request::Any | Request::Text | Request::Identifier => visitor.visit_str(INSTANT),
                Request::Bytes => visitor.visit_bytes(&[0; 16]),
                Request::Optional => visitor.visit_none(),
                Request::Unit => visitor.visit_unit(),
                Request::List => visitor.visit_seq(elements(0, None)),
                Request::Map => visitor.visit_map(entries(Keys::Named("", 0), self)),
                Request::Tuple(_) | Request::Struct(_) => visitor.visit_seq(elements(usize::MAX, None)),
                Request::Enum(variants) => visitor.visit_enum(Variant(self, variants.first().unwrap_or(&""))),
            },
        }
    }
}

macro_rules! requests {
    ($($method:ident($($name:ident: $type:ty),*) $request:expr;)+) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Stop> {
            self.visit($request, visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    requests! {
        deserialize_any() Request::Any;
        deserialize_ignored_any() Request::Any;
        deserialize_bool() Request::Bool;
        deserialize_i8() Request::Integer { bits: 8, is_signed: true };
        deserialize_i16() Request::Integer { bits: 16, is_signed: true };
        deserialize_i32() Request::Integer { bits: 32, is_signed: true };
        deserialize_i64() Request::Integer { bits: 64, is_signed: true };
        deserialize_i128() Request::Integer { bits: 128, is_signed: true };
        deserialize_u8() Request::Integer { bits: 8, is_signed: false };
        deserialize_u16() Request::Integer { bits: 16, is_signed: false };
        deserialize_u32() Request::Integer { bits: 32, is_signed: false };
        deserialize_u64() Request::Integer { bits: 64, is_signed: false };
        deserialize_u128() Request::Integer { bits: 128, is_signed: false };
        deserialize_f32() Request::Float { bits: 32 };
        deserialize_f64() Request::Float { bits: 64 };
        deserialize_str() Request::Text;
        deserialize_string() Request::Text;
        deserialize_bytes() Request::Bytes;
        deserialize_byte_buf() Request::Bytes;
        deserialize_identifier() Request::Identifier;
        deserialize_option() Request::Optional;
        deserialize_unit() Request::Unit;
        deserialize_unit_struct(_name: &'static str) Request::Unit;
        deserialize_seq() Request::List;
        deserialize_map() Request::Map;
        deserialize_tuple(length: usize) Request::Tuple(length);
        deserialize_tuple_struct(_name: &'static str, length: usize) Request::Tuple(length);
        deserialize_struct(_name: &'static str, fields: &'static [&'static str]) Request::Struct(fields);
        deserialize_enum(_name: &'static str, variants: &'static [&'static str]) Request::Enum(variants);
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        if matches!(self.question, Question::None) {
            visitor.visit_char('a')
        } else {
            self.visit(Request::Text, visitor)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }
}

struct Elements<'a> {
    probe: Probe<'a>,
    made_up: usize,
    then: Option<Probe<'a>>,
}

impl<'de> SeqAccess<'de> for Elements<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        let probe = if self.made_up > 0 { Some(self.probe.making_up()) } else { self.then.take() };
        self.made_up = self.made_up.saturating_sub(1);
        // The errors of an element must not pass for those of what holds it.
        probe.map(|probe| probe.enter(seed).map_err(|_| Stop::Other)).transpose()
    }
}

enum Keys<'a> {
    /// A name, so many times.
    Named(&'static str, usize),
    Probed(Probe<'a>),
    Resolved,
}

struct Entries<'a> {
    probe: Probe<'a>,
    keys: Keys<'a>,
    value: Probe<'a>,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Stop;

    fn next_key<K: Deserialize<'de>>(&mut self) -> Result<Option<K>, Stop> {
        match self.keys {
            Keys::Resolved => self.probe.note(Answer::Resolver(resolver_of::<K>())),
            _ => self.next_key_seed(PhantomData),
        }
    }

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Stop> {
        match std::mem::replace(&mut self.keys, Keys::Resolved) {
            Keys::Named(_, 0) | Keys::Resolved => Ok(None),
            Keys::Named(name, times) => {
                self.keys = Keys::Named(name, times - 1);
                seed.deserialize(StrDeserializer::new(name)).map(Some)
            }
            Keys::Probed(probe) => probe.enter(seed).map(Some),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Stop> {
        self.value.enter(seed).map_err(|_| Stop::Other)
    }
}

/// Only a variant with no data is made up, since another could hold its own enum.
struct Variant<'a>(Probe<'a>, &'static str);

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Stop;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Stop> {
        Ok((seed.deserialize(StrDeserializer::<Stop>::new(self.1))?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        if matches!(self.0.question, Question::None) { Ok(()) } else { self.0.note(Answer::Yes) }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, _: S) -> Result<S::Value, Stop> {
        Err(Stop::Other)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Stop> {
        Err(Stop::Other)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], _: V) -> Result<V::Value, Stop> {
        Err(Stop::Other)
    }
}
