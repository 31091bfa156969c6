//! `Debug` for the public types whose contents are closures or belong to the runtime.

use crate::aggregate::Folding;
use crate::join::{Connected, IntervalJoin};
use crate::process::{Context, KeyedContext, TimerHandle};
use crate::window::Windowed;
use crate::window::assigners::BoxedAssigner;
use crate::window::evictors::BoxedEvictor;
use crate::window::triggers::{BoxedTrigger, TriggerContext};
use crate::{KeepingLate, Stream};
use std::fmt::{self, Debug};

macro_rules! show {
    ($([$($generics:tt)*] $name:ident<$($argument:tt),+> { $($getter:ident)* })*) => {$(
        impl<$($generics)*> Debug for $name<$($argument),+> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))$(.field(stringify!($getter), &self.$getter()))*.finish_non_exhaustive()
            }
        }
    )*};
}

show! {
    [T, Time, P] Stream<T, Time, P> {}
    [S] KeepingLate<S> {}
    [First, Others] Connected<First, Others> {}
    [Left, Right, L] IntervalJoin<Left, Right, L> {}
    [Input, A, Tr, E, L] Windowed<Input, A, Tr, E, L> {}
    [A, Add, Merge, const ANY_ORDER: bool] Folding<A, Add, Merge, ANY_ORDER> {}
    [T] BoxedAssigner<T> {}
    [T] BoxedEvictor<T> {}
    [T] BoxedTrigger<T> {}
    [] TriggerContext<'_> { window watermark }
    [Out, L] Context<Out, L> { timestamp watermark }
    [K: Debug, Out, Tag, L] KeyedContext<'_, K, Out, Tag, L> { key timestamp watermark }
    [Tag] TimerHandle<'_, '_, Tag> {}
}
