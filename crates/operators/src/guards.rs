//! Type checks that `stream!` puts between stages, so that one mistake gives one error. It is no public API.
//!
//! rustc repeats an unmet bound wherever a type that depends on it appears. Each guard therefore returns its argument
//! as an associated type, which stays unknown if the check fails; and about unknown types rustc says no more.

use crate::Stream;
use crate::key::Selector;
use millstream_core::{Data, Key};
use millstream_runtime::exchange::ByKey;

/// Is implemented for nothing.
pub trait Never {}

/// A trait with which a `$stream` passes itself through if its type parameter `$checked` meets `$bound`.
///
/// rustc commits to a lone impl before it looks at its bounds. The second, which never applies, makes it look first.
macro_rules! guard {
    ($(#[$attribute:meta])* $name:ident<$($generic:ident),+> for $stream:ty where $checked:ident: $bound:ident) => {
        $(#[$attribute])*
        pub trait $name<T> {
            /// The stream.
            type Passed;

            /// Gives it.
            fn pass(self) -> Self::Passed;
        }

        guard!(impl<$($generic),+> $name<$checked> for $stream where $checked: $bound);
        guard!(impl<$($generic),+> $name<$checked> for $stream where Self: Never);
    };
    (impl<$($generic:ident),+> $name:ident<$checked:ident> for $stream:ty where $subject:ty: $bound:ident) => {
        #[diagnostic::do_not_recommend]
        impl<$($generic),+> $name<$checked> for $stream
        where
            $subject: $bound,
        {
            type Passed = Self;

            fn pass(self) -> Self {
                self
            }
        }
    };
}

guard! {
    /// Records of type `T` can go to other workers.
    #[diagnostic::on_unimplemented(
        message = "records of type `{T}` cannot be shuffled",
        label = "this sends them to other workers",
        note = "add `#[derive(Serialize, Deserialize)]` to `{T}`; it must also be `Send` and own its contents"
    )]
    Shuffles<T, Time, P> for Stream<T, Time, P> where T: Data
}

guard! {
    /// `T` can be a key.
    #[diagnostic::on_unimplemented(
        message = "`{T}` cannot be a key",
        label = "this key has type `{T}`",
        note = "a key needs `#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]`; round a float to an integer"
    )]
    KeysBy<T, Time, F, K> for Stream<T, Time, ByKey<Selector<F, K>>> where K: Key
}

/// Names the record type of a stream.
pub trait Records {
    /// That type.
    type Record;
}

impl<T, Time, P> Records for Stream<T, Time, P> {
    type Record = T;
}

/// Names the key type of a stream.
pub trait Keys {
    /// That type.
    type Key;
}

impl<T, Time, F, K> Keys for Stream<T, Time, ByKey<Selector<F, K>>> {
    type Key = K;
}

/// Checks the records of a stream that is shuffled.
pub fn shuffled<S: Records + Shuffles<<S as Records>::Record>>(stream: S) -> S::Passed {
    stream.pass()
}

/// Checks the key that `key_by` has selected.
pub fn with_valid_key<S: Keys + KeysBy<<S as Keys>::Key>>(stream: S) -> S::Passed {
    stream.pass()
}

/// A stream after `key_by`.
#[diagnostic::on_unimplemented(
    message = "this stage works by key, but the stream has no key",
    label = "this needs a keyed stream",
    note = "call `.key_by(|record| ..)` directly before it; for a window over all records, use `.window_all(..)`"
)]
pub trait HasKey {
    /// The stream.
    type Passed;

    /// Gives it.
    fn pass(self) -> Self::Passed;
}

#[diagnostic::do_not_recommend]
impl<T, Time, S> HasKey for Stream<T, Time, ByKey<S>> {
    type Passed = Self;

    fn pass(self) -> Self {
        self
    }
}

/// Checks that a stream is keyed.
pub fn keyed<S: HasKey>(stream: S) -> S::Passed {
    stream.pass()
}

/// Is implemented for two integer types, so that an integer literal does not settle which is meant.
pub trait Late<N> {
    /// `N`.
    type Passed;

    /// Gives `node`.
    fn pass(node: N) -> Self::Passed;
}

macro_rules! late {
    ($($integer:ty),+) => {$(
        impl<N> Late<N> for $integer {
            type Passed = N;

            fn pass(node: N) -> N {
                node
            }
        }
    )+};
}

late!(i32, i64);

/// Keeps a node's type from the graph until the function has been checked. Only then does rustc take the literal `I`
/// to be an `i32`, and it does not if it has reported an error.
pub fn if_all_is_well<N, I: Late<N>>(node: N, _: I) -> I::Passed {
    I::pass(node)
}
