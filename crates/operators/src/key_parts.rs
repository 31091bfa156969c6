//! Keys that are computed from a record. `stream!` rewrites `key_by` to write them over the last key, whose buffers
//! are thus reused. It is no public API.

/// A key, or an element of a tuple key, that may still borrow from the record.
pub trait KeyPart {
    /// Its owned form.
    type Owned;

    /// Makes the first key.
    fn into_owned(self) -> Self::Owned;

    /// Writes over an earlier one.
    fn store(self, slot: &mut Self::Owned);
}

/// Puts the key in `slot` and lends it from there.
#[inline(always)]
pub fn fill<P: KeyPart>(slot: &mut Option<P::Owned>, part: P) -> &P::Owned {
    match slot {
        Some(key) => {
            part.store(key);
            key
        }
        None => slot.insert(part.into_owned()),
    }
}

/// What a selector returned. `part` finds the inherent method for a reference, and [`OwnedPart`]'s for anything else.
pub struct Computed<V>(V);

impl<V> Computed<V> {
    /// Wraps it.
    #[inline(always)]
    pub fn new(value: V) -> Self {
        Computed(value)
    }
}

impl<'a, B: ToOwned + ?Sized> Computed<&'a B> {
    /// A part that is copied.
    #[inline(always)]
    pub fn part(self) -> Lent<'a, B> {
        Lent(self.0)
    }
}

/// See [`Computed`].
pub trait OwnedPart: Sized {
    /// A part that is moved.
    #[inline(always)]
    fn part(self) -> Self {
        self
    }
}

impl<V> OwnedPart for Computed<V> {}

impl<V> KeyPart for Computed<V> {
    type Owned = V;

    #[inline(always)]
    fn into_owned(self) -> V {
        self.0
    }

    #[inline(always)]
    fn store(self, slot: &mut V) {
        *slot = self.0;
    }
}

/// A part that borrows.
pub struct Lent<'a, B: ?Sized>(&'a B);

impl<B: ToOwned + ?Sized> KeyPart for Lent<'_, B> {
    type Owned = B::Owned;

    #[inline(always)]
    fn into_owned(self) -> B::Owned {
        self.0.to_owned()
    }

    #[inline(always)]
    fn store(self, slot: &mut B::Owned) {
        self.0.clone_into(slot);
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+))+) => {$(
        impl<$($part: KeyPart),+> KeyPart for ($($part,)+) {
            type Owned = ($($part::Owned,)+);

            #[inline(always)]
            fn into_owned(self) -> Self::Owned {
                ($(self.$index.into_owned(),)+)
            }

            #[inline(always)]
            fn store(self, slot: &mut Self::Owned) {
                $(self.$index.store(&mut slot.$index);)+
            }
        }
    )+};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
