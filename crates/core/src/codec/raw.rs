//! Takes encoded values apart and puts them together, without their types. Upgrades and `--inspect` work this way.

use super::{DEEPEST, SOME_TAG, decode, encode_into};
use crate::{Result, Timestamp};
use minicbor::data::{IanaTag, Tag, Type};
use minicbor::{Decoder, Encoder};
use serde::de::DeserializeOwned;
use serde::ser::Error as _;
use serde::{Serialize, Serializer};

/// One encoded value.
///
/// It serializes as people would write it: `Some` and `Migrated` leave no trace, a number that is not finite is text,
/// and a map whose keys are not all text is a list of pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a>(pub &'a [u8]);

impl<'a> Item<'a> {
    /// The value in `bytes`, if they are exactly one.
    pub fn if_whole(bytes: &'a [u8]) -> Option<Item<'a>> {
        let mut cbor = Decoder::new(bytes);
        (cbor.skip().is_ok() && cbor.position() == bytes.len()).then_some(Item(bytes))
    }

    /// Reads it as a `T`.
    pub fn decode<T: Serialize + DeserializeOwned>(self) -> Result<T> {
        decode(self.0)
    }

    /// Whether it is a struct or a map.
    pub fn is_map(self) -> bool {
        matches!(Decoder::new(self.0).datatype(), Ok(Type::Map | Type::MapIndef))
    }

    /// The content of a string of bytes.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        Decoder::new(self.0).bytes().ok()
    }

    fn as_text(self) -> Option<&'a str> {
        Decoder::new(self.0).str().ok()
    }

    /// The content of an option.
    pub fn option(self) -> Option<Item<'a>> {
        let mut cbor = Decoder::new(self.0);
        match cbor.datatype() {
            Ok(Type::Null) => None,
            Ok(Type::Tag) if cbor.tag().is_ok_and(|tag| tag.as_u64() == SOME_TAG) => {
                Some(Item(&self.0[cbor.position()..]))
            }
            _ => Some(self),
        }
    }

    /// The items of a list or a tuple.
    pub fn items(self) -> Result<Vec<Item<'a>>> {
        let mut cbor = Decoder::new(self.0);
        let count = cbor.array()?;
        take_items(cbor, count)
    }

    /// The items of a tuple.
    pub fn tuple<const N: usize>(self) -> Result<[Item<'a>; N]> {
        Ok(self.items()?.try_into().map_err(|items: Vec<_>| format!("{} items were saved, not {N}", items.len()))?)
    }

    /// The entries of a map, or the fields of a struct.
    pub fn entries(self) -> Result<Vec<[Item<'a>; 2]>> {
        let mut cbor = Decoder::new(self.0);
        let count = cbor.map()?.map(|entries| entries.saturating_mul(2));
        Ok(take_items(cbor, count)?.as_chunks().0.to_vec())
    }

    /// A field of a struct, if it was saved.
    pub fn find(self, name: &str) -> Result<Option<Item<'a>>> {
        Ok(self.entries()?.into_iter().find(|[key, _]| key.as_text() == Some(name)).map(|[_, value]| value))
    }

    /// A field of a struct.
    pub fn field(self, name: &str) -> Result<Item<'a>> {
        Ok(self.find(name)?.ok_or_else(|| format!("no field `{name}` was saved"))?)
    }

    /// The same struct with another value in one of its fields.
    pub fn with_field(self, name: &str, value: &[u8]) -> Result<Vec<u8>> {
        let (entries, mut bytes) = (self.entries()?, Vec::new());
        Encoder::new(&mut bytes).map(entries.len() as u64)?;
        for [key, old] in entries {
            bytes.extend_from_slice(key.0);
            bytes.extend_from_slice(if key.as_text() == Some(name) { value } else { old.0 });
        }
        Ok(bytes)
    }
}

/// With no count, a break ends them.
fn take_items(mut cbor: Decoder<'_>, count: Option<u64>) -> Result<Vec<Item<'_>>> {
    let mut items = Vec::new();
    while count
        .map_or_else(|| cbor.datatype().map(|next| next != Type::Break), |count| Ok(count > items.len() as u64))?
    {
        let start = cbor.position();
        cbor.skip()?;
        items.push(Item(&cbor.input()[start..cbor.position()]));
    }
    Ok(items)
}

impl AsRef<[u8]> for Item<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0
    }
}

/// The encoding of `value`.
pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes).map(|()| bytes)
}

/// A list or a tuple of encoded items.
pub fn list(items: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Encoder::new(&mut bytes).array(items.len() as u64)?;
    for item in items {
        bytes.extend_from_slice(item.as_ref());
    }
    Ok(bytes)
}

