//! Statements to a graph: nodes joined by wires, and the steps that declare them in source order.

mod branches;
mod chains;
mod statements;

use crate::errors::Problems;
use crate::parse::Program;
use proc_macro2::{Ident, Span, TokenStream};
use statements::Scope;

/// An output of a node or an input of the graph, as an index into [`Graph::wires`]. It has any number of readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wire(pub usize);

#[derive(Default)]
pub struct WireInfo {
    /// Where it first gets a second reader.
    pub fan_out: Option<Span>,
    pub is_cut: bool,
}

/// A job, a fragment or one arm of an `if`.
#[derive(Default)]
pub struct Graph {
    pub inputs: Vec<(Ident, Wire)>,
    pub steps: Vec<Step>,
    /// Each after the nodes that feed it.
    pub nodes: Vec<Node>,
    pub wires: Vec<WireInfo>,
    pub outputs: Vec<Wire>,
    /// An expression for the handles of the outputs.
    pub result: TokenStream,
}

pub enum Step {
    /// A statement to emit as it is.
    Rust(TokenStream),
    /// Declares the node with this index.
    Declare(usize),
    /// Calls `uid` or `name` on a node.
    Name { node: usize, call: TokenStream },
    /// Proves that the records of a named stream can be cloned.
    FanOut { wire: Wire, stream: Ident },
}

pub struct Node {
    pub kind: NodeKind,
    pub span: Span,
    pub inputs: Vec<Wire>,
    pub outputs: Vec<Wire>,
}

pub enum NodeKind {
    /// `call` gives the node and its handles, and `code` is its fingerprint.
    Stage {
        call: TokenStream,
        code: String,
    },
    Fragment {
        call: TokenStream,
        code: String,
    },
    /// An `if` with two arms, or a block with one and no condition.
    Branch {
        condition: Option<TokenStream>,
        arms: Vec<Graph>,
    },
}

/// What the checks need to know about all graphs of a program.
#[derive(Default)]
pub struct Facts {
    pub unused: Vec<Ident>,
    pub uids: Vec<Uid>,
    pub first_source: Option<Span>,
    pub has_sink: bool,
    /// A statement is unfinished in a way that rustc reports.
    pub is_half_typed: bool,
    branches: usize,
}

/// A uid given as a literal.
pub struct Uid {
    pub text: String,
    pub span: Span,
    arms: Vec<Arm>,
}

#[derive(Clone, Copy)]
struct Arm {
    branch: usize,
    index: usize,
}

impl Uid {
    /// Whether some run has both stages: not if they are in different arms of one `if`.
    pub fn can_run_with(&self, other: &Uid) -> bool {
        !self.arms.iter().zip(&other.arms).any(|(a, b)| a.branch == b.branch && a.index != b.index)
    }
}

/// How many streams the place of an expression takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    Exactly(usize),
    /// As many as the expression gives.
    Any,
}

pub fn build(program: &Program, problems: &mut Problems) -> (Graph, Facts) {
    let mut facts = Facts::default();
    let (inputs, want) = match &program.signature {
        None => (Vec::new(), Want::Exactly(0)),
        Some(signature) => (
            signature.inputs.iter().map(|(name, _)| name.clone()).collect(),
            signature.outputs.as_ref().map_or(Want::Any, |outputs| Want::Exactly(outputs.len())),
        ),
    };
    let (graph, unused) = Scope::new(&inputs, Vec::new(), &mut facts, problems).body(&program.body, want);
    facts.unused.extend(unused);
    (graph, facts)
}
