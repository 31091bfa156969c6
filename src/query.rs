//! Reads a key's state in a running job. [`JobHandle::state`](crate::JobHandle::state) makes a reader.
//!
//! A query sees the state as it is, which a crash rolls back to the last checkpoint. In a cluster, a process answers only
//! for the keys of its own workers.

use millstream_core::codec::raw::{self, Item};
use millstream_core::codec::shape_of;
use millstream_core::key_groups::KeyGroup;
use millstream_core::plan::{Plan, StageId, StateForm, StateType};
use millstream_core::{Answer, Data, Key, Result, Timestamp};
use millstream_engine::queries::{Queries, Query};
use millstream_operators::window::saved::contents_of;
use serde::Serialize;
use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;

/// A stage whose types have been checked.
#[derive(Clone, Debug)]
struct Target {
    stage: StageId,
    is_single: bool,
    queries: Queries,
}

impl Target {
    fn new(plan: &Plan, uid: &str, key: &str, wanted: StateType, queries: &Queries) -> Result<Target> {
        let (id, stage) = plan.find(uid)?;
        let own_key = stage.state.as_ref().and_then(|state| state.key.as_deref());
        let cause = match stage.state_type.zip(own_key) {
            None => "cannot be queried; a running stage, a keyed process function and an aggregating window can".into(),
            Some((own, _)) if own.form != wanted.form => match own.form {
                StateForm::Value => "has no windows; query it with `state`".into(),
                StateForm::Windows => "is a window; query it with `windows`".into(),
            },
            Some((_, own)) if own != key => format!("has keys of the form `{own}`, but the query's are `{key}`"),
            Some((own, _)) if own.id != wanted.id => {
                format!("keeps `{}`, but the query asks for `{}`", own.name, wanted.name)
            }
            Some(_) => return Ok(Target { stage: id, is_single: stage.is_single, queries: queries.clone() }),
        };
        Err(format!("`{uid}`, {}, {cause}", stage.label).into())
    }

    fn ask<T: Default + Send + 'static>(&self, key: &impl Serialize, read: fn(Item<'_>) -> Result<T>) -> Answer<T> {
        let (reply, answer) = Answer::pending();
        match raw::encode(key) {
            Ok(encoded) => {
                let reply = reply.converting(move |state: Option<Vec<u8>>| {
                    state.map_or_else(|| Ok(T::default()), |state| read(Item(&state)))
                });
                let group = (!self.is_single).then(|| KeyGroup::of(key));
                self.queries.ask(Query { stage: self.stage, group, key: encoded, reply });
            }
            Err(error) => reply.send(Err(error)),
        }
        answer
    }
}

/// Reads the `S` that one stage keeps for each key. It can be cloned, and used from any thread.
pub struct StateReader<K, S>(Target, PhantomData<fn(K) -> S>);

impl<K: Key, S: Data + Send> StateReader<K, S> {
    pub(crate) fn new(plan: &Plan, uid: &str, queries: &Queries) -> Result<Self> {
        let target = Target::new(plan, uid, &shape_of::<K>(), StateType::of::<S>(StateForm::Value), queries)?;
        Ok(StateReader(target, PhantomData))
    }

    /// The state of `key`, if it has any. Await the answer, or call its `wait`.
    pub fn get<Q: Serialize + ?Sized>(&self, key: &Q) -> Answer<Option<S>>
    where
        K: Borrow<Q>,
    {
        self.0.ask(&key, |state| state.decode())
    }
}

/// Reads the open windows of a key in one stage. It can be cloned, and used from any thread.
pub struct WindowReader<K, C>(Target, PhantomData<fn(K) -> C>);

impl<K: Key, C: Data + Send> WindowReader<K, C> {
    pub(crate) fn new(plan: &Plan, uid: &str, queries: &Queries) -> Result<Self> {
        let target = Target::new(plan, uid, &shape_of::<K>(), StateType::of::<C>(StateForm::Windows), queries)?;
        Ok(WindowReader(target, PhantomData))
    }

    /// The start and the contents of each window of `key`. Sliding windows that share panes give those instead.
    pub fn get<Q: Serialize + ?Sized>(&self, key: &Q) -> Answer<Vec<(Timestamp, C)>>
    where
        K: Borrow<Q>,
    {
        self.0.ask(&key, |state| {
            contents_of(state)?.into_iter().map(|(start, item)| Ok((start, item.decode()?))).collect()
        })
    }
}

macro_rules! clone_and_debug {
    ($($reader:ident)*) => {$(
        impl<K, S> Clone for $reader<K, S> {
            fn clone(&self) -> Self {
                $reader(self.0.clone(), PhantomData)
            }
        }

        impl<K, S> fmt::Debug for $reader<K, S> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($reader)).finish_non_exhaustive()
            }
        }
    )*};
}

clone_and_debug!(StateReader WindowReader);
