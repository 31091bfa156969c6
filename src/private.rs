//! What the code of `stream!` calls. It is no public API.

pub use millstream_core::plan::Planner;
pub use millstream_operators::fragment::{Four, NoStream, Three, Two};
pub use millstream_operators::guards::{if_all_is_well, keyed, shuffled, with_valid_key};
pub use millstream_operators::hint::HasRecords;
pub use millstream_operators::key_parts::{Computed, OwnedPart, fill};
pub use millstream_operators::wiring::{
    Branch, Ends, Parameter, RecordType, Several, fan_out, needs, record_type, reuse, tee, with_outputs,
};
pub use millstream_runtime::assembly::{Assembly, Node, Stage, deepest};
pub use millstream_runtime::chain::{Both, Chains, Port, Ports, Void, cut};
