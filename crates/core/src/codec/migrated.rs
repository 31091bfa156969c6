//! Changes the type of state that checkpoints already hold.

use super::MIGRATED;
use serde::de::{Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// A `New` that can also be restored from state that was saved as `Old`, by way of `From`.
///
/// It stands wherever `Old` stood: as a whole state, an accumulator or one field. Its values are saved with `VERSION`,
/// so none is converted twice. For the next change, nest it: `Migrated<Migrated<V0, V1>, V2, 2>`.
///
/// ```
/// use millstream_core::codec::{Migrated, decode, encode_into};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Cents(u64);
///
/// impl From<u32> for Cents {
///     fn from(euros: u32) -> Cents {
///         Cents(u64::from(euros) * 100)
///     }
/// }
///
/// let mut saved = Vec::new();
/// encode_into(&3u32, &mut saved)?;
/// assert_eq!(decode::<Migrated<u32, Cents>>(&saved)?.0, 300);
/// # Ok::<(), millstream_core::BoxError>(())
/// ```
pub struct Migrated<Old, New, const VERSION: u8 = 1> {
    value: New,
    old: PhantomData<fn(Old)>,
}

impl<Old, New, const VERSION: u8> Migrated<Old, New, VERSION> {
    /// Wraps a value.
    pub fn new(value: New) -> Self {
        Migrated { value, old: PhantomData }
    }

    /// Unwraps the value.
    pub fn into_inner(self) -> New {
        self.value
    }
}

impl<Old, New, const VERSION: u8> Deref for Migrated<Old, New, VERSION> {
    type Target = New;

    fn deref(&self) -> &New {
        &self.value
    }
}

impl<Old, New, const VERSION: u8> DerefMut for Migrated<Old, New, VERSION> {
    fn deref_mut(&mut self) -> &mut New {
        &mut self.value
    }
}

impl<Old, New: Default, const VERSION: u8> Default for Migrated<Old, New, VERSION> {
    fn default() -> Self {
        Migrated::new(New::default())
    }
}

impl<Old, New: Clone, const VERSION: u8> Clone for Migrated<Old, New, VERSION> {
    fn clone(&self) -> Self {
        Migrated::new(self.value.clone())
    }
}

impl<Old, New: PartialEq, const VERSION: u8> PartialEq for Migrated<Old, New, VERSION> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<Old, New: fmt::Debug, const VERSION: u8> fmt::Debug for Migrated<Old, New, VERSION> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<Old, New: Serialize, const VERSION: u8> Serialize for Migrated<Old, New, VERSION> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_variant(MIGRATED, VERSION.into(), "migrated", &self.value)
    }
}

impl<'de, Old, New, const VERSION: u8> Deserialize<'de> for Migrated<Old, New, VERSION>
where
    Old: Deserialize<'de>,
    New: Deserialize<'de> + From<Old>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let either = Either::<Old, New>(PhantomData);
        deserializer.deserialize_tuple_struct(MIGRATED, VERSION.into(), either).map(Migrated::new)
    }
}

struct Either<Old, New>(PhantomData<(Old, New)>);

impl<'de, Old: Deserialize<'de>, New: Deserialize<'de> + From<Old>> Visitor<'de> for Either<Old, New> {
    type Value = New;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a `Migrated` value in a checkpoint, outside any `flatten` or `untagged`")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<New, D::Error> {
        New::deserialize(deserializer)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<New, D::Error> {
        Old::deserialize(deserializer).map(New::from)
    }
}
