//! `Debug` for the promised types that hold closures or parts of a worker.

use crate::chain::Port;
use crate::snapshot::{Saved, Snapshot};
use crate::{Budget, Errand, StageContext};

millstream_core::opaque_debug! {
    Budget {}
    Errand<T> { is_done }
    Port<T, Rest> {}
    Saved {}
    Snapshot { barrier }
    StageContext { label subtask }
}
