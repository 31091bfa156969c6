//! Follows the statements of one block, and the names that they give to streams.

use super::chains::Value;
use super::{Arm, Facts, Graph, Step, Want, Wire, WireInfo};
use crate::errors::Problems;
use crate::mentions::{Mentions, bound_names};
use crate::methods;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Attribute, Expr, Local, Pat, Stmt};

struct Binding {
    name: Ident,
    wire: Wire,
    uses: usize,
    is_shadowed: bool,
}

pub(super) struct Scope<'a> {
    pub graph: Graph,
    /// The arms that enclose this block, outermost first.
    pub arms: Vec<Arm>,
    pub facts: &'a mut Facts,
    pub problems: &'a mut Problems,
    /// The graph's inputs come first.
    bindings: Vec<Binding>,
}

impl<'a> Scope<'a> {
    pub fn new(inputs: &[Ident], arms: Vec<Arm>, facts: &'a mut Facts, problems: &'a mut Problems) -> Self {
        let mut scope = Scope { graph: Graph::default(), arms, facts, problems, bindings: Vec::new() };
        for name in inputs {
            let wire = scope.new_wire();
            scope.graph.inputs.push((name.clone(), wire));
            scope.bind(name, wire);
        }
        scope
    }

    /// Gives the graph of a block, and those of its inputs that it does not use.
    pub fn body(mut self, statements: &[Stmt], want: Want) -> (Graph, Vec<Ident>) {
        let (tail, before) = match statements.split_last() {
            Some((Stmt::Expr(tail, None), before)) => (Some(tail), before),
            _ => (None, statements),
        };
        for statement in before.iter() {
            self.statement(statement);
        }
        if let Some(last) = statements.last().filter(|_| tail.is_some_and(|tail| !self.is_stream(tail))) {
            self.statement(last);
        }
        let value = match (tail.filter(|tail| self.is_stream(tail)), want) {
            (Some(tail), _) => self.finished(tail, want),
            (None, Want::Exactly(count @ 1..)) => {
                let span = statements.last().map_or_else(proc_macro2::Span::call_site, Spanned::span);
                let help = "end it with the stream, and no `;` after that";
                let stand_in = self.problems.report(span, "this block must give a stream, but gives none", help);
                self.poisoned(quote!(()), stand_in, Want::Exactly(count))
            }
            (None, _) => Value::new(quote!(()), Vec::new()),
        };
        (self.graph.result, self.graph.outputs) = (value.handles, value.wires);

        let own = self.bindings.split_off(self.graph.inputs.len());
        let unused = |bindings: Vec<Binding>| bindings.into_iter().filter(|b| b.uses == 0).map(|b| b.name);
        self.facts.unused.extend(unused(own));
        (self.graph, unused(self.bindings).collect())
    }

