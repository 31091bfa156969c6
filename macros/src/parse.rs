//! Tokens to statements. Half-typed input still gives statements, so that an editor can complete inside them.
//!
//! rust-analyzer expands the input twice, as it is and with a name at the cursor, and completes only if both
//! expansions are the same up to there. So a dot with no name after it goes through every pass as if it had one.

use crate::errors::Problems;
use proc_macro2::{Delimiter, Group, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Pat, ReturnType, Stmt, Token, Type};

/// Stands for a missing name after a dot.
pub const MISSING_NAME: &str = "__missing";
/// Wraps arguments that syn rejects while the statement around them is parsed.
const UNPARSED: &str = "__unparsed";

pub struct Program {
    /// A fragment has one, and a job has none.
    pub signature: Option<Signature>,
    pub body: Vec<Stmt>,
    /// Whether syn took the body as it was written.
    pub is_whole: bool,
}

#[derive(Default)]
pub struct Signature {
    pub inputs: Vec<(Ident, Type)>,
    /// The types after `->`, one for each output.
    pub outputs: Option<Vec<Type>>,
}

pub fn program(input: TokenStream, problems: &mut Problems) -> Program {
    let parser = |input: ParseStream| {
        let is_fragment = input.peek(Token![|]) || input.peek(Token![move]);
        let signature = is_fragment.then(|| signature(input)).transpose()?;
        Ok((signature, input.parse::<TokenStream>()?))
    };
    match parser.parse2(input) {
        Ok((signature, body)) => {
            let body = without_braces(body);
            let whole = Block::parse_within.parse2(body.clone());
            Program { signature, is_whole: whole.is_ok(), body: whole.unwrap_or_else(|_| repaired(body, problems)) }
        }
        Err(error) => {
            problems.add(error);
            Program { signature: None, body: Vec::new(), is_whole: true }
        }
    }
}

fn signature(input: ParseStream) -> syn::Result<Signature> {
    input.parse::<Option<Token![move]>>()?;
    let opening = input.parse::<Token![|]>()?;
    let mut inputs = Vec::new();
    while !input.peek(Token![|]) {
        let name = input.parse::<Ident>()?;
        if input.parse::<Option<Token![:]>>()?.is_none() {
            let text = format!("this input of a fragment has no type\nhelp: write `{name}: Stream<YourRecord>`");
            return Err(syn::Error::new(name.span(), text));
        }
        inputs.push((name, input.parse()?));
        input.parse::<Option<Token![,]>>()?;
    }
    input.parse::<Token![|]>()?;
    if inputs.is_empty() {
        let text = "a fragment needs an input\nhelp: write `|records: Stream<YourRecord>|`, or `{ .. }` for a job";
        return Err(syn::Error::new(opening.span, text));
    }
    let outputs = match input.parse()? {
        ReturnType::Default => None,
        ReturnType::Type(_, output) => Some(match *output {
            Type::Tuple(tuple) => tuple.elems.into_iter().collect(),
            only => vec![only],
        }),
    };
    Ok(Signature { inputs, outputs })
}

fn without_braces(body: TokenStream) -> TokenStream {
    match &Vec::from_iter(body.clone())[..] {
        [TokenTree::Group(block)] | [TokenTree::Group(block), TokenTree::Punct(_)] => match block.delimiter() {
            Delimiter::Brace => block.stream(),
            Delimiter::None => without_braces(block.stream()),
            _ => body,
        },
        _ => body,
    }
}

fn repaired(body: TokenStream, problems: &mut Problems) -> Vec<Stmt> {
    let parser = |input: ParseStream| {
        let mut statements = Vec::new();
        while !input.is_empty() {
            let attempt = input.fork();
            if let Ok(statement) = attempt.parse() {
                input.advance_to(&attempt);
                statements.push(statement);
            } else {
                let tokens = take_statement(input)?;
                statements.extend(repair(tokens, input.is_empty(), problems));
            }
        }
        Ok(statements)
    };
    let mut statements = parser.parse2(body).unwrap_or_default();
    for statement in statements.iter_mut() {
        Unwrap.visit_stmt_mut(statement);
    }
    statements
}

/// Takes tokens through the next `;`, or up to a `let` or a name that begins the next statement.
fn take_statement(input: ParseStream) -> syn::Result<Vec<TokenTree>> {
    let mut tokens = vec![input.parse::<TokenTree>()?];
    while let Some(last) = tokens.last().filter(|last| !input.is_empty() && !is_punct(last, ';')) {
        if input.peek(Token![let]) && !matches!(last.to_string().as_str(), "if" | "while" | "&") {
            break;
        }
        if input.peek(syn::Ident) && matches!(&tokens[..], [.., dot, TokenTree::Ident(_)] if is_punct(dot, '.')) {
            break;
        }
        tokens.push(input.parse()?);
    }
    Ok(tokens)
}

