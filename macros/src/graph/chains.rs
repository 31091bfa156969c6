//! Follows an expression that is made of streams, and adds a node for each of its stages.

use super::statements::Scope;
use super::{Node, NodeKind, Step, Uid, Want, Wire};
use crate::lower::{advice, arguments, calls, key};
use crate::methods::{self, Arguments, Kind, Method, Unfinished};
use crate::names::{local, private};
use crate::{fingerprint, parse};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Expr, ExprCall, ExprField, ExprMethodCall, Lit, Member};

/// What an expression gives.
#[derive(Default)]
pub(super) struct Value {
    /// The expression with its stages taken out: handles, and any views and builders on them.
    pub handles: TokenStream,
    pub wires: Vec<Wire>,
    /// The node that `uid` and `name` would apply to.
    node: Option<usize>,
    /// The fingerprint of the views and builders.
    code: String,
    builder: Option<(Span, &'static Unfinished)>,
    extra_outputs: usize,
    /// It holds a mistake that has been reported, so nothing more is said about it.
    is_poisoned: bool,
}

impl Value {
    pub fn new(handles: TokenStream, wires: Vec<Wire>) -> Value {
        Value { handles, wires, ..Value::default() }
    }
}

impl Scope<'_> {
    /// The streams of a whole expression, as many as are wanted.
    pub(super) fn finished(&mut self, expr: &Expr, want: Want) -> Value {
        self.refuse_cfg(expr);
        let value = self.follow(expr, want);
        let value = self.without_builder(value);
        self.counted(value, expr, want)
    }

