//! The errors of all passes, which are reported together.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;

#[derive(Default)]
pub struct Problems(Vec<syn::Error>);

impl Problems {
    /// Records an error, and returns an expression to stand where it is. That has rustc's error type, which silences
    /// whatever depends on it, and rustc prints the repeated message once.
    pub fn add(&mut self, error: syn::Error) -> TokenStream {
        let stand_in = error.clone().into_iter().take(1).map(syn::Error::into_compile_error).collect();
        self.0.push(error);
        stand_in
    }

    pub fn report(&mut self, span: Span, problem: impl AsRef<str>, help: impl AsRef<str>) -> TokenStream {
        self.add(syn::Error::new(span, format!("{}\nhelp: {}", problem.as_ref(), help.as_ref())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// All errors, as the end of a block whose value is the last of them.
impl ToTokens for Problems {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let errors = self.0.iter().flatten().map(syn::Error::into_compile_error);
        tokens.extend(quote::quote!(#((#errors));*));
    }
}
