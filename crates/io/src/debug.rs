//! `Debug` for the promised types that hold closures or connectors.

use crate::sink::BoxedSink;
use crate::source::{BoxedSource, Watermarked};
use crate::storage::MemoryStorage;

millstream_core::opaque_debug! {
    BoxedSink<T> {}
    BoxedSource<T> {}
    MemoryStorage {}
    Watermarked<S, T> {}
}
