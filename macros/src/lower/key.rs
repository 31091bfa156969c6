//! Rewrites the argument of `key_by` to a closure that lends the key: from the record if it is a part of it, and
//! otherwise from a slot whose buffers are reused.

use crate::mentions::bound_names;
use crate::names::{local, private};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Expr, ExprClosure, Pat, ReturnType, Stmt, UnOp};

pub fn lending(selector: &Expr) -> TokenStream {
    match peel(selector) {
        Expr::Closure(closure) if closure.inputs.len() == 1 => lending_closure(closure),
        function => {
            let span = function.span();
            let (select, record) = (local("select", 0, span), local("record", 0, span));
            let key = filled(computed(&quote_spanned!(span=> #select(#record)), span), span);
            let slot = slot(span);
            quote_spanned!(span=> { let #select = #function; move |#record, #slot| #key })
        }
    }
}

fn lending_closure(closure: &ExprClosure) -> TokenStream {
    let ExprClosure { inputs_begin, inputs_end, body, .. } = closure;
    let (record, span) = (&closure.inputs[0], body.span());
    let key = match &closure.output {
        ReturnType::Default => key_of(body, &references_in(record)),
        ReturnType::Type(_, key) => filled(computed(&quote!(::core::convert::identity::<#key>(#body)), span), span),
    };
    let slot = slot(inputs_end.span);
    quote_spanned!(inputs_begin.span=> move #inputs_begin #record, #slot #inputs_end #key)
}

/// `references` are the variables that point into the record.
fn key_of(body: &Expr, references: &[Ident]) -> TokenStream {
    let (body, span) = (peel(body), body.span());
    if let Expr::Block(block) = body
        && let Some((Stmt::Expr(tail, None), before)) = block.block.stmts.split_last()
    {
        let key = key_of(tail, &[]);
        return quote_spanned!(span=> { #(#before)* #key });
    }
    borrowed(body, references).unwrap_or_else(|| filled(part(body, references), span))
}

/// A reference to the key, if it is a part of the record.
fn borrowed(key: &Expr, references: &[Ident]) -> Option<TokenStream> {
    let is_reference = |expr: &Expr| variable(expr).is_some_and(|name| references.contains(name));
    match peel(key) {
        key if is_reference(key) => Some(key.to_token_stream()),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) && is_reference(&unary.expr) => {
            Some(unary.expr.to_token_stream())
        }
        key @ Expr::Field(_) if is_reference(root_of(key)) => Some(quote_spanned!(key.span()=> &#key)),
        Expr::Reference(reference) => borrowed(&reference.expr, references),
        Expr::MethodCall(call) if call.method == "clone" && call.args.is_empty() => {
            borrowed(&call.receiver, references)
        }
        _ => None,
    }
}

/// A value that can write itself over the last key.
fn part(key: &Expr, references: &[Ident]) -> TokenStream {
    let (key, span) = (peel(key), key.span());
    match key {
        Expr::Tuple(tuple) if (1..=8).contains(&tuple.elems.len()) => {
            let parts = tuple.elems.iter().map(|element| part(element, references));
            quote_spanned!(span=> (#(#parts,)*))
        }
        Expr::Index(_) => computed(&quote_spanned!(span=> &#key), span),
        _ => computed(&borrowed(key, references).unwrap_or_else(|| key.to_token_stream()), span),
    }
}

fn computed(value: &TokenStream, span: Span) -> TokenStream {
    let private = private(span);
    quote_spanned!(span=> #private::Computed::new(#value).part())
}

fn filled(part: TokenStream, span: Span) -> TokenStream {
    let (private, slot) = (private(span), slot(span));
    quote_spanned!(span=> { #[allow(unused_imports)] use #private::OwnedPart as _; #private::fill(#slot, #part) })
}

fn slot(span: Span) -> Ident {
    local("slot", 0, span)
}

/// A pattern that is matched against `&T` binds references, unless it takes the `&` off.
fn references_in(pattern: &Pat) -> Vec<Ident> {
    struct Dereferences(bool);

    impl Visit<'_> for Dereferences {
        fn visit_pat_reference(&mut self, _: &syn::PatReference) {
            self.0 = true;
        }
    }

    let mut dereferences = Dereferences(false);
    dereferences.visit_pat(pattern);
    if dereferences.0 { Vec::new() } else { bound_names(pattern) }
}

fn root_of(place: &Expr) -> &Expr {
    match peel(place) {
        Expr::Field(field) => root_of(&field.base),
        root => root,
    }
}

fn variable(expr: &Expr) -> Option<&Ident> {
    if let Expr::Path(path) = peel(expr) { path.path.get_ident() } else { None }
}

/// Looks through parentheses, and braces around a lone expression.
fn peel(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => peel(&inner.expr),
        Expr::Group(inner) => peel(&inner.expr),
        Expr::Block(block) => match &block.block.stmts[..] {
            [Stmt::Expr(only, None)] => peel(only),
            _ => expr,
        },
        _ => expr,
    }
}
