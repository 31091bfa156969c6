//! The names that generated code uses.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

/// The module that generated code calls. Its tokens take the user's span, so that errors point there.
pub fn private(span: Span) -> TokenStream {
    quote_spanned!(span=> ::millstream::__private)
}

/// A variable of the generated code.
pub fn local(role: &str, index: usize, span: Span) -> Ident {
    Ident::new(&format!("__millstream_{role}{index}"), span)
}
