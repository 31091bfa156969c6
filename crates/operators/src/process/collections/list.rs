//! A list for each key, stored by item.

use super::{change, changed_meanwhile, decode, until_error};
use crate::process::KeyedContext;
use millstream_core::{Data, Key, Permanent, Result};
use millstream_runtime::timers::TimerTag;
use millstream_state::collections::{End, Kind, Name};
use std::fmt;
use std::marker::PhantomData;

/// Names a list that each key of a process function has beside its state. It is stored as a
/// [`MapState`](crate::process::MapState) is, and can serve as a queue.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::process::ListState;
///
/// const RECENT: ListState<u32> = ListState::new("recent");
///
/// /// Emits the sum of the last three amounts of each account.
/// #[derive(Clone)]
/// struct LastThree;
///
/// impl KeyedProcess for LastThree {
///     type Key = char;
///     type In = (char, u32);
///     type Out = u32;
///     type State = ();
///
///     fn on_record(&self, payment: Self::In, _: &mut Option<()>, context: &mut KeyedContext<char, u32>) -> Result {
///         RECENT.push(context, &payment.1)?;
///         if RECENT.len(context)? > 3 {
///             RECENT.pop_front(context)?;
///         }
///         context.emit(RECENT.iter(context).sum::<Result<u32>>()?);
///         Ok(())
///     }
/// }
///
/// let fragment = stream!(|payments: Stream<(char, u32)>| payments.key_by(|payment| payment.0).process(LastThree));
/// let (_, payments, output) = Driver::start(fragment)?;
/// for amount in [1, 2, 4, 8] {
///     payments.push_untimed(('a', amount));
/// }
/// assert_eq!(output.records()?, [1, 3, 7, 14]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub struct ListState<T> {
    name: Name,
    items: PhantomData<fn() -> T>,
}

impl<T> Clone for ListState<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ListState<T> {}

impl<T> fmt::Debug for ListState<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ListState").field(&self.name.text).finish()
    }
}

impl<T: Data> ListState<T> {
    /// The name tells the maps and lists of one stage apart, and checkpoints know the list by it.
    pub const fn new(name: &'static str) -> Self {
        ListState { name: Name { text: name, kind: Kind::List }, items: PhantomData }
    }

    /// The number of items.
    pub fn len<Owner: Key, Out, Tag: TimerTag, L>(self, context: &KeyedContext<Owner, Out, Tag, L>) -> Result<u64> {
        context.collections.of(context.key())?.collections.len(self.name)
    }

    /// The item at `index`, counted from the first that it has now.
    pub fn get<Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        index: u64,
    ) -> Result<Option<T>> {
        let mut access = context.collections.of(context.key())?;
        access.collections.list_get(self.name, index, |item| decode(self.name.text, item))?.transpose()
    }

    /// Replaces the item at `index`. It is an error if there is none.
    pub fn set<Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        index: u64,
        item: &T,
    ) -> Result {
        let access = &mut *context.collections.of(context.key())?;
        access.encode_value(item)?;
        if access.collections.list_set(self.name, index, &access.value)? {
            return Ok(());
        }
        let len = access.collections.len(self.name)?;
        Err(Permanent(format!("its state `{}` has no item {index}, as its length is {len}", self.name.text).into())
            .into())
    }

    /// Adds an item at the end.
    pub fn push<Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
        item: &T,
    ) -> Result {
        change(context, |access| {
            access.encode_value(item)?;
            access.collections.list_push(self.name, &access.value)
        })
    }

    /// Takes the first item out.
    pub fn pop_front<Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
    ) -> Result<Option<T>> {
        let first = self.get(context, 0)?;
        change(context, |access| access.collections.list_pop(self.name, End::Front)).map(|()| first)
    }

    /// Takes the last item out.
    pub fn pop_back<Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<Owner, Out, Tag, L>,
    ) -> Result<Option<T>> {
        let last = self.get(context, self.len(context)?.saturating_sub(1))?;
        change(context, |access| access.collections.list_pop(self.name, End::Back)).map(|()| last)
    }

    /// Removes all items, even those that an earlier version of the job wrote with another type.
    pub fn clear<Owner: Key, Out, Tag: TimerTag, L>(self, context: &KeyedContext<Owner, Out, Tag, L>) -> Result {
        change(context, |access| access.collections.clear(self.name.text))
    }

    /// The items, first to last. The loop may emit records and set items. Adding or removing one meanwhile is an error.
    pub fn iter<'a, Owner: Key, Out, Tag: TimerTag, L>(
        self,
        context: &KeyedContext<'a, Owner, Out, Tag, L>,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T, Owner, Out, Tag, L> {
        let (collections, owner) = (context.collections.clone(), context.key());
        let (mut next, mut first_extent) = (0, None);
        until_error(move || {
            let collections = &mut collections.of(owner)?.collections;
            let extent = (collections.list_offset(self.name)?, collections.len(self.name)?);
            if *first_extent.get_or_insert(extent) != extent {
                return Err(changed_meanwhile(self.name.text));
            }
            next += 1;
            collections.list_get(self.name, next - 1, |item| decode(self.name.text, item))?.transpose()
        })
    }
}