    fn follow(&mut self, expr: &Expr, want: Want) -> Value {
        let value = match expr {
            Expr::Paren(inner) => Some(self.follow(&inner.expr, want)),
            Expr::Group(inner) => Some(self.follow(&inner.expr, want)),
            _ if !self.is_stream(expr) => None,
            Expr::Path(path) => path.path.get_ident().and_then(|name| self.read(name)),
            Expr::Call(call) => Some(self.source(call)),
            Expr::MethodCall(call) => Some(self.method(call, want)),
            Expr::Field(field) => Some(self.field(field, want)),
            Expr::Tuple(tuple) => {
                let mut all = Value::default();
                let parts = Vec::from_iter(tuple.elems.iter().map(|part| self.further_input(part, &mut all)));
                Some(Value { handles: quote_spanned!(tuple.span()=> (#(#parts),*)), ..all })
            }
            Expr::If(branch) => Some(self.conditional(expr, branch, want)),
            Expr::Block(block) => Some(self.branch(expr, block.span(), None, &[&block.block.stmts], want)),
            _ => None,
        };
        value.unwrap_or_else(|| {
            let stand_in = self.refuse_streams(|mentions| mentions.visit_expr(expr)).unwrap_or_else(|| {
                let help = "name a stream of this `stream!`, or start one with `source(..)`";
                self.problems.report(expr.span(), "expected a stream", help)
            });
            self.poisoned(quote!(()), stand_in, Want::Exactly(1))
        })
    }

    fn source(&mut self, call: &ExprCall) -> Value {
        let span = call.func.span();
        self.facts.first_source.get_or_insert(span);
        let arguments =
            Vec::from_iter(call.args.iter().map(|argument| self.plain_argument(argument).into_token_stream()));
        let declared = calls::function(&call.func, &arguments, span);
        let code = format!("source{}", fingerprint::of(Self::list(call.args.iter())));
        self.declare(NodeKind::Stage { call: declared, code }, span, Vec::new(), methods::source_outputs(call))
    }

    /// A field of a stream is a method call that is still being typed. Editors complete it in a statement of its own,
    /// which is the same up to the dot whatever follows.
    fn field(&mut self, field: &ExprField, want: Want) -> Value {
        let ExprField { base, dot_token, member, .. } = field;
        let base = self.follow(base, Want::Any).handles;
        let typed = local("typed", self.graph.steps.len(), Span::call_site());
        let stand_in = match member {
            Member::Named(name) if name != parse::MISSING_NAME => {
                self.facts.is_half_typed = true;
                self.graph.steps.push(Step::Rust(quote!(let #typed = #base #dot_token #member;)));
                typed.into_token_stream()
            }
            Member::Named(_) => {
                // Every type has this method, so rustc adds no error of its own.
                let any_call = quote!(let #typed = #base #dot_token type_id(); use ::core::any::Any as _;);
                self.graph.steps.push(Step::Rust(any_call));
                self.problems.report(dot_token.span, "expected a stage", "write one, as in `.map(..)`")
            }
            Member::Unnamed(index) => {
                let help = "bind them with `let (first, second) = ..`, with `_` for one to discard";
                let stand_in =
                    self.problems.report(index.span, "the outputs of a stage cannot be picked by number", help);
                return self.poisoned(base, stand_in, want);
            }
        };
        self.poisoned(quote!(()), stand_in, want)
    }

    fn method(&mut self, call: &ExprMethodCall, want: Want) -> Value {
        let method = methods::find(&call.method).unwrap_or(methods::UNKNOWN);
        if method.kind == Kind::Naming {
            return self.naming(call, want);
        }
        let span = call.method.span();
        let mut value = self.receiver(call, method);
        let hint = local("hint", 0, span);
        let (arguments, code, uses_hint) = self.arguments(call, method, &hint, &mut value);
        let (name, is_plain) = (&call.method, value.builder.is_none() && value.extra_outputs == 0);
        let receiver = if is_plain && methods::needs_key(name) {
            calls::guarded(value.handles, "keyed", span)
        } else {
            value.handles
        };
        let handles = calls::method(&receiver, call, &arguments, uses_hint.then_some(&hint));
        let handles = advice::with_fallback(handles, name, arguments.len(), value.builder.is_some());
        let code = format!("{}.{name}{code}", value.code);
        value = Value { handles, code, node: None, ..value };

        match method.kind {
            Kind::View | Kind::Naming => value,
            Kind::Builder(unfinished) => Value { builder: Some((span, unfinished)), ..value },
            Kind::Setting { adds_output } => {
                Value { extra_outputs: value.extra_outputs.max(usize::from(adds_output)), ..value }
            }
            Kind::Stage { outputs, .. } => {
                let wanted = if let Want::Exactly(count) = want { count } else { 1 };
                let outputs = outputs.map_or(wanted, |count| count + value.extra_outputs);
                self.facts.has_sink |= outputs == 0;
                let Value { handles: call, code, wires, is_poisoned, .. } = value;
                let kind = match method.arguments {
                    Arguments::Fragment => NodeKind::Fragment { call, code },
                    Arguments::Loop { .. } => NodeKind::Stage { call: calls::unnested(&call, span), code },
                    _ => NodeKind::Stage { call, code },
                };
                Value { is_poisoned, ..self.declare(kind, span, wires, outputs) }
            }
        }
    }

    fn receiver(&mut self, call: &ExprMethodCall, method: Method) -> Value {
        if method.arguments == Arguments::Fragment && matches!(*call.receiver, Expr::Tuple(_)) {
            let Value { handles, wires, code, .. } = self.finished(&call.receiver, Want::Any);
            let (span, private) = (call.receiver.span(), private(call.receiver.span()));
            return Value { code, ..Value::new(quote_spanned!(span=> #private::Several(#handles)), wires) };
        }
        let mut value = self.follow(&call.receiver, Want::Exactly(1));
        if matches!(method.kind, Kind::Stage { finishes_builder: false, .. } | Kind::Builder(_)) {
            value = self.without_builder(value);
        }
        if value.builder.is_some() { value } else { self.counted(value, &call.receiver, Want::Exactly(1)) }
    }

    /// Gives the arguments as they are emitted, their fingerprint, and whether they use `hint`. The streams among them
    /// join `stage`.
    fn arguments(
        &mut self,
        call: &ExprMethodCall,
        method: Method,
        hint: &Ident,
        stage: &mut Value,
    ) -> (Vec<TokenStream>, String, bool) {
        let streams = match method.arguments {
            Arguments::Streams => call.args.len(),
            Arguments::Loop { others } => call.args.len().saturating_sub(others),
            Arguments::Stream => 1,
            Arguments::Unknown => usize::from(call.args.first().is_some_and(|first| self.is_stream(first))),
            _ => 0,
        };
        let mut emitted = Vec::from_iter(call.args.iter().take(streams).map(|side| self.further_input(side, stage)));
        let mut uses_hint = false;
        for argument in call.args.iter().skip(streams) {
            let mut argument = self.plain_argument(argument);
            uses_hint |= matches!(method.arguments, Arguments::OfRecords | Arguments::Loop { .. })
                && crate::lower::record_hints::add(&mut argument, hint);
            let is_key = method.arguments == Arguments::Key && !matches!(argument, Expr::Verbatim(_));
            emitted.push(if is_key { key::lending(&argument) } else { argument.into_token_stream() });
        }
        if matches!(method.arguments, Arguments::Streams | Arguments::Loop { .. }) {
            let span = call.method.span();
            let nested = |rest, side: &TokenStream| quote_spanned!(span=> (#side, #rest));
            // At the user's span, clippy takes a lone `()` for a needless one.
            let end = if streams == 0 { quote!(()) } else { quote_spanned!(span=> ()) };
            let list = emitted[..streams].iter().rfold(end, nested);
            emitted.splice(..streams, [list]);
        }
        (emitted, fingerprint::of(Self::list(call.args.iter().skip(streams))), uses_hint)
    }

    fn list<'e>(arguments: impl Iterator<Item = &'e Expr>) -> TokenStream {
        quote!((#(#arguments),*))
    }

    fn plain_argument(&mut self, argument: &Expr) -> Expr {
        match self.refuse_streams(|mentions| mentions.visit_expr(argument)) {
            Some(stand_in) => Expr::Verbatim(stand_in),
            None => arguments::with_move(argument),
        }
    }

    fn further_input(&mut self, stream: &Expr, stage: &mut Value) -> TokenStream {
        let side = self.finished(stream, Want::Exactly(1));
        stage.wires.extend(side.wires);
        stage.code = format!("{}[{}]", stage.code, side.code);
        stage.is_poisoned |= side.is_poisoned;
        side.handles
    }

    fn naming(&mut self, call: &ExprMethodCall, want: Want) -> Value {
        let value = self.follow(&call.receiver, want);
        let ExprMethodCall { method, args, .. } = call;
        let Some(node) = value.node else {
            if !value.is_poisoned {
                let help = "move it to directly after the stage, as in `.aggregate(..).uid(\"totals\")`";
                self.problems.report(method.span(), format!("`{method}` must follow a stage"), help);
            }
            return value;
        };
        if let (true, Some(Expr::Lit(literal))) = (method == "uid", args.first())
            && let Lit::Str(text) = &literal.lit
        {
            self.facts.uids.push(Uid { text: text.value(), span: text.span(), arms: self.arms.clone() });
        }
        // At the stage's own span, where rustc does not repeat an error in the node's type.
        let span = self.graph.nodes[node].span;
        let method = Ident::new(&method.to_string(), span);
        let tokens = quote_spanned!(span=> .#method(#args));
        self.graph.steps.push(Step::Name { node, call: tokens });
        value
    }

    pub(super) fn declare(&mut self, kind: NodeKind, span: Span, inputs: Vec<Wire>, outputs: usize) -> Value {
        let index = self.graph.nodes.len();
        let outputs = Vec::from_iter((0..outputs).map(|_| self.new_wire()));
        let handles = if outputs.is_empty() { quote!(()) } else { local("streams", index, span).into_token_stream() };
        self.graph.nodes.push(Node { kind, span, inputs, outputs: outputs.clone() });
        self.graph.steps.push(Step::Declare(index));
        Value { node: Some(index), ..Value::new(handles, outputs) }
    }

    fn without_builder(&mut self, value: Value) -> Value {
        let Some((span, unfinished)) = value.builder.filter(|_| !value.is_poisoned) else { return value };
        let help = format!("follow it directly with {}", unfinished.finishers);
        let stand_in = self.problems.report(span, unfinished.problem, help);
        self.poisoned(value.handles, stand_in, Want::Exactly(1))
    }

    fn counted(&mut self, value: Value, expr: &Expr, want: Want) -> Value {
        let (given, Want::Exactly(wanted)) = (value.wires.len(), want) else { return value };
        if given == wanted {
            return value;
        }
        if value.is_poisoned {
            return self.poisoned(quote!(()), value.handles, want);
        }
        let span = match (value.node, expr) {
            (Some(node), _) => self.graph.nodes[node].span,
            (None, Expr::MethodCall(call)) => call.method.span(),
            (None, other) => other.span(),
        };
        let (problem, help) = match (given, wanted) {
            (_, 0) => (
                "the records that come out of this are never consumed".into(),
                "end the stream with `.sink(..)`, or name it with `let`",
            ),
            (0, _) => (
                "the stream ends here, so nothing can follow or name it".into(),
                "to use records twice, name their stream with `let` before the sink",
            ),
            (1, _) => (format!("this gives one stream, not {wanted}"), "bind it with `let name = ..`"),
            _ => (
                format!("this gives {given} streams, not {wanted}"),
                "bind each, as in `let (first, second) = ..`, with `_` for one to discard",
            ),
        };
        let stand_in = self.problems.report(span, problem, help);
        self.poisoned(value.handles, stand_in, want)
    }

    /// Replaces `handles` with an expression that rustc refuses, and still lets it check them.
    pub(super) fn poisoned(&mut self, handles: TokenStream, stand_in: TokenStream, want: Want) -> Value {
        let count = if let Want::Exactly(count) = want { count } else { 1 };
        let wires = (0..count).map(|_| self.new_wire()).collect();
        Value { is_poisoned: true, ..Value::new(quote!(({ let _ = #handles; #stand_in })), wires) }
    }
}
