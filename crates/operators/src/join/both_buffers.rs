//! The records of both inputs that a window join keeps for one window.

use crate::window::paging::{Buffer, EarlierPages};
use millstream_core::Data;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;
use std::fmt;
use std::marker::PhantomData;

/// A side often has one record, which then needs no allocation.
pub(super) struct BothBuffers<A, B> {
    pub left: SmallVec<[A; 1]>,
    pub right: SmallVec<[B; 1]>,
    earlier: EarlierPages,
}

impl<A, B> Default for BothBuffers<A, B> {
    #[inline(always)]
    fn default() -> Self {
        BothBuffers { left: SmallVec::new(), right: SmallVec::new(), earlier: EarlierPages::default() }
    }
}

impl<A: Data, B: Data> Buffer for BothBuffers<A, B> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.left.len() + self.right.len()
    }

    #[inline(always)]
    fn earlier(&mut self) -> &mut EarlierPages {
        &mut self.earlier
    }

    fn append(&mut self, later: Self) {
        self.left.extend(later.left);
        self.right.extend(later.right);
    }

    fn split_off_last(&mut self, count: usize) -> Self {
        let left: SmallVec<_> = self.left.drain(self.left.len().saturating_sub(count)..).collect();
        let right = self.right.drain(self.right.len().saturating_sub(count - left.len())..).collect();
        BothBuffers { left, right, earlier: EarlierPages::default() }
    }
}

/// It is saved as a pair of lists, and any pages follow those.
impl<A: Serialize, B: Serialize> Serialize for BothBuffers<A, B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.earlier.is_empty() {
            (&self.left, &self.right).serialize(serializer)
        } else {
            (&self.left, &self.right, &self.earlier).serialize(serializer)
        }
    }
}

impl<'de, A: Deserialize<'de>, B: Deserialize<'de>> Deserialize<'de> for BothBuffers<A, B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Parts<A, B>(PhantomData<(A, B)>);

        impl<'de, A: Deserialize<'de>, B: Deserialize<'de>> Visitor<'de> for Parts<A, B> {
            type Value = BothBuffers<A, B>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("the records of both sides of a join")
            }

            fn visit_seq<S: SeqAccess<'de>>(self, mut parts: S) -> Result<Self::Value, S::Error> {
                let left = parts.next_element()?.ok_or_else(|| Error::invalid_length(0, &self))?;
                let right = parts.next_element()?.ok_or_else(|| Error::invalid_length(1, &self))?;
                Ok(BothBuffers { left, right, earlier: parts.next_element()?.unwrap_or_default() })
            }
        }

        deserializer.deserialize_seq(Parts(PhantomData))
    }
}