/// A struct of encoded fields.
pub fn fields(fields: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Encoder::new(&mut bytes).map(fields.len() as u64)?;
    for (name, value) in fields {
        Encoder::new(&mut bytes).str(name)?;
        bytes.extend_from_slice(value);
    }
    Ok(bytes)
}

/// An option of an encoded value.
pub fn option(value: Option<&[u8]>) -> Result<Vec<u8>> {
    let Some(value) = value else { return encode(&None::<()>) };
    let mut bytes = Vec::new();
    Encoder::new(&mut bytes).tag(Tag::new(SOME_TAG))?;
    bytes.extend_from_slice(value);
    Ok(bytes)
}

/// A key that has state or timers, as a checkpoint holds it.
#[derive(Clone, Copy, Debug)]
pub struct KeyEntry<'a> {
    /// The key.
    pub key: Item<'a>,
    /// Its state.
    pub state: Item<'a>,
    /// Its event timers and its processing timers, each a list of times with tags.
    pub timers: [Item<'a>; 2],
}

impl<'a> KeyEntry<'a> {
    /// Gives none for an entry which says that its key is gone.
    pub fn parse(entry: &'a [u8]) -> Result<Option<KeyEntry<'a>>> {
        let [key, value] = Item(entry).tuple()?;
        let parts = value.option().map(Item::tuple).transpose()?;
        Ok(parts.map(|[state, event, processing]| KeyEntry { key, state, timers: [event, processing] }))
    }

    /// The bytes that `parse` reads.
    pub fn encode(self) -> Result<Vec<u8>> {
        list(&[self.key.0, &option(Some(&list(&[self.state, self.timers[0], self.timers[1]])?))?])
    }

    /// The entry which says that the key is gone.
    pub fn encode_removal(self) -> Result<Vec<u8>> {
        list(&[self.key.0, &option(None)?])
    }

    /// The times and tags in one of its two lists of timers.
    pub fn timers_in(list: Item<'a>) -> Result<Vec<(Timestamp, Item<'a>)>> {
        let parse = |timer: Item<'a>| timer.tuple().and_then(|[time, tag]| Ok((time.decode()?, tag)));
        list.items()?.into_iter().map(parse).collect()
    }
}

impl Serialize for Item<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Shown { item: *self, depth: 0 }.serialize(serializer)
    }
}

#[derive(Clone, Copy)]
struct Shown<'a> {
    item: Item<'a>,
    depth: u32,
}

impl Shown<'_> {
    /// The outer error is that of the bytes.
    fn show<S: Serializer>(self, serializer: S) -> Result<Result<S::Ok, S::Error>> {
        let (mut cbor, inner) = (Decoder::new(self.item.0), |item| Shown { item, depth: self.depth + 1 });
        Ok(match cbor.datatype()? {
            _ if self.depth > 2 * DEEPEST => return Err("the value is nested too deeply".into()),
            Type::Null | Type::Undefined => serializer.serialize_unit(),
            Type::Bool => serializer.serialize_bool(cbor.bool()?),
            Type::F32 | Type::F64 if !cbor.clone().f64()?.is_finite() => serializer.collect_str(&cbor.f64()?),
            Type::F32 => serializer.serialize_f32(cbor.f32()?),
            Type::F64 => serializer.serialize_f64(cbor.f64()?),
            Type::String => serializer.serialize_str(cbor.str()?),
            Type::Bytes => serializer.serialize_bytes(cbor.bytes()?),
            Type::Array | Type::ArrayIndef => serializer.collect_seq(self.item.items()?.into_iter().map(inner)),
            Type::Map | Type::MapIndef => {
                let entries = self.item.entries()?;
                let pairs = entries.iter().map(|&[key, value]| (inner(key), inner(value)));
                let has_names = entries.iter().all(|[key, _]| key.as_text().is_some());
                if has_names { serializer.collect_map(pairs) } else { serializer.collect_seq(pairs) }
            }
            Type::Tag if cbor.clone().tag()? == IanaTag::PosBignum.tag() => serializer.serialize_u128(cbor.u128()?),
            Type::Tag if cbor.clone().tag()? != IanaTag::NegBignum.tag() => {
                cbor.tag()?;
                inner(Item(&self.item.0[cbor.position()..])).serialize(serializer)
            }
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => serializer.serialize_u64(cbor.u64()?),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => serializer.serialize_i64(cbor.i64()?),
            _ => serializer.serialize_i128(cbor.i128()?),
        })
    }
}

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.show(serializer).map_err(S::Error::custom)?
    }
}
