//! Tells the closures inside the argument of a stage, such as those of aggregates and sinks, their record type.
//!
//! In `.aggregate((count(), sum(|e| e.delta)))`, rustc checks the closure before it relates `sum` to the stream, so the
//! user would have to write `|e: &Edit|`. Passing the closure through a value that knows the record type avoids that.

use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprClosure, Ident, Pat, Token, parse_quote_spanned};

/// For each method of the hint: the inputs of the closure that it takes, and the functions whose closure is such a one.
const FUNCTIONS: &[(&str, usize, &[&str])] = &[
    ("reads", 1, &["count_distinct", "count_if", "mean", "mean_known", "sum", "to_vec"]),
    ("reads", 1, &["max", "max_by_key", "max_known", "min", "min_by_key", "min_known"]),
    ("reads", 1, &["all_max_by_key", "top_n", "top_n_by_key"]),
    ("reads", 1, &["cache_by", "dynamic_session", "partition_by", "until_all"]),
    ("takes", 1, &["for_each"]),
    ("compares", 2, &["keep_near", "on_delta", "top_n_by"]),
];

/// Functions that read a record and are younger than the first release. A program of that release may have functions of
/// its own by these names, with other closures, so they are known only as `aggregate::name`.
const QUALIFIED_AGGREGATES: &[&str] = &["approx_count_distinct", "approx_quantile", "quantile", "std_dev", "variance"];

/// Passes each such closure that lacks a type through `hint`, and returns whether there was any.
pub fn add(argument: &mut Expr, hint: &Ident) -> bool {
    let mut hints = Hints { hint, found: false };
    hints.visit_expr_mut(argument);
    hints.found
}

struct Hints<'a> {
    hint: &'a Ident,
    found: bool,
}

fn lacking_types(argument: &Expr, inputs: usize) -> Option<&ExprClosure> {
    let Expr::Closure(closure) = argument else { return None };
    let is_typed = closure.inputs.iter().all(|input| matches!(input, Pat::Type(_)));
    (closure.inputs.len() == inputs && !is_typed).then_some(closure)
}

impl Hints<'_> {
    fn wrap(&mut self, function: &Ident, arguments: &mut Punctuated<Expr, Token![,]>) {
        let row = FUNCTIONS.iter().find(|(.., names)| names.iter().any(|name| function == name));
        if let Some(&(method, inputs, _)) = row {
            self.wrap_with(method, inputs, arguments);
        }
    }

    fn wrap_with(&mut self, method: &str, inputs: usize, arguments: &mut Punctuated<Expr, Token![,]>) {
        for argument in arguments {
            if let Some(closure) = lacking_types(argument, inputs) {
                let (hint, span) = (self.hint, closure.inputs_begin.span);
                let method = Ident::new(method, span);
                *argument = parse_quote_spanned!(span=> #hint.#method(#closure));
                self.found = true;
            }
        }
    }

    /// The closure of `folding` also needs the type of the accumulator, so that goes through the hint with it.
    fn folding(&mut self, function: &Expr, arguments: &Punctuated<Expr, Token![,]>) -> Option<Expr> {
        let [initial, add, merge] = Vec::from_iter(arguments)[..] else { return None };
        let (hint, span) = (self.hint, lacking_types(add, 2)?.inputs_begin.span);
        let held = crate::names::local("folding", 0, span);
        self.found = true;
        Some(
            parse_quote_spanned!(span=> ({ let #held = #hint.folds(#initial, #add); #function(#held.0, #held.1, #merge) })),
        )
    }
}

impl VisitMut for Hints<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        match expr {
            // Methods with the other names are those of `Iterator`.
            Expr::MethodCall(call) if call.method == "cache_by" || call.method == "partition_by" => {
                self.wrap(&call.method, &mut call.args);
            }
            Expr::Call(call) => {
                let Expr::Path(path) = &*call.func else { return };
                let Some(name) = path.path.segments.last().map(|last| &last.ident) else { return };
                let is_qualified =
                    path.path.segments.iter().nth_back(1).is_some_and(|module| module.ident == "aggregate");
                if is_qualified && QUALIFIED_AGGREGATES.iter().any(|known| name == known) {
                    self.wrap_with("reads", 1, &mut call.args);
                } else if name != "folding" {
                    self.wrap(name, &mut call.args);
                } else if let Some(hinted) = self.folding(&call.func, &call.args) {
                    *expr = hinted;
                }
            }
            _ => {}
        }
    }

    // Inside a closure, `max` and `sum` mean something else.
    fn visit_expr_closure_mut(&mut self, _: &mut ExprClosure) {}

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
