//! The `stream!` compiler of millstream. Jobs use it through the `millstream` crate.
//!
//! The passes decide only what the syntax shows: which stage feeds which. Types are left to rustc, which sees each
//! stage as a method call made of the user's own tokens.

mod advice;
mod arguments;
mod calls;
mod check;
mod emit;
mod fingerprint;
mod graph;
mod key;
mod mentions;
mod methods;
mod parse;
mod plan;
mod record_hints;

use proc_macro2::TokenStream;

/// Compiles a pipeline: `stream!({ .. })` is a job, and `stream!(|input: Stream<T>| ..)` is a fragment.
///
/// The body is Rust. A stream starts at `source(..)`, passes through stages such as `.map(..)`, may be named with
/// `let` and used several times, and ends in `.sink(..)`. An `if` picks among stages when the job is built.
#[proc_macro]
pub fn stream(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    compile(input.into()).into()
}

fn compile(input: TokenStream) -> TokenStream {
    let mut problems = check::Problems::default();
    let program = parse::program(input, &mut problems);
    let (mut graph, facts) = graph::build(&program, &mut problems);
    check::check(&program, &graph, &facts, &mut problems);
    plan::place_cuts(&mut graph, program.signature.is_some());
    let expansion = emit::program(&program, &graph, &problems);
    if program.is_whole { expansion } else { parse::without_missing_names(expansion) }
}
