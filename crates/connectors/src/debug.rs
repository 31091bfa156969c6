//! `Debug` for the public types that hold closures, records or readers. None asks that those be `Debug` too.

macro_rules! opaque_debug {
    ($($name:ident<$($parameter:ident),+>),+) => {$(
        impl<$($parameter),+> std::fmt::Debug for $name<$($parameter),+> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

use crate::channel::{Channel, ChannelReader, Sender};
use crate::formats::Json;
use crate::{Console, ForEach, Iter, Slices};
#[cfg(feature = "files")]
use crate::{files::Files, files::Followed, files::Stdin, formats::Csv};

opaque_debug!(Channel<T>, ChannelReader<T>, Console<E>, ForEach<F>, Iter<C>, Json<T>, Sender<T>, Slices<S, T>);
#[cfg(feature = "files")]
opaque_debug!(Csv<T>, Files<F>, Followed<F>, Stdin<F>);
