//! A key selector whose closure is hidden, so that a fragment can name the type of a keyed input.

use millstream_core::{Key, KeySelector};

/// Finds a key of type `K` in a `T`, at the cost of a dynamic call.
pub struct AnySelector<T, K>(Box<dyn Select<T, K>>);

trait Select<T, K>: Send {
    fn key_of<'a>(&'a mut self, record: &'a T) -> &'a K;

    fn duplicate(&self) -> AnySelector<T, K>;
}

impl<T, S: KeySelector<T>> Select<T, S::Key> for S {
    fn key_of<'a>(&'a mut self, record: &'a T) -> &'a S::Key {
        self.select(record)
    }

    fn duplicate(&self) -> AnySelector<T, S::Key> {
        AnySelector::new(self.clone())
    }
}

impl<T, K> AnySelector<T, K> {
    /// Hides the type of `selector`.
    pub fn new(selector: impl KeySelector<T, Key = K>) -> Self {
        AnySelector(Box::new(selector))
    }
}

impl<T, K> Clone for AnySelector<T, K> {
    fn clone(&self) -> Self {
        self.0.duplicate()
    }
}

impl<T: 'static, K: Key> KeySelector<T> for AnySelector<T, K> {
    type Key = K;

    #[inline]
    fn select<'a>(&'a mut self, record: &'a T) -> &'a K {
        self.0.key_of(record)
    }
}
