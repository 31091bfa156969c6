//! Finds where two encoded values differ. The order within a list does not count, because a set may change it.

use super::error::Error;
use minicbor::Decoder;
use minicbor::data::Type;
use std::collections::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The characters of a text that a message quotes.
const MOST_QUOTED: usize = 40;

/// A value, with its parts still encoded.
enum Value<'a> {
    Leaf(&'a [u8]),
    Tagged(u64, &'a [u8]),
    List(Vec<&'a [u8]>),
    Map(Vec<[&'a [u8]; 2]>),
}

impl<'a> Value<'a> {
    fn of(bytes: &'a [u8]) -> Result<Value<'a>, Error> {
        let mut cbor = Decoder::new(bytes);
        Ok(match cbor.datatype()? {
            Type::Tag => Value::Tagged(cbor.tag()?.as_u64(), &bytes[cbor.position()..]),
            Type::Array | Type::ArrayIndef => Value::List(cbor.array().map(|_| parts(cbor))??),
            Type::Map | Type::MapIndef => Value::Map(cbor.map().map(|_| parts(cbor))??.as_chunks().0.to_vec()),
            _ => Value::Leaf(bytes),
        })
    }

    fn describe(&self) -> Result<String, Error> {
        let mut cbor = match self {
            Value::Leaf(bytes) => Decoder::new(bytes),
            Value::Tagged(_, inner) => return Value::of(inner)?.describe(),
            Value::List(items) => return Ok(format!("a list of {}", items.len())),
            Value::Map(entries) => return Ok(format!("a map of {}", entries.len())),
        };
        Ok(match cbor.datatype()? {
            Type::Null => "`None`".into(),
            Type::Undefined => "`()`".into(),
            Type::Bool => cbor.bool()?.to_string(),
            Type::F32 => format!("{:?}", cbor.f32()?),
            Type::F64 => format!("{:?}", cbor.f64()?),
            Type::String => format!("{:?}", String::from_iter(cbor.str()?.chars().take(MOST_QUOTED))),
            Type::Bytes => format!("{} bytes", cbor.bytes()?.len()),
            _ => cbor.i128()?.to_string(),
        })
    }
}

/// The values from the decoder's position to the end of its input, or to the break that ends a list.
fn parts(mut cbor: Decoder<'_>) -> Result<Vec<&[u8]>, Error> {
    let mut parts = Vec::new();
    while cbor.position() < cbor.input().len() && cbor.datatype()? != Type::Break {
        let start = cbor.position();
        cbor.skip()?;
        parts.push(&cbor.input()[start..cbor.position()]);
    }
    Ok(parts)
}

fn digest(bytes: &[u8]) -> Result<u64, Error> {
    let mix = |first: u64, second: u64| xxh3_64_with_seed(&second.to_le_bytes(), first);
    Ok(match Value::of(bytes)? {
        Value::Leaf(bytes) => xxh3_64(bytes),
        Value::Tagged(tag, inner) => mix(tag, digest(inner)?),
        Value::List(items) => {
            mix(0, items.iter().try_fold(0, |sum, item| digest(item).map(|digest| digest.wrapping_add(sum)))?)
        }
        Value::Map(entries) => {
            let add =
                |sum, [key, value]: &[&[u8]; 2]| Ok::<_, Error>(mix(digest(key)?, digest(value)?).wrapping_add(sum));
            mix(1, entries.iter().try_fold(0, add)?)
        }
    })
}

/// The first of `items` that `others` lacks, or has less often.
fn first_unmatched<'a>(items: &[&'a [u8]], others: &[&[u8]]) -> Result<Option<&'a [u8]>, Error> {
    let mut left = HashMap::<u64, usize>::new();
    for other in others {
        *left.entry(digest(other)?).or_default() += 1;
    }
    for item in items {
        match left.get_mut(&digest(item)?) {
            Some(count @ 1..) => *count -= 1,
            _ => return Ok(Some(item)),
        }
    }
    Ok(None)
}

/// Fails with the field in which `reread` differs from `written`, and both values.
pub(super) fn require_same(written: &[u8], reread: &[u8]) -> Result<(), Error> {
    if written == reread || digest(written)? == digest(reread)? {
        return Ok(());
    }
    let (written, reread) = (Value::of(written)?, Value::of(reread)?);
    match (&written, &reread) {
        (Value::Tagged(_, written), Value::Tagged(_, reread)) => require_same(written, reread)?,
        (Value::List(written), Value::List(reread)) if written.len() == reread.len() => {
            let pair = first_unmatched(written, reread)?.zip(first_unmatched(reread, written)?);
            pair.map_or(Ok(()), |(written, reread)| require_same(written, reread))?
        }
        (Value::Map(written), Value::Map(reread)) => require_same_entries(written, reread)?,
        _ => {}
    }
    Err(Error::new(format_args!("{} reads back as {}", written.describe()?, reread.describe()?)))
}

fn require_same_entries(written: &[[&[u8]; 2]], reread: &[[&[u8]; 2]]) -> Result<(), Error> {
    let in_field = |key, error: Error| Decoder::new(key).str().into_iter().fold(error, Error::in_field);
    let mut left: HashMap<_, _> = reread.iter().map(|&[key, value]| (key, value)).collect();
    for &[key, value] in written {
        let same = match left.remove(key) {
            Some(other) => require_same(value, other),
            None => Err(Error::new(format_args!("{} is lost", Value::of(value)?.describe()?))),
        };
        same.map_err(|error| in_field(key, error))?;
    }
    match reread.iter().find(|[key, _]| left.contains_key(key)) {
        Some(&[key, value]) => {
            let added = Value::of(value)?.describe()?;
            Err(in_field(key, Error::new(format_args!("a value that was left out reads back as {added}"))))
        }
        None => Ok(()),
    }
}
