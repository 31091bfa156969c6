//! The `stream!` compiler of millstream. Jobs use it through the `millstream` crate.
//!
//! The passes decide only what the syntax shows: which stage feeds which. Types are left to rustc, which sees each
//! stage as a method call made of the user's own tokens.
//!
//! 1. `parse` reads the body as Rust statements.
//! 2. `graph` finds the stages and the streams between them, and has `lower` write the declaration of each stage.
//! 3. `check` applies the rules that need the whole graph.
//! 4. `plan` decides where long chains are cut.
//! 5. `emit` writes the declarations in order, and the value that holds them.

mod check;
mod emit;
mod errors;
mod fingerprint;
mod graph;
mod lower;
mod mentions;
mod methods;
mod names;
mod parse;
mod plan;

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
    let mut problems = errors::Problems::default();
    let program = parse::program(input, &mut problems);
    let (mut graph, facts) = graph::build(&program, &mut problems);
    check::check(&program, &graph, &facts, &mut problems);
    plan::place_cuts(&mut graph, program.signature.is_some());
    let expansion = emit::program(&program, &graph, &problems);
    if program.is_whole { expansion } else { parse::without_missing_names(expansion) }
}
