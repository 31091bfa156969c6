//! Tokens to statements. Half-typed input still gives statements, so that an editor can complete inside them.

use crate::check::Problems;
use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Pat, ReturnType, Stmt, Token, Type};

/// Stands for a missing method name after a dot.
pub const MISSING_NAME: &str = "__missing";
/// Wraps arguments that syn rejects while the statement around them is parsed.
const UNPARSED: &str = "__unparsed";

pub struct Program {
    /// A fragment has one, and a job has none.
    pub signature: Option<Signature>,
    pub body: Vec<Stmt>,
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
        Ok((signature, body)) => Program { signature, body: statements(without_braces(body), problems) },
        Err(error) => {
            problems.add(error);
            Program { signature: None, body: Vec::new() }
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

fn statements(body: TokenStream, problems: &mut Problems) -> Vec<Stmt> {
    if let Ok(statements) = Block::parse_within.parse2(body.clone()) {
        return statements;
    }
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
    statements.iter_mut().for_each(|statement| Unwrap.visit_stmt_mut(statement));
    statements
}

/// Takes tokens through the next `;`, or up to a `let` that begins the next statement.
fn take_statement(input: ParseStream) -> syn::Result<Vec<TokenTree>> {
    let mut tokens = vec![input.parse::<TokenTree>()?];
    while let Some(last) = tokens.last().filter(|last| !input.is_empty() && !is_punct(last, ';')) {
        if input.peek(Token![let]) && !matches!(last.to_string().as_str(), "if" | "while" | "&") {
            break;
        }
        tokens.push(input.parse()?);
    }
    Ok(tokens)
}

fn repair(tokens: Vec<TokenTree>, is_last: bool, problems: &mut Problems) -> Vec<Stmt> {
    let end = tokens.last().map_or_else(Span::call_site, TokenTree::span);
    let lacks_semicolon = !is_last && !tokens.last().is_some_and(|last| is_punct(last, ';'));
    let mut repaired = shield(tokens.iter().cloned().collect());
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

/// Hides broken argument lists from syn, and completes a dot that no name follows. rustc still sees and reports them.
fn shield(tokens: TokenStream) -> TokenStream {
    let mut shielded = Vec::<TokenTree>::new();
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let follows_name = matches!(shielded.last(), Some(TokenTree::Ident(name)) if name != "let");
        let follows_dot = shielded.last().is_some_and(|last| is_punct(last, '.'));
        let dangles = is_punct(&token, '.') && !follows_dot && tokens.peek().is_none_or(|next| is_punct(next, ';'));
        let span = token.span();
        shielded.push(match token {
            TokenTree::Group(group) => shield_group(group, follows_name).into(),
            other => other,
        });
        shielded.extend(dangles.then(|| Ident::new(MISSING_NAME, span).into()));
    }
    shielded.into_iter().collect()
}

fn shield_group(group: Group, follows_name: bool) -> Group {
    let inside = group.stream();
    let is_broken_list = || Punctuated::<Expr, Token![,]>::parse_terminated.parse2(group.stream()).is_err();
    let inside = match group.delimiter() {
        Delimiter::Brace => shield(inside),
        Delimiter::Parenthesis if follows_name && is_broken_list() => {
            let wrapper = Ident::new(UNPARSED, group.span());
            quote!(#wrapper!(#inside))
        }
        _ => return group,
    };
    let mut shielded = Group::new(group.delimiter(), inside);
    shielded.set_span(group.span());
    shielded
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
        let (statements, is_clean) = parse("{ let a = source(x); a.map(|e| e.).sink(s); a.sink(t); }");
        assert_eq!(statements, ["leta=source(x);", "a.map(|e|e.).sink(s);", "a.sink(t);"]);
        assert!(is_clean, "rustc reports the closure");
    }

    #[test]
    fn a_dangling_dot_gets_a_name_also_inside_a_branch() {
        assert_eq!(parse("a.map(f).; if c { a. }").0, ["a.map(f).__missing;", "ifc{a.__missing}"]);
    }

    #[test]
    fn a_missing_semicolon_is_reported_and_supplied() {
        assert_eq!(parse("a.fil let b = a;"), (vec!["a.fil;".into(), "letb=a;".into()], false));
    }
}
