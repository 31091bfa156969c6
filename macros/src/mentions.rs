//! Finds the streams in a piece of Rust, minding names that shadow them.

use crate::methods;
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Pat};

/// The streams that some code uses or starts.
#[derive(Default)]
pub struct Mentions {
    visible: Vec<Ident>,
    /// The first use of each named stream.
    pub names: Vec<Ident>,
    /// The first `source(..)`.
    pub source: Option<Span>,
}

impl Mentions {
    pub fn find(streams: Vec<Ident>, look: impl FnOnce(&mut Mentions)) -> Mentions {
        let mut mentions = Mentions { visible: streams, ..Mentions::default() };
        look(&mut mentions);
        mentions
    }

    pub fn first(&self) -> Option<Span> {
        self.names.first().map(Ident::span).or(self.source)
    }

    fn note(&mut self, name: &Ident) {
        if self.visible.contains(name) && !self.names.contains(name) {
            self.names.push(name.clone());
        }
    }

    fn scoped(&mut self, look: impl FnOnce(&mut Mentions)) {
        let outside = self.visible.clone();
        look(self);
        self.visible = outside;
    }

    /// The tokens of a macro call have no known syntax, so only a name followed by a stream's method counts.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        for (index, token) in tokens.iter().enumerate() {
            match (token, &tokens[index + 1..]) {
                (TokenTree::Group(group), _) => self.scan(group.stream()),
                (
                    TokenTree::Ident(name),
                    [TokenTree::Punct(dot), TokenTree::Ident(method), TokenTree::Group(_), ..],
                ) if dot.as_char() == '.' && methods::find(method).is_some() => {
                    self.note(name);
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Mentions {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Path(path) => path.path.get_ident().into_iter().for_each(|name| self.note(name)),
            Expr::Call(call) if methods::is_source(call) => {
                self.source.get_or_insert(call.func.span());
                for argument in &call.args {
                    self.visit_expr(argument);
                }
            }
            Expr::Closure(_) | Expr::While(_) => self.scoped(|this| visit::visit_expr(this, expr)),
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.visit_expr(&branch.cond);
                    this.visit_block(&branch.then_branch);
                });
                if let Some((_, otherwise)) = &branch.else_branch {
                    self.visit_expr(otherwise);
                }
            }
            Expr::Let(test) => {
                self.visit_expr(&test.expr);
                self.visit_pat(&test.pat);
            }
            Expr::ForLoop(each) => self.scoped(|this| {
                this.visit_expr(&each.expr);
                this.visit_pat(&each.pat);
                this.visit_block(&each.body);
            }),
            _ => visit::visit_expr(self, expr),
        }
    }

    fn visit_block(&mut self, block: &syn::Block) {
        self.scoped(|this| visit::visit_block(this, block));
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.scoped(|this| visit::visit_arm(this, arm));
    }

    fn visit_local(&mut self, local: &syn::Local) {
        if let Some(init) = &local.init {
            self.visit_local_init(init);
        }
        self.visit_pat(&local.pat);
    }

    fn visit_pat(&mut self, pattern: &Pat) {
        let bound = bound_names(pattern);
        self.visible.retain(|name| !bound.contains(name));
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if call.path.segments.last().is_none_or(|last| last.ident != "stream") {
            self.scan(call.tokens.clone());
        }
    }

    fn visit_item(&mut self, _: &syn::Item) {}
}

/// The variables that a pattern introduces.
pub fn bound_names(pattern: &Pat) -> Vec<Ident> {
    struct Names(Vec<Ident>);

    impl Visit<'_> for Names {
        fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
            self.0.push(binding.ident.clone());
            visit::visit_pat_ident(self, binding);
        }
    }

    let mut names = Names(Vec::new());
    names.visit_pat(pattern);
    names.0
}
