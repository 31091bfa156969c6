//! Writes the call of a stage, a view or a builder.
//!
//! rustc blames an unmet bound on the receiver or an argument, and again on the method's name, but reports it once if
//! the spans are equal. So each operand is put in braces that have the span of the name; what is inside keeps its own.

use crate::methods;
use crate::names::{local, private};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::ExprMethodCall;

/// `hint` is the variable through which the arguments learn the receiver's record type, if they need to.
pub fn method(
    receiver: &TokenStream,
    call: &ExprMethodCall,
    arguments: &[TokenStream],
    hint: Option<&Ident>,
) -> TokenStream {
    let ExprMethodCall { dot_token, method, turbofish, .. } = call;
    let span = method.span();
    let on = |receiver: &dyn ToTokens| {
        function(&quote_spanned!(span=> ({ #receiver }) #dot_token #method #turbofish), arguments, span)
    };
    let call = hint.map_or_else(
        || on(receiver),
        |hint| {
            let (private, held) = (private(span), local("receiver", 0, span));
            let call = on(&held);
            quote_spanned!(span=> ({ let #held = #receiver; let #hint = #private::HasRecords::hint(&#held); #call }))
        },
    );
    methods::guards_after(method).iter().fold(call, |call, guard| guarded(call, guard, span))
}

pub fn function(function: &impl ToTokens, arguments: &[TokenStream], span: Span) -> TokenStream {
    quote_spanned!(span=> #function(#({ #arguments }),*))
}

pub fn guarded(stream: TokenStream, guard: &str, span: Span) -> TokenStream {
    let (private, guard) = (private(span), Ident::new(guard, span));
    function(&quote_spanned!(span=> #private::#guard), &[stream], span)
}

/// Declares a loop, and refuses a step that holds another. A fragment's type does not show its stages, so the check is
/// a constant, which rustc evaluates when it builds the job.
pub fn unnested(declared: &TokenStream, span: Span) -> TokenStream {
    let private = private(span);
    let message = "a step cannot hold another loop; put one after the other, or merge their steps";
    quote_spanned!(span=> {
        fn unnested<I: #private::Ports, O: #private::Ports, S: #private::Stage<I, O>, H>(
            declared: (#private::Node<I, O, S>, H),
        ) -> (#private::Node<I, O, S>, H) {
            const { assert!(S::LOOP_DEPTH < 2, #message) };
            declared
        }
        unnested(#declared)
    })
}
