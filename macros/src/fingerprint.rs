//! The text of a stage from which its uid is derived. Stored checkpoints depend on this recipe.
//!
//! It leaves out what rustfmt and the compiler's printer may change: whitespace, braces, and commas other than those
//! between arguments or elements.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub fn of(tokens: TokenStream) -> String {
    let mut text = String::new();
    write(tokens, false, &mut text);
    text
}

fn write(tokens: TokenStream, is_list: bool, text: &mut String) {
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis => ("(", ")"),
                    Delimiter::Bracket => ("[", "]"),
                    Delimiter::Brace | Delimiter::None => ("", ""),
                };
                text.push_str(open);
                write(group.stream(), !open.is_empty(), text);
                text.push_str(close);
            }
            TokenTree::Punct(comma) if comma.as_char() == ',' && (!is_list || tokens.peek().is_none()) => {}
            other => text.push_str(&other.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    fn of(text: &str) -> String {
        super::of(text.parse().unwrap())
    }

    #[test]
    fn formatting_does_not_change_it() {
        assert_eq!(of("fold(0, |sum, n| *sum += n)"), "fold(0,|sum,n|*sum+=n)");
        assert_eq!(of("fold(\n0,\n|sum, n| {\n *sum += n // total\n},\n)"), "fold(0,|sum,n|*sum+=n)");
    }

    #[test]
    fn arguments_and_the_spaces_in_strings_do() {
        assert_ne!(of("f(1, 23)"), of("f(12, 3)"));
        assert_ne!(of(r#"f("a b")"#), of(r#"f("ab")"#));
    }
}
