//! A map for each key, stored by entry.

use super::{change, changed_meanwhile, decode, until_error};
use crate::process::KeyedContext;
use millstream_core::{Data, Key, Result};
use millstream_runtime::timers::TimerTag;
use millstream_state::collections::Bucket;
use serde::Serialize;
use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;

/// Names a map that each key of a process function has beside its state. Use it for a map that may grow large: a
/// checkpoint writes only the entries that changed and a few of their neighbours, and entries move to disk on their own.
///
/// Each method works on the map of the callback's key. Entries are kept in their serde form, so reading one gives a copy.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::process::MapState;
///
/// const VISITS: MapState<String, u32> = MapState::new("visits");
///
/// /// Emits how often this visitor has come to the site, and how many visitors the site has.
/// #[derive(Clone)]
/// struct Visitors;
///
/// impl KeyedProcess for Visitors {
///     type Key = char;
///     type In = (char, String);
///     type Out = (u32, u64);
///     type State = ();
///
///     fn on_record(&self, visit: Self::In, _: &mut Option<()>, context: &mut KeyedContext<char, Self::Out>) -> Result {
///         let visits = VISITS.get(context, &visit.1)?.unwrap_or(0) + 1;
///         VISITS.insert(context, &visit.1, &visits)?;
///         context.emit((visits, VISITS.len(context)?));
///         Ok(())
///     }
/// }
///
/// let fragment = stream!(|visits: Stream<(char, String)>| visits.key_by(|visit| visit.0).process(Visitors));
/// let (_, visits, output) = Driver::start(fragment)?;
/// for visitor in ["ann", "bob", "ann"] {
///     visits.push_untimed(('a', visitor.into()));
/// }
/// assert_eq!(output.records()?, [(1, 1), (1, 2), (2, 2)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub struct MapState<K, V> {
    name: &'static str,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Clone for MapState<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for MapState<K, V> {}

impl<K, V> fmt::Debug for MapState<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MapState").field(&self.name).finish()
    }
}

impl<K: Key, V: Data> MapState<K, V> {
    /// The name tells the maps and lists of one stage apart, and checkpoints know the map by it.
    pub const fn new(name: &'static str) -> Self {
        MapState { name, types: PhantomData }
    }

    /// The number of entries.
    pub fn len<Owner: Key, Out, Tag: TimerTag, L>(self, context: &KeyedContext<Owner, Out, Tag, L>) -> Result<u64> {
        let mut access = context.collections.of(context.key())?;
        let name = access.name_of_map::<K>(self.name);
        access.collections.len(name)
    }

    /// The value of `key`.
    pub fn get<Q: Serialize + ?Sized, Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        key: &Q,
    ) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        self.find(context, key, |value| decode(self.name, value))?.transpose()
    }

    /// Whether it has `key`.
    pub fn contains_key<Q: Serialize + ?Sized, Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        key: &Q,
    ) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        Ok(self.find(context, key, |_| ())?.is_some())
    }

    fn find<R, Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        key: &(impl Serialize + ?Sized),
        look: impl FnOnce(&[u8]) -> R,
    ) -> Result<Option<R>> {
        let access = &mut *context.collections.of(context.key())?;
        let name = access.name_of_map::<K>(self.name);
        access.encode_key(key)?;
        access.collections.map_get(name, &access.key, look)
    }

    /// Sets the value of `key`, and returns whether the key is new.
    pub fn insert<Q: Serialize + ?Sized, Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        key: &Q,
        value: &V,
    ) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        change(context, |access| {
            let name = access.name_of_map::<K>(self.name);
            access.encode_key(key)?;
            access.encode_value(value)?;
            if access.round_trip.is_due_after(access.key.len()) {
                access.round_trip.check::<K>(&access.key, &access.stage)?;
            }
            access.collections.map_insert(name, &access.key, &access.value)
        })
    }

    /// Removes `key`, and returns whether it was there.
    pub fn remove<Q: Serialize + ?Sized, Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        key: &Q,
    ) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        change(context, |access| {
            let name = access.name_of_map::<K>(self.name);
            access.encode_key(key)?;
            access.collections.map_remove(name, &access.key)
        })
    }

    /// Removes the entries that `keep` refuses. The closure cannot use any map or list state.
    pub fn retain<Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        mut keep: impl FnMut(K, V) -> bool,
    ) -> Result {
        change(context, |access| {
            let name = access.name_of_map::<K>(self.name);
            let mut keep = |key: &[u8], value: &[u8]| Ok(keep(decode(self.name, key)?, decode(self.name, value)?));
            access.collections.map_retain(name, &mut keep)
        })
    }

    /// Removes all entries, even those that an earlier version of the job wrote with other types.
    pub fn clear<Owner: Key, Out, Tag: TimerTag, L>(self, context: &KeyedContext<Owner, Out, Tag, L>) -> Result {
        change(context, |access| access.collections.clear(self.name))
    }

    /// The entries, in no set order. The loop may emit records and set the value of the entry that it has been given.
    /// Adding or removing an entry meanwhile is an error.
    pub fn iter<'a, Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<'a, Owner, Out, Tag, L>,
    ) -> impl Iterator<Item = Result<(K, V)>> + use<'a, K, V, Owner, Out, Tag, L> {
        let (collections, owner) = (context.collections.clone(), context.key());
        let (mut bucket, mut next_bucket, mut first_size) = (Bucket::default(), 0, None);
        until_error(move || {
            let mut access = collections.of(owner)?;
            let name = access.name_of_map::<K>(self.name);
            let size @ (_, buckets) = (access.collections.len(name)?, access.collections.map_buckets(name)?);
            if *first_size.get_or_insert(size) != size {
                return Err(changed_meanwhile(self.name));
            }
            loop {
                if let Some((key, value)) = bucket.next_entry() {
                    return Ok(Some((decode(self.name, key)?, decode(self.name, value)?)));
                }
                if next_bucket == buckets {
                    return Ok(None);
                }
                bucket = access.collections.map_bucket(name, next_bucket)?;
                next_bucket += 1;
            }
        })
    }
}
