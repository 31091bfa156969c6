//! `if` and blocks. Each arm is a graph of its own, and all arms of an `if` have the same inputs and outputs.

use super::chains::Value;
use super::statements::Scope;
use super::{Arm, NodeKind, Want};
use proc_macro2::Span;
use quote::{ToTokens, quote};
use syn::visit::Visit;
use syn::{Expr, ExprIf, Stmt};

impl Scope<'_> {
    pub(super) fn conditional(&mut self, whole: &Expr, branch: &ExprIf, want: Want) -> Value {
        let span = branch.if_token.span;
        if let Some(stand_in) = self.refuse_streams(|mentions| mentions.visit_expr(&branch.cond)) {
            return self.poisoned(quote!(()), stand_in, want);
        }
        let otherwise = match (branch.else_branch.as_ref().map(|(_, otherwise)| &**otherwise), want) {
            (Some(Expr::Block(block)), _) => block.block.stmts.clone(),
            (Some(chained), _) => vec![Stmt::Expr(chained.clone(), None)],
            (None, Want::Exactly(1..)) => {
                let help = "add an `else` that gives a stream of the same type";
                let stand_in = self.problems.report(span, "this `if` gives a stream only when it is true", help);
                return self.poisoned(quote!(()), stand_in, want);
            }
            (None, _) => Vec::new(),
        };
        let want = if branch.else_branch.is_none() { Want::Exactly(0) } else { want };
        self.branch(whole, span, Some(&branch.cond), &[&branch.then_branch.stmts, &otherwise], want)
    }

    pub(super) fn branch(
        &mut self,
        whole: &Expr,
        span: Span,
        condition: Option<&Expr>,
        bodies: &[&[Stmt]],
        mut want: Want,
    ) -> Value {
        let names = self.mentions(|mentions| mentions.visit_expr(whole)).names;
        let inputs = names.iter().filter_map(|name| self.read(name)).flat_map(|stream| stream.wires).collect();
        let branch = self.facts.branches;
        self.facts.branches += 1;

        let mut arms = Vec::new();
        for (index, body) in bodies.iter().enumerate() {
            let path = self.arms.iter().copied().chain([Arm { branch, index }]).collect();
            let (arm, _) = Scope::new(&names, path, self.facts, self.problems).body(body, want);
            want = Want::Exactly(arm.outputs.len());
            arms.push(arm);
        }
        let outputs = arms.first().map_or(0, |arm| arm.outputs.len());
        let kind = NodeKind::Branch { condition: condition.map(ToTokens::to_token_stream), arms };
        self.declare(kind, span, inputs, outputs)
    }
}
