//! Tells the closures inside `aggregate(..)` and `window(..)` their record type.
//!
//! In `.aggregate((count(), sum(|e| e.delta)))`, rustc checks the closure before it relates `sum` to the stream, so the
//! user would have to write `|e: &Edit|`. Passing the closure through a value that knows the record type avoids that.

use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprCall, ExprClosure, Ident, Pat, parse_quote_spanned};

/// The functions whose last argument is a closure of one record.
const READERS: &[&str] = &[
    "all_max_by",
    "count_if",
    "dynamic_session",
    "max",
    "max_known",
    "mean",
    "mean_known",
    "min",
    "min_known",
    "sum",
    "top_n",
];

/// Wraps each such closure that has no type in `hint.reads(..)`, and returns whether there was any.
pub fn add(argument: &mut Expr, hint: &Ident) -> bool {
    let mut hints = Hints { hint, found: false };
    hints.visit_expr_mut(argument);
    hints.found
}

struct Hints<'a> {
    hint: &'a Ident,
    found: bool,
}

impl VisitMut for Hints<'_> {
    fn visit_expr_call_mut(&mut self, call: &mut ExprCall) {
        visit_mut::visit_expr_call_mut(self, call);
        let Expr::Path(function) = &*call.func else { return };
        let is_reader = function.path.segments.last().is_some_and(|last| READERS.iter().any(|name| last.ident == name));
        if let Some(last) = call.args.last_mut().filter(|_| is_reader)
            && let Expr::Closure(closure) = last
            && closure.inputs.len() == 1
            && !matches!(closure.inputs[0], Pat::Type(_))
        {
            let hint = self.hint;
            *last = parse_quote_spanned!(closure.inputs_begin.span=> #hint.reads(#closure));
            self.found = true;
        }
    }

    // Inside a closure, `max` and `sum` mean something else.
    fn visit_expr_closure_mut(&mut self, _: &mut ExprClosure) {}

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