fn repair(tokens: Vec<TokenTree>, is_last: bool, problems: &mut Problems) -> Vec<Stmt> {
    let end = tokens.last().map_or_else(Span::call_site, TokenTree::span);
    let lacks_semicolon = !is_last && !tokens.last().is_some_and(|last| is_punct(last, ';'));
    let mut repaired = shield(with_missing_names(tokens.iter().cloned().collect()));
    if lacks_semicolon {
        repaired.extend(quote!(;));
    }
    match Block::parse_within.parse2(repaired) {
        Ok(statements) => {
            if lacks_semicolon {
                problems.add(syn::Error::new(end, "expected `;` after this"));
            }
            statements
        }
        Err(error) => {
            // The names of a broken `let` stay defined, so that their uses add no errors.
            let stand_in = problems.add(error);
            let pattern = |input: ParseStream| {
                input.parse::<Token![let]>()?;
                let pattern = Pat::parse_single(input)?;
                input.parse::<TokenStream>().map(|_| pattern)
            };
            let pattern = pattern.parse2(tokens.into_iter().collect());
            pattern.and_then(|pattern| syn::parse2(quote!(let #pattern = #stand_in;))).into_iter().collect()
        }
    }
}

/// Completes each dot that no name follows.
fn with_missing_names(tokens: TokenStream) -> TokenStream {
    let (mut completed, mut is_in_range) = (TokenStream::new(), false);
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let (span, next) = (token.span(), tokens.peek());
        let is_dot = is_punct(&token, '.');
        let is_joint = matches!(&token, TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint);
        let starts_range = is_dot && is_joint && next.is_some_and(|next| is_punct(next, '.'));
        let dangles = is_dot && !is_in_range && !starts_range && matches!(next, None | Some(TokenTree::Punct(_)));
        is_in_range = starts_range;
        completed.extend([map_group(token, with_missing_names)]);
        completed.extend(dangles.then(|| TokenTree::from(Ident::new(MISSING_NAME, span))));
    }
    completed
}

/// Takes those names out of the expansion, so that rustc reports what the user wrote.
pub fn without_missing_names(tokens: TokenStream) -> TokenStream {
    let is_real = |token: &TokenTree| !matches!(token, TokenTree::Ident(name) if name == MISSING_NAME);
    tokens.into_iter().filter(is_real).map(|token| map_group(token, without_missing_names)).collect()
}

fn map_group(token: TokenTree, change: impl FnOnce(TokenStream) -> TokenStream) -> TokenTree {
    let TokenTree::Group(group) = token else { return token };
    let mut changed = Group::new(group.delimiter(), change(group.stream()));
    changed.set_span(group.span());
    changed.into()
}

/// Hides broken argument lists from syn. rustc still sees and reports them.
fn shield(tokens: TokenStream) -> TokenStream {
    let mut shielded = Vec::<TokenTree>::new();
    for token in tokens {
        let follows_name = matches!(shielded.last(), Some(TokenTree::Ident(name)) if name != "let");
        let is_broken_list =
            |list: &Group| Punctuated::<Expr, Token![,]>::parse_terminated.parse2(list.stream()).is_err();
        shielded.push(match &token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => map_group(token, shield),
            TokenTree::Group(group)
                if group.delimiter() == Delimiter::Parenthesis && follows_name && is_broken_list(group) =>
            {
                let wrapper = Ident::new(UNPARSED, group.span());
                map_group(token, |inside| quote!(#wrapper!(#inside)))
            }
            _ => token,
        });
    }
    shielded.into_iter().collect()
}

struct Unwrap;

impl VisitMut for Unwrap {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Macro(call) if call.mac.path.is_ident(UNPARSED) => {
                *expr = Expr::Verbatim(call.mac.tokens.to_token_stream());
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

fn is_punct(token: &TokenTree, symbol: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> (Vec<String>, bool) {
        let mut problems = Problems::default();
        let program = program(text.parse().unwrap(), &mut problems);
        let text = |statement: &Stmt| statement.to_token_stream().to_string().replace(' ', "");
        (program.body.iter().map(text).collect(), problems.is_empty())
    }

    #[test]
    fn a_half_typed_closure_keeps_its_tokens_and_the_statements_around_it() {
        let (statements, is_clean) = parse("{ let a = source(x); a.map(|e| e +).sink(s); a.sink(t); }");
        assert_eq!(statements, ["leta=source(x);", "a.map(|e|e+).sink(s);", "a.sink(t);"]);
        assert!(is_clean, "rustc reports the closure");
    }

    #[test]
    fn a_dangling_dot_gets_a_name_also_inside_a_branch() {
        assert_eq!(parse("a.map(f).; if c { a. }").0, ["a.map(f).__missing;", "ifc{a.__missing}"]);
    }

    #[test]
    fn a_dot_dangles_in_a_closure_and_within_a_chain_but_not_in_a_range() {
        assert_eq!(
            parse("a.map(|e| (e., 0.., ..=1)). .sink(s);").0,
            ["a.map(|e|(e.__missing,0..,..=1)).__missing.sink(s);"]
        );
    }

    #[test]
    fn a_missing_semicolon_is_reported_and_supplied() {
        assert_eq!(parse("a.fil let b = a;"), (vec!["a.fil;".into(), "letb=a;".into()], false));
        assert_eq!(parse("a.fil a.sink(s);"), (vec!["a.fil;".into(), "a.sink(s);".into()], false));
    }
}
