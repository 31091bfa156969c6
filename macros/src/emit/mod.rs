//! The graph to Rust: the declarations in source order, and then a value that holds their nodes.

mod assembly;
mod fragment;

use crate::errors::Problems;
use crate::graph::{Graph, Node, NodeKind, Step};
use crate::names::{local, private};
use crate::parse::Program;
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

pub fn program(program: &Program, graph: &Graph, problems: &Problems) -> TokenStream {
    let (declarations, assembled) = (declarations(graph, program.signature.is_some()), assembly::value(graph));
    let value = match &program.signature {
        None => {
            let result = &graph.result;
            let job = if problems.is_empty() { quote!(::millstream::Job::new(#assembled)) } else { quote!(#problems) };
            quote!({ #declarations let _ = #result; #job })
        }
        Some(signature) => fragment::define(signature, graph, &declarations, &assembled, problems),
    };
    let result =
        if problems.is_empty() || program.signature.is_none() { quote!(__millstream_value) } else { quote!(#problems) };
    // Generated tokens have the user's spans, so lints take them for the user's.
    quote!({
        #[allow(unused_braces, unused_parens, clippy::let_unit_value)]
        let __millstream_value = #value;
        #result
    })
}

fn declarations(graph: &Graph, in_fragment: bool) -> TokenStream {
    let inputs = graph.inputs.iter().map(|(name, wire)| {
        let (private, input) = (private(name.span()), local("input", wire.0, name.span()));
        quote_spanned!(name.span()=> let #input = #private::record_type(&#name);)
    });
    let steps = graph.steps.iter().map(|step| match step {
        Step::Rust(statement) => statement.clone(),
        Step::Declare(index) => declare(*index, &graph.nodes[*index], in_fragment),
        Step::Name { node, call } => {
            let node = local("node", *node, graph.nodes[*node].span);
            quote_spanned!(node.span()=> let #node = #node #call;)
        }
        Step::FanOut { wire, stream } => {
            let (private, node) = (private(stream.span()), local("fan_out", wire.0, stream.span()));
            quote_spanned!(stream.span()=> let #node = #private::fan_out(&#stream);)
        }
    });
    inputs.chain(steps).collect()
}

fn declare(index: usize, node: &Node, in_fragment: bool) -> TokenStream {
    let (span, private) = (node.span, private(node.span));
    let (variable, streams) = (local("node", index, span), local("streams", index, span));
    let (call, code) = match &node.kind {
        NodeKind::Stage { call, code } | NodeKind::Fragment { call, code } => (call, code),
        NodeKind::Branch { condition, arms } => {
            let arms = branch(condition.as_ref(), arms, span, in_fragment);
            return quote!(let (#variable, #streams) = #arms; let #variable = #private::Node::group(#variable););
        }
    };
    let count = node.outputs.len();
    let settle = if in_fragment { quote!(settle_inside) } else { quote!(settle) };
    let settle = matches!(node.kind, NodeKind::Fragment { .. }).then(|| quote!(#private::needs(&#variable).#settle();));
    quote_spanned! {span=>
        let (#variable, #streams) = #call;
        #settle
        let #variable = #private::with_outputs::<#count, _, _>(#variable, &#streams, #code);
    }
}

fn branch(condition: Option<&TokenStream>, arms: &[Graph], span: Span, in_fragment: bool) -> TokenStream {
    let arm = |graph: &Graph, wrap: TokenStream| {
        let (declarations, assembled, result) =
            (declarations(graph, in_fragment), assembly::value(graph), &graph.result);
        quote!({ #declarations (#wrap(#assembled), #result) })
    };
    let private = private(span);
    match (condition, arms) {
        (Some(condition), [yes, no]) => {
            let (yes, no) = (arm(yes, quote!(#private::Branch::Then)), arm(no, quote!(#private::Branch::Else)));
            quote_spanned!(span=> if #condition #yes else #no)
        }
        _ => arms.iter().map(|only| arm(only, quote!(::core::convert::identity))).collect(),
    }
}
