//! One key of a savepoint as a record, and the forms that its state can take.

use millstream_core::codec::raw::{self, Item, KeyEntry};
use millstream_core::codec::{Encoded, encode_key_into, shape_of};
use millstream_core::plan::{StateForm, StateSpec};
use millstream_core::{Data, Key, Result, TimeDomain, Timestamp};
use millstream_operators::window::saved::{contents_of, with_contents};
use serde::{Deserialize, Serialize};

/// The state and the timers of one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyState<K, S> {
    /// The key.
    pub key: K,
    /// Its state.
    pub state: S,
    /// Its event timers and its processing timers, each with its tag.
    timers: [Vec<(Timestamp, Encoded)>; 2],
}

/// How a keyed process function saves the tag of a timer that it has set.
#[derive(Serialize)]
enum Owner<Tag> {
    User(Tag),
}

impl<K, S> KeyState<K, Option<S>> {
    /// A key with a value and no timers.
    pub fn new(key: K, value: S) -> Self {
        KeyState { key, state: Some(value), timers: Default::default() }
    }

    /// Adds a timer for a process function. The tag is `()` unless the function has a type for its tags.
    pub fn set_timer(&mut self, domain: TimeDomain, time: Timestamp, tag: impl Serialize) {
        self.timers[place_of(domain)].push((time, Encoded::new(&Owner::User(tag))));
    }
}

fn place_of(domain: TimeDomain) -> usize {
    usize::from(domain == TimeDomain::Processing)
}

impl<K, S> KeyState<K, S> {
    /// The times of its timers, among which is that of a time-to-live.
    pub fn timers(&self, domain: TimeDomain) -> impl Iterator<Item = Timestamp> {
        self.timers[place_of(domain)].iter().map(|(time, _)| *time)
    }

    /// The same key and timers, with other state.
    pub fn map<Other>(self, map: impl FnOnce(S) -> Other) -> KeyState<K, Other> {
        KeyState { key: self.key, state: map(self.state), timers: self.timers }
    }

    /// The same state and timers, under another key.
    pub fn map_key<Other>(self, map: impl FnOnce(K) -> Other) -> KeyState<Other, S> {
        KeyState { key: map(self.key), state: self.state, timers: self.timers }
    }
}

impl<K: Key, S: SavedForm> KeyState<K, S> {
    pub(super) fn read(entry: KeyEntry<'_>) -> Result<Self> {
        let [event, processing] = entry.timers.map(|list| {
            KeyEntry::timers_in(list)
                .map(|all| all.into_iter().map(|(time, tag)| (time, Encoded::from_item(tag))).collect())
        });
        Ok(KeyState { key: entry.key.decode()?, state: S::read(entry.state)?, timers: [event?, processing?] })
    }

    /// The key as a checkpoint has it.
    pub(super) fn encoded_key(&self) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        encode_key_into(&self.key, &mut key).map(|()| key)
    }

    /// Gives none for a key that has nothing left.
    pub(super) fn encode(&self) -> Result<Option<Vec<u8>>> {
        let state = self.state.encode()?;
        if Item(&state).option().is_none() && self.timers.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        let [event, processing] = self.timers.each_ref().map(|timers| {
            let encode = |(time, tag): &(Timestamp, Encoded)| raw::list(&[&raw::encode(time)?[..], tag.item()?.0]);
            raw::list(&timers.iter().map(encode).collect::<Result<Vec<_>>>()?)
        });
        let (key, event, processing) = (self.encoded_key()?, event?, processing?);
        KeyEntry { key: Item(&key), state: Item(&state), timers: [Item(&event), Item(&processing)] }.encode().map(Some)
    }

    /// A process function marks a key that has map or list state with a timer that never fires.
    pub(super) fn has_collections(&self) -> bool {
        let at_the_end =
            self.timers[place_of(TimeDomain::Processing)].iter().filter(|(time, _)| *time == Timestamp::MAX);
        at_the_end.filter_map(|(_, tag)| tag.decode::<String>().ok()).any(|tag| tag == "Collections")
    }

    /// Fails unless a stage that has `spec` keeps such keys and such state.
    pub(super) fn check(uid: &str, spec: Option<&StateSpec>) -> Result {
        let Some((spec, own_key)) = spec.and_then(|spec| Some((spec, spec.key.as_ref()?))) else {
            return Err(format!("`{uid}` keeps no state by key").into());
        };
        let (key, form) = (shape_of::<K>(), form_of(&spec.layout));
        if *own_key != key {
            return Err(format!("`{uid}` has keys of the form `{own_key}`, but these are `{key}`").into());
        }
        let method = match form {
            _ if S::FORM.is_none() || S::FORM == form => return Ok(()),
            Some(StateForm::Value) => "values",
            Some(StateForm::Windows) => "windows",
            None => "keys",
        };
        Err(format!("`{uid}` keeps `{}`, so its state has the form that `Savepoint::{method}` gives", spec.layout)
            .into())
    }
}

