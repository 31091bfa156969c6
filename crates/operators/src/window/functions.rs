//! What a window keeps, and how that becomes a result.

use super::evictors::WindowRecords;
use super::paging::{Buffer, NoPaging, Paging};
use super::upgrade::Accumulators;
use super::{Evictor, Window};
use crate::aggregate::Aggregate;
use millstream_core::{Data, Result, Stamp};
use millstream_state::Pages;

/// The function of a window over records of type `T`. A window with no contents is empty, and emits nothing.
pub(crate) trait WindowFunction<K, T>: Clone + Send + 'static {
    /// What the contents are, for the layout of the state.
    const KEEPS: &str;
    const KEEPS_RECORDS: bool = true;
    type Contents: Data;
    type Paging: Paging<Self::Contents>;
    type Value: 'static;

    fn add(&self, contents: &mut Option<Self::Contents>, record: &T, stamp: Stamp);

    /// Adds a record that goes into no further window, and gives it back unless it is kept.
    #[inline(always)]
    fn add_last(&self, contents: &mut Option<Self::Contents>, record: T, stamp: Stamp) -> Option<T> {
        self.add(contents, &record, stamp);
        Some(record)
    }

    fn merge(&self, earlier: Self::Contents, later: Self::Contents) -> Self::Contents;

    fn fire(&self, key: &K, window: Window, contents: &mut Option<Self::Contents>) -> Result<Option<Self::Value>>;

    /// What an upgrade needs of the contents, if they are accumulators.
    fn accumulators(&self) -> Result<Option<Accumulators>> {
        Ok(None)
    }
}

#[derive(Clone)]
pub(super) struct Incremental<A>(pub A);

impl<K, T, A: Aggregate<T>> WindowFunction<K, T> for Incremental<A> {
    const KEEPS: &str = "accumulators";
    const KEEPS_RECORDS: bool = false;
    type Contents = A::Accumulator;
    type Paging = NoPaging;
    type Value = A::Output;

    #[inline(always)]
    fn add(&self, contents: &mut Option<A::Accumulator>, record: &T, _: Stamp) {
        self.0.add(contents.get_or_insert_with(|| self.0.create()), record);
    }

    fn merge(&self, mut earlier: A::Accumulator, later: A::Accumulator) -> A::Accumulator {
        self.0.merge(&mut earlier, &later);
        earlier
    }

    fn fire(&self, _: &K, _: Window, contents: &mut Option<A::Accumulator>) -> Result<Option<A::Output>> {
        contents.as_ref().map(|accumulator| self.0.finish(accumulator)).transpose()
    }

    fn accumulators(&self) -> Result<Option<Accumulators>> {
        Accumulators::of(&self.0).map(Some)
    }
}

#[derive(Clone)]
pub(super) struct Reducing<F>(pub F);

impl<K, T: Data + Clone, F: Fn(T, T) -> T + Clone + Send + 'static> WindowFunction<K, T> for Reducing<F> {
    const KEEPS: &str = "reduced records";
    const KEEPS_RECORDS: bool = false;
    type Contents = T;
    type Paging = NoPaging;
    type Value = T;

    fn add(&self, contents: &mut Option<T>, record: &T, stamp: Stamp) {
        WindowFunction::<K, T>::add_last(self, contents, record.clone(), stamp);
    }

    #[inline]
    fn add_last(&self, contents: &mut Option<T>, record: T, _: Stamp) -> Option<T> {
        *contents = Some(match contents.take() {
            Some(reduced) => self.0(reduced, record),
            None => record,
        });
        None
    }

    fn merge(&self, earlier: T, later: T) -> T {
        self.0(earlier, later)
    }

    fn fire(&self, _: &K, _: Window, contents: &mut Option<T>) -> Result<Option<T>> {
        Ok(contents.clone())
    }
}

/// Keeps every record, and shows them all to `evaluate`.
#[derive(Clone)]
pub(super) struct Whole<F, E> {
    pub evaluate: F,
    pub evictor: E,
}

impl<K, T: Data + Clone, V: 'static, F, E: Evictor<T>> WindowFunction<K, T> for Whole<F, E>
where
    F: Fn(&K, Window, &[T]) -> Result<Option<V>> + Clone + Send + 'static,
{
    const KEEPS: &str = "records";
    type Contents = WindowRecords<T>;
    type Paging = Pages<WindowRecords<T>>;
    type Value = V;

    fn add(&self, contents: &mut Option<WindowRecords<T>>, record: &T, stamp: Stamp) {
        contents.get_or_insert_default().push(record.clone(), stamp);
    }

    fn add_last(&self, contents: &mut Option<WindowRecords<T>>, record: T, stamp: Stamp) -> Option<T> {
        contents.get_or_insert_default().push(record, stamp);
        None
    }

    fn merge(&self, mut earlier: WindowRecords<T>, later: WindowRecords<T>) -> WindowRecords<T> {
        earlier.append(later);
        earlier
    }

    fn fire(&self, key: &K, window: Window, contents: &mut Option<WindowRecords<T>>) -> Result<Option<V>> {
        let Some(kept) = contents else { return Ok(None) };
        self.evictor.before(kept);
        let value = (self.evaluate)(key, window, kept.records())?;
        self.evictor.after(kept);
        contents.take_if(|kept| kept.records().is_empty());
        Ok(value)
    }
}
