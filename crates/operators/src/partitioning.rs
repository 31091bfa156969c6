//! How the records of a stream reach the subtasks of the next stage.

use crate::sealed::Sealed;
use millstream_core::time::{EventTime, TimeKind};
use millstream_core::{Data, Key, KeySelector};
use millstream_runtime::assembly::Assembly;
use millstream_runtime::chain::Push;
use millstream_runtime::exchange::{Broadcast, ByKey, Forward, Global, Rebalance, Router};
use millstream_state::RecordCodec;

/// A way for records of type `T` to reach a stage.
pub trait Partitioning<T>: Sealed + Clone + Send + 'static {
    /// The stage runs at parallelism 1.
    #[doc(hidden)]
    const IS_SINGLE: bool = false;
    /// Picks the subtasks.
    #[doc(hidden)]
    type Router: Router<T>;
    /// What a stream of kind `Time` does to the time of a stage that it joins as a further input.
    #[doc(hidden)]
    type TimeAsSide<Time: TimeKind>: TimeKind;

    /// The router for one sender.
    #[doc(hidden)]
    fn router(&self) -> Self::Router;

    /// Puts whatever exchange is needed in front of a stage with one input.
    #[doc(hidden)]
    fn connect<C: Push<T>>(&self, chain: C, assembly: &mut Assembly) -> impl Push<T> + use<Self, T, C>;
}

impl Sealed for Forward {}
impl<S> Sealed for ByKey<S> {}
impl Sealed for Rebalance {}
impl Sealed for Global {}
impl Sealed for Single {}
impl Sealed for Broadcast {}

impl<T> Partitioning<T> for Forward {
    type Router = Forward;
    type TimeAsSide<Time: TimeKind> = Time;

    fn router(&self) -> Forward {
        Forward
    }

    fn connect<C: Push<T>>(&self, chain: C, _: &mut Assembly) -> impl Push<T> + use<T, C> {
        chain
    }
}

/// Like [`Global`], and the stage has no other subtasks.
#[derive(Clone, Copy, Debug)]
pub struct Single;

macro_rules! shuffle {
    ([$($name:ident),*] [$($generics:tt)*] $type:ty, single: $single:literal, side: $side:ty, $router:ty = |$this:ident| $make:expr) => {
        impl<$($generics)*> Partitioning<T> for $type {
            const IS_SINGLE: bool = $single;
            type Router = $router;
            type TimeAsSide<Time: TimeKind> = $side;

            fn router(&self) -> $router {
                let $this = self;
                $make
            }

            fn connect<C: Push<T>>(&self, chain: C, assembly: &mut Assembly) -> impl Push<T> + use<$($name,)* C> {
                assembly.shuffle(Partitioning::<T>::router(self), chain)
            }
        }
    };
}

shuffle!([T, S] [T: Data, S: KeySelector<T>] ByKey<S>, single: false, side: Time, Self = |this| this.clone());
shuffle!([T] [T: Data] Rebalance, single: false, side: Time, Self = |this| *this);
shuffle!([T] [T: Data] Global, single: false, side: Time, Self = |this| *this);
shuffle!([T] [T: Data] Single, single: true, side: Time, Global = |_this| Global);
// Rules and reference data seldom have event time, and must not take it from the stream that they are applied to.
shuffle!([T] [T: Data + Clone] Broadcast, single: false, side: EventTime, Self = |this| *this);

/// The partitioning of a stream after `key_by`.
#[diagnostic::on_unimplemented(
    message = "this stage keeps state by key, but the stream has no key",
    label = "this needs a keyed stream",
    note = "call `.key_by(|record| ..)` directly before it; for a window over all records, use `.window_all(..)`"
)]
pub trait Keyed<T>: Partitioning<T> {
    /// The type of the key.
    type Key: Key;
    /// Finds it.
    #[doc(hidden)]
    type Selector: KeySelector<T, Key = Self::Key>;

    /// The selector for one subtask.
    #[doc(hidden)]
    fn selector(&self) -> Self::Selector;

    /// How batch mode spills the records.
    #[doc(hidden)]
    fn codec() -> RecordCodec<T>;
}

impl<T: Data, S: KeySelector<T>> Keyed<T> for ByKey<S> {
    type Key = S::Key;
    type Selector = S;

    fn selector(&self) -> S {
        self.0.clone()
    }

    fn codec() -> RecordCodec<T> {
        RecordCodec::default()
    }
}

/// The partitioning of a stream that has no key.
pub trait Unkeyed {}

impl Unkeyed for Forward {}
impl Unkeyed for Rebalance {}
impl Unkeyed for Broadcast {}
impl Unkeyed for Global {}
impl Unkeyed for Single {}
