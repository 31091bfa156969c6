//! The bound by which a join asks for equal key types, so that a mismatch gets a message of its own.

/// Holds only between a key type and itself.
#[diagnostic::on_unimplemented(
    message = "this stream has keys of type `{Self}`, but the stream that it is joined to has `{K}`",
    label = "the keys differ",
    note = "make both `key_by` closures return the same type"
)]
pub trait SameKey<K> {
    /// The key itself.
    fn as_key(&self) -> &K;
}

#[diagnostic::do_not_recommend]
impl<K> SameKey<K> for K {
    #[inline(always)]
    fn as_key(&self) -> &K {
        self
    }
}