    fn statement(&mut self, statement: &Stmt) {
        let tokens = match statement {
            Stmt::Expr(expr, _) if self.is_stream(expr) => {
                let handles = self.finished(expr, Want::Exactly(0)).handles;
                quote!(let _ = #handles;)
            }
            Stmt::Local(local @ Local { init: Some(init), .. })
                if init.diverge.is_none() && self.is_stream(&init.expr) =>
            {
                self.name_streams(local, &init.expr)
            }
            _ => {
                let stand_in = self.refuse_streams(|mentions| mentions.visit_stmt(statement));
                match (statement, stand_in) {
                    (Stmt::Local(Local { pat, .. }), stand_in) => {
                        self.shadow(pat);
                        stand_in.map_or_else(|| statement.to_token_stream(), |error| quote!(let #pat = #error;))
                    }
                    (_, Some(_)) => TokenStream::new(),
                    (Stmt::Expr(expr, None), None) => quote!(#expr;),
                    (_, None) => statement.to_token_stream(),
                }
            }
        };
        self.graph.steps.push(Step::Rust(tokens));
    }

    fn name_streams(&mut self, local: &Local, streams: &Expr) -> TokenStream {
        let Local { attrs, let_token, pat, .. } = local;
        let untyped = if let Pat::Type(typed) = pat { &*typed.pat } else { pat };
        let (parts, want) = match untyped {
            Pat::Tuple(tuple) => (tuple.elems.iter().collect(), Want::Exactly(tuple.elems.len())),
            Pat::Wild(_) => (Vec::new(), Want::Any),
            only => (vec![only], Want::Exactly(1)),
        };
        let Value { handles, wires, .. } = match parts.iter().find(|p| !matches!(p, Pat::Ident(_) | Pat::Wild(_))) {
            None => self.finished(streams, want),
            Some(other) => {
                let help = "write `let name = ..` or `let (first, second) = ..`, with `_` for a stream to discard";
                Value::new(self.problems.report(other.span(), "streams can only be bound to names", help), Vec::new())
            }
        };
        self.refuse_cfg(local);
        self.shadow(pat);
        for (part, wire) in parts.into_iter().zip(wires) {
            for name in bound_names(part).iter() {
                self.bind(name, wire);
            }
        }
        quote!(#(#attrs)* #let_token #pat = #handles;)
    }

    /// The stages of a statement are taken out of it, and would stay whatever its `#[cfg]` said.
    pub fn refuse_cfg(&mut self, code: &impl ToTokens) {
        let leading = |input: ParseStream| Ok((input.call(Attribute::parse_outer)?, input.parse::<TokenStream>()?));
        let (attributes, _) = leading.parse2(code.to_token_stream()).unwrap_or_default();
        if let Some(condition) = attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            let help = "choose among stages with `if cfg!(..) { .. }`";
            self.problems.report(condition.span(), "`#[cfg]` cannot remove a stage", help);
        }
    }

    /// Whether `expr` is built from streams in a way that the compiler follows.
    pub fn is_stream(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Path(path) => path.path.get_ident().is_some_and(|name| self.visible().any(|b| b.name == *name)),
            Expr::Call(call) => methods::is_source(call),
            Expr::MethodCall(call) => self.is_stream(&call.receiver),
            Expr::Field(field) => self.is_stream(&field.base),
            Expr::Paren(inner) => self.is_stream(&inner.expr),
            Expr::Group(inner) => self.is_stream(&inner.expr),
            Expr::Tuple(tuple) => tuple.elems.iter().any(|element| self.is_stream(element)),
            Expr::If(_) | Expr::Block(_) => self.mentions(|mentions| mentions.visit_expr(expr)).first().is_some(),
            _ => false,
        }
    }

    pub fn mentions(&self, look: impl FnOnce(&mut Mentions)) -> Mentions {
        Mentions::find(self.visible().map(|binding| binding.name.clone()).collect(), look)
    }

    /// Reports a stream in code that the compiler does not follow: its stages would compile, and never be wired.
    pub fn refuse_streams(&mut self, look: impl FnOnce(&mut Mentions)) -> Option<TokenStream> {
        let mentions = self.mentions(look);
        let subject = mentions.names.first().map_or("a source".into(), |name| format!("the stream `{name}`"));
        let problem = format!("{subject} is used where `stream!` cannot follow it");
        let help = "streams work in `let`, in `if` and in chains of stages, but not in loops, `match`, closures or \
                    calls; to share stages, `.apply(..)` a fragment";
        Some(self.problems.report(mentions.first()?, problem, help))
    }

    /// Counts a use of the stream `name`, and gives a handle of it.
    pub fn read(&mut self, name: &Ident) -> Option<Value> {
        let binding = self.bindings.iter_mut().find(|binding| !binding.is_shadowed && binding.name == *name)?;
        binding.uses += 1;
        let (wire, fan_out) = (binding.wire, &mut self.graph.wires[binding.wire.0].fan_out);
        if binding.uses > 1 && fan_out.is_none() {
            *fan_out = Some(name.span());
            self.graph.steps.push(Step::FanOut { wire, stream: name.clone() });
        }
        let private = crate::names::private(name.span());
        Some(Value::new(quote_spanned!(name.span()=> #private::reuse(&#name)), vec![wire]))
    }

    pub fn new_wire(&mut self) -> Wire {
        self.graph.wires.push(WireInfo::default());
        Wire(self.graph.wires.len() - 1)
    }

    fn bind(&mut self, name: &Ident, wire: Wire) {
        self.bindings.push(Binding { name: name.clone(), wire, uses: 0, is_shadowed: false });
    }

    fn shadow(&mut self, pattern: &Pat) {
        let names = bound_names(pattern);
        for binding in &mut self.bindings {
            binding.is_shadowed |= names.contains(&binding.name);
        }
    }

    fn visible(&self) -> impl Iterator<Item = &Binding> {
        self.bindings.iter().filter(|binding| !binding.is_shadowed)
    }
}
