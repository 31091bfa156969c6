//! Types by which the compiler refuses a pattern that could never match. Programs need not name them.

/// No `not_followed_by` waits for a time limit.
#[derive(Clone, Copy, Debug)]
pub struct Closed;

/// A `not_followed_by` with no gap can be the last part that counts.
#[derive(Clone, Copy, Debug)]
pub struct OpenAbsence;

/// The pattern has no `within` yet.
#[derive(Clone, Copy, Debug)]
pub struct Unlimited;

/// The pattern has `within`.
#[derive(Clone, Copy, Debug)]
pub struct Limited;

/// [`Unlimited`] or [`Limited`].
pub trait TimeLimit: 'static {
    /// What it makes of a pattern that ends in the way of `Ending`.
    type Applied<Ending>;
}

impl TimeLimit for Unlimited {
    type Applied<Ending> = Ending;
}

impl TimeLimit for Limited {
    type Applied<Ending> = Closed;
}

/// The ending of a pattern that can match.
#[diagnostic::on_unimplemented(
    message = "this pattern ends in an absence but has no time limit, so it could never match",
    label = "its `not_followed_by` would wait for ever",
    note = "call `.within(..)` on the pattern, or `.gap(..)` directly after `.not_followed_by(..)`"
)]
pub trait CanMatch {}

#[diagnostic::do_not_recommend]
impl CanMatch for Closed {}
