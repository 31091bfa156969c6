//! Map and list state: the typed handles of users, over the bytes that `millstream_state` keeps.

mod list;
mod map;

pub use list::ListState;
pub use map::MapState;

use super::KeyedContext;
use crate::keyed::expiry::{Owner, note_collections};
use millstream_core::codec::{self, RoundTrip, Trip, shape_of};
use millstream_core::key_groups::hash_of;
use millstream_core::{Data, Key, Permanent, Result};
use millstream_runtime::StageContext;
use millstream_runtime::timers::{TimerTag, Timers};
use millstream_state::SharedTable;
use millstream_state::collections::{Collections, Kind, Name};
use serde::Serialize;
use std::any::TypeId;
use std::cell::{RefCell, RefMut};
use std::rc::Rc;

/// The collections of one subtask, with what typed access to them needs.
#[derive(Clone)]
pub(crate) struct SubtaskCollections {
    access: Rc<RefCell<Access>>,
    table: SharedTable,
}

struct Access {
    collections: Collections,
    /// The key and the value of the entry that is being written or looked up.
    key: Vec<u8>,
    value: Vec<u8>,
    round_trip: RoundTrip,
    /// By the type of the map's keys. They are few, so a search beats a hash.
    kinds: Vec<(TypeId, Kind)>,
    stage: StageContext,
}

impl SubtaskCollections {
    pub fn new(stage: &StageContext) -> Self {
        let ((collections, table), (key, value, kinds)) = (Collections::new(stage), Default::default());
        let (round_trip, stage) = (RoundTrip::new(Trip::Collection), stage.clone());
        let access = Access { collections, key, value, round_trip, kinds, stage };
        SubtaskCollections { access: Rc::new(RefCell::new(access)), table }
    }

    pub fn table(&self) -> SharedTable {
        Rc::clone(&self.table)
    }

    fn of(&self, key: &impl Key) -> Result<RefMut<'_, Access>> {
        let in_use = |_| Permanent("map and list state cannot be used in the closure of `retain`".into());
        let mut access = self.access.try_borrow_mut().map_err(in_use)?;
        access.collections.choose(key).map(|()| access)
    }

    #[cold]
    pub fn clear_key<Tag: TimerTag>(&self, key: &impl Key, timers: &mut Timers<Owner<Tag>>) -> Result {
        note_collections(timers, false);
        self.of(key)?.collections.clear_all()
    }
}

impl Access {
    fn name_of_map<K: Data>(&mut self, text: &'static str) -> Name {
        let known = self.kinds.iter().find(|(own, _)| *own == TypeId::of::<K>()).map(|(_, kind)| *kind);
        let kind = known.unwrap_or_else(|| {
            let kind = Kind::Map(hash_of(&shape_of::<K>()));
            self.kinds.push((TypeId::of::<K>(), kind));
            kind
        });
        Name { text, kind }
    }

    fn encode_key(&mut self, key: &(impl Serialize + ?Sized)) -> Result {
        self.key.clear();
        codec::encode_key_into(&key, &mut self.key)
    }

    fn encode_value<V: Data>(&mut self, value: &V) -> Result {
        self.value.clear();
        let form = codec::encode_with_form(value, &mut self.value)?;
        self.round_trip.sample::<V>(&self.value, form, &self.stage)
    }
}

/// Runs a change of the current key's collections, after which the key keeps its slot exactly if it has any.
fn change<K: Key, Out, Tag: TimerTag, L, R>(
    context: &KeyedContext<K, Out, Tag, L>,
    change: impl FnOnce(&mut Access) -> Result<R>,
) -> Result<R> {
    let mut access = context.collections.of(context.key())?;
    let result = change(&mut access);
    note_collections(&mut context.timers.borrow_mut(), access.collections.has_any()?);
    result
}

fn decode<T: Data>(name: &str, bytes: &[u8]) -> Result<T> {
    let explain = |error| Permanent(format!("an entry of its state `{name}` does not fit its type: {error}").into());
    Ok(codec::decode(bytes).map_err(explain)?)
}

fn changed_meanwhile(name: &str) -> millstream_core::BoxError {
    Permanent(format!("its state `{name}` gained or lost an entry while `iter` was reading it").into()).into()
}

/// Calls `next` until it gives none or fails.
fn until_error<T>(mut next: impl FnMut() -> Result<Option<T>>) -> impl Iterator<Item = Result<T>> {
    let mut has_ended = false;
    std::iter::from_fn(move || {
        let item = if has_ended { None } else { next().transpose() };
        has_ended = !matches!(item, Some(Ok(_)));
        item
    })
}
