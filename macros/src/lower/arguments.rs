//! Adds `move` to the closures that a stage is given: they outlive the function that builds the job.

use syn::visit_mut::VisitMut;
use syn::{Expr, ExprClosure, Token};

pub fn with_move(argument: &Expr) -> Expr {
    let mut argument = argument.clone();
    AddMove.visit_expr_mut(&mut argument);
    argument
}

struct AddMove;

impl VisitMut for AddMove {
    // Closures inside this one are left as written.
    fn visit_expr_closure_mut(&mut self, closure: &mut ExprClosure) {
        closure.capture.get_or_insert(Token![move](closure.inputs_begin.span));
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
