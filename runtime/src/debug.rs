//! `Debug` for the promised types that hold closures, connectors or parts of a worker.

use crate::chain::Port;
use crate::checkpoint::{MemoryStorage, Saved, Snapshot};
use crate::sink::BoxedSink;
use crate::source::{BoxedSource, Watermarked};
use crate::{Budget, Errand, StageContext};
use std::fmt::{self, Debug};

macro_rules! show {
    ($($name:ident $(<$($parameter:ident),+>)? { $($getter:ident)* })*) => {$(
        impl$(<$($parameter),+>)? Debug for $name$(<$($parameter),+>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))$(.field(stringify!($getter), &self.$getter()))*.finish_non_exhaustive()
            }
        }
    )*};
}

show! {
    BoxedSink<T> {}
    BoxedSource<T> {}
    Budget {}
    Errand<T> { is_done }
    MemoryStorage {}
    Port<T, Rest> {}
    Saved {}
    Snapshot { barrier }
    StageContext { label subtask }
    Watermarked<S, T> {}
}
