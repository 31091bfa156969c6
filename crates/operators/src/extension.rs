//! What millstream's other crates of stages need of a stream. It is no public API.
//!
//! These are functions because a new method of [`Stream`] would hide a user's stage of the same name.

pub use crate::inputs::join_inputs;

use crate::Stream;
use crate::join::Pair;
use millstream_core::plan::{Declaration, Input, Route};
use millstream_core::time::Untimed;
use millstream_core::{Span, TimeDomain};

/// Two streams as the inputs of one stage.
pub fn pair<A, B, TimeA, TimeB, PA, PB>(
    left: Stream<A, TimeA, PA>,
    right: Stream<B, TimeB, PB>,
) -> Pair<Stream<A, TimeA, PA>, Stream<B, TimeB, PB>> {
    Pair::new(left, right)
}

/// The same stream, as an input whose watermarks do not count.
pub fn untimed<T, Time, P>(stream: Stream<T, Time, P>) -> Stream<T, Untimed, P> {
    stream.retimed()
}

/// Makes `stream` the input of a stage that has an exchange of its own, and gives its time-to-live in event time.
pub fn feed_by_key<T, Time>(mut stream: Stream<T, Time>, declaration: Declaration) -> (Declaration, Option<Span>) {
    let lifetime = stream.pending_options.time_to_live.take_if(|(domain, _)| *domain == TimeDomain::Event);
    let declaration = declaration.input(Input::new(stream.origin, Route::Key));
    (declaration.require(stream.pending_options.check_granted()), lifetime.map(|(_, span)| span))
}
