//! What the stage asks of a pattern, whether it is typed or configured.

use crate::condition::Condition;
use crate::definition::Definition;
use crate::history::Cursor;
use crate::sealed::Sealed;

/// A [`Pattern`](crate::Pattern) or a [`ConfiguredPattern`](crate::ConfiguredPattern) for records of type `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a pattern for records of type `{T}`",
    note = "start one with `Pattern::begin(\"name\", |record: &{T}| ..)`"
)]
pub trait AnyPattern<T>: Sealed + Clone + Send + 'static {
    /// The records of a match.
    type Parts: 'static;
    /// The records of a partial match that has timed out.
    type PartialParts: 'static;

    #[doc(hidden)]
    fn into_definition(self) -> Result<Definition<Condition<T>>, String>;

    /// `names` has those of the parts that take records. Gives none if the records do not make a whole match.
    #[doc(hidden)]
    fn read(cursor: Cursor<'_, T>, names: &[String]) -> Option<Self::Parts>;

    #[doc(hidden)]
    fn read_partial(cursor: Cursor<'_, T>, names: &[String]) -> Self::PartialParts;
}
