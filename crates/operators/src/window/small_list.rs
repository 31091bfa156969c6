//! The windows or panes of one key. Most keys have one, which then lives in the key's slot with no allocation.

use crate::sequence::Sequence;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

/// A list that is cheap to change anywhere.
#[repr(u8)]
pub(crate) enum SmallList<T> {
    One(T),
    /// Any other number, none included.
    Many(Sequence<T>),
}

impl<T> Default for SmallList<T> {
    #[inline]
    fn default() -> Self {
        SmallList::Many(Sequence::default())
    }
}

impl<T> SmallList<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            SmallList::One(_) => 1,
            SmallList::Many(many) => many.len(),
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(&self, place: usize) -> Option<&T> {
        match self {
            SmallList::One(only) => (place == 0).then_some(only),
            SmallList::Many(many) => many.get(place),
        }
    }

    #[inline(always)]
    pub fn last_mut(&mut self) -> Option<&mut T> {
        match self {
            SmallList::One(only) => Some(only),
            SmallList::Many(many) => many.last_mut(),
        }
    }

    #[inline]
    pub fn starting_at(&self, first: usize) -> impl Iterator<Item = &T> {
        (first..).map_while(|place| self.get(place))
    }

    pub fn into_items(mut self) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || self.remove(0))
    }

    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        match self {
            SmallList::One(only) => usize::from(is_before(only)),
            SmallList::Many(many) => many.partition_point(is_before),
        }
    }

    /// The place of the item with this key, or else where it belongs.
    #[inline]
    pub fn search<K: Ord>(&self, key: K, key_of: impl Fn(&T) -> K) -> Result<usize, usize> {
        let place = self.partition_point(|item| key_of(item) < key);
        if self.get(place).is_some_and(|item| key_of(item) == key) { Ok(place) } else { Err(place) }
    }

    #[inline]
    pub fn insert(&mut self, place: usize, item: T) {
        let mut many = match std::mem::take(self) {
            SmallList::Many(none) if none.is_empty() => return *self = SmallList::One(item),
            SmallList::Many(many) => many,
            SmallList::One(only) => {
                let mut many = VecDeque::with_capacity(4);
                many.push_back(only);
                Sequence::Leaf(many)
            }
        };
        many.insert(place, item);
        *self = SmallList::Many(many);
    }

    #[inline]
    pub fn remove(&mut self, place: usize) -> Option<T> {
        match std::mem::take(self) {
            SmallList::One(only) => Some(only),
            SmallList::Many(mut many) => {
                let removed = many.remove(place);
                *self = if many.len() == 1 {
                    many.remove(0).map(SmallList::One).unwrap_or_default()
                } else {
                    SmallList::Many(many)
                };
                removed
            }
        }
    }
}

impl<T> Index<usize> for SmallList<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, place: usize) -> &T {
        match self {
            SmallList::One(only) => &std::slice::from_ref(only)[place],
            SmallList::Many(many) => many.get(place).expect("a place is within its list"),
        }
    }
}

impl<T> IndexMut<usize> for SmallList<T> {
    #[inline(always)]
    fn index_mut(&mut self, place: usize) -> &mut T {
        match self {
            SmallList::One(only) => &mut std::slice::from_mut(only)[place],
            SmallList::Many(many) => &mut many.run_mut(place)[0],
        }
    }
}

impl<T: Serialize> Serialize for SmallList<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.len()).map(|place| &self[place]))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for SmallList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(<[T; 1]>::try_from(Vec::deserialize(deserializer)?)
            .map_or_else(|many| SmallList::Many(many.into_iter().collect()), |[only]| SmallList::One(only)))
    }
}