/// Checkpoints record only the layout, and those of a release never change.
fn form_of(layout: &str) -> Option<StateForm> {
    const OF_VALUES: [&str; 6] =
        ["fold", "reduce", "map_with_state", "dedup", "state and timers", "state, timers and broadcast state"];
    if layout.contains(" of windows ") {
        Some(StateForm::Windows)
    } else {
        (OF_VALUES.contains(&layout) || layout.starts_with("accumulators (")).then_some(StateForm::Value)
    }
}

/// What the state in a [`KeyState`] can be: an `Option`, [`Windows`] or [`Opaque`]. Only millstream implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a form of saved state",
    note = "a value is saved as an `Option`; make a key with `KeyState::new(key, value)`"
)]
pub trait SavedForm: Sized + 'static {
    #[doc(hidden)]
    const FORM: Option<StateForm>;

    #[doc(hidden)]
    fn read(state: Item<'_>) -> Result<Self>;

    #[doc(hidden)]
    fn encode(&self) -> Result<Vec<u8>>;
}

impl<S: Data> SavedForm for Option<S> {
    const FORM: Option<StateForm> = Some(StateForm::Value);

    fn read(state: Item<'_>) -> Result<Self> {
        state.decode()
    }

    fn encode(&self) -> Result<Vec<u8>> {
        raw::encode(self)
    }
}

/// State that is passed on as it was saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opaque(Encoded);

impl SavedForm for Opaque {
    const FORM: Option<StateForm> = None;

    fn read(state: Item<'_>) -> Result<Self> {
        Ok(Opaque(Encoded::from_item(state)))
    }

    fn encode(&self) -> Result<Vec<u8>> {
        Ok(self.0.item()?.0.to_vec())
    }
}

/// The open windows of one key, each with its start. Sliding windows that share panes have those instead.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Windows<C> {
    contents: Vec<(Timestamp, C)>,
    /// It has all else that the windows need, such as the state of their triggers.
    saved: Encoded,
}

impl<C> Windows<C> {
    /// The start and the contents of each.
    pub fn iter(&self) -> impl Iterator<Item = (Timestamp, &C)> {
        self.contents.iter().map(|(start, contents)| (*start, contents))
    }

    /// The same windows, with other contents. `map` also gets the start of each.
    pub fn map<Other>(self, mut map: impl FnMut(Timestamp, C) -> Other) -> Windows<Other> {
        let contents = self.contents.into_iter().map(|(start, contents)| (start, map(start, contents))).collect();
        Windows { contents, saved: self.saved }
    }
}

impl<C: Data> SavedForm for Windows<C> {
    const FORM: Option<StateForm> = Some(StateForm::Windows);

    fn read(state: Item<'_>) -> Result<Self> {
        let contents = contents_of(state)?.into_iter().map(|(start, contents)| Ok((start, contents.decode()?)));
        Ok(Windows { contents: contents.collect::<Result<_>>()?, saved: Encoded::from_item(state) })
    }

    fn encode(&self) -> Result<Vec<u8>> {
        with_contents(self.saved.item()?, self.contents.iter().map(|(_, contents)| raw::encode(contents)))
    }
}
