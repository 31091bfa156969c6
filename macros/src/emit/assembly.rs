//! The struct that holds a graph's nodes. It is generic over every record type and stage, and attaches the nodes from
//! the sinks back to the sources, so that each chain is one nested type.

use crate::graph::{Graph, Wire};
use crate::names::{local, private};
use crate::plan;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Index;

/// A field of the struct that is a node.
struct Member {
    variable: Ident,
    stage: Ident,
    inputs: TokenStream,
    outputs: TokenStream,
}

pub fn value(graph: &Graph) -> TokenStream {
    let private = private(Span::call_site());
    let members = members(graph);
    let records = Vec::from_iter((0..graph.wires.len()).map(|wire| record(Wire(wire))));
    let stages = Vec::from_iter(members.iter().map(|member| &member.stage));
    let bounds = members.iter().map(|Member { inputs, outputs, .. }| quote!(#private::Stage<#inputs, #outputs>));

    let node_type = |Member { stage, inputs, outputs, .. }: &Member| quote!(#private::Node<#inputs, #outputs, #stage>);
    let input_types = graph.inputs.iter().map(|(_, wire)| record(*wire));
    let types = members.iter().map(node_type).chain(input_types.map(|record| quote!(#private::RecordType<#record>)));
    let input_values = graph.inputs.iter().map(|(name, wire)| local("input", wire.0, name.span()).into_token_stream());
    let values = Vec::from_iter(members.iter().map(|member| withheld(&member.variable)).chain(input_values));
    let fields = Vec::from_iter((0..values.len()).map(|field| format_ident!("Field{field}")));

    let inputs = ports(graph.inputs.iter().map(|(_, wire)| *wire));
    let outputs = ports(graph.outputs.iter().copied());
    let described = (0..graph.nodes.len()).map(Index::from);
    let attach = attach(graph);
    quote!({
        #[derive(::core::clone::Clone)]
        struct Graph<#(#fields),*>(#(#fields),*);

        #[allow(unused_variables)]
        impl<#(#records: 'static,)* #(#stages: #bounds),*> #private::Stage<#inputs, #outputs> for Graph<#(#types),*> {
            const LOOP_DEPTH: usize = #private::deepest(&[#(#stages::LOOP_DEPTH),*]);

            fn describe(&self, __planner: &mut #private::Planner) {
                #(#private::Stage::describe(&self.#described, __planner);)*
            }

            fn attach<Next: #private::Chains<#outputs>>(
                &self,
                __next: Next,
                __assembly: &mut #private::Assembly,
            ) -> impl #private::Chains<#inputs> + use<#(#records,)* #(#stages,)* Next> {
                #attach
            }
        }

        Graph(#(#values),*)
    })
}

fn withheld(node: &Ident) -> TokenStream {
    let private = private(node.span());
    quote_spanned!(node.span()=> #private::if_all_is_well(#node, 0))
}

/// The nodes, and after them a fan-out for each wire that has several readers.
fn members(graph: &Graph) -> Vec<Member> {
    let nodes = graph.nodes.iter().enumerate().map(|(index, node)| Member {
        variable: local("node", index, node.span),
        stage: format_ident!("Stage{index}"),
        inputs: ports(node.inputs.iter().copied()),
        outputs: ports(node.outputs.iter().copied()),
    });
    let fan_outs = fan_outs(graph).map(|(wire, span)| Member {
        variable: local("fan_out", wire.0, span),
        stage: format_ident!("FanOut{}", wire.0),
        inputs: ports([wire].into_iter()),
        outputs: ports([wire, wire].into_iter()),
    });
    nodes.chain(fan_outs).collect()
}

fn fan_outs(graph: &Graph) -> impl Iterator<Item = (Wire, Span)> {
    graph.wires.iter().enumerate().filter_map(|(wire, info)| Some((Wire(wire), info.fan_out?)))
}

/// The body of `attach`, while it is written.
struct Attaching<'a> {
    graph: &'a Graph,
    code: TokenStream,
    /// For each wire, how many readers its variable holds the chains of.
    readers: Vec<usize>,
}

fn attach(graph: &Graph) -> TokenStream {
    let private = private(Span::call_site());
    let mut body = Attaching { graph, code: quote!(let __chains = __next;), readers: vec![0; graph.wires.len()] };
    body.hand_out(&graph.outputs);
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        let (field, next) = (Index::from(index), body.chains_of(node.outputs.iter().copied()));
        body.code.extend(quote!(let __chains = #private::Stage::attach(&self.#field, #next, __assembly);));
        body.hand_out(&node.inputs);
    }
    let (inputs, code) = (body.chains_of(graph.inputs.iter().map(|(_, wire)| *wire)), body.code);
    quote!(#code #inputs)
}

impl Attaching<'_> {
    /// Makes each of `__chains` a reader of its wire.
    fn hand_out(&mut self, wires: &[Wire]) {
        let private = private(Span::call_site());
        for (position, &wire) in wires.iter().enumerate() {
            let (chain, rest) = (chain(wire), ports(wires[position..].iter().copied()));
            self.code.extend(quote!(let (__reader, __chains) = #private::Chains::<#rest>::split(__chains);));
            let fan_out = fan_outs(self.graph).position(|(other, _)| other == wire);
            self.code.extend(match fan_out.filter(|_| self.readers[wire.0] > 0) {
                None => quote!(let #chain = __reader;),
                Some(fan_out) => {
                    let field = Index::from(self.graph.nodes.len() + fan_out);
                    let others = cut_if(plan::cuts_fan_out(self.readers[wire.0]), wire);
                    quote!(let #chain = #private::tee(&self.#field, __reader, #others, __assembly);)
                }
            });
            self.readers[wire.0] += 1;
        }
    }

    fn chains_of(&self, wires: impl DoubleEndedIterator<Item = Wire>) -> TokenStream {
        let private = private(Span::call_site());
        wires.rfold(quote!(#private::Void), |rest, wire| {
            let is_read = self.readers[wire.0] > 0;
            let chain = if is_read { cut_if(self.graph.wires[wire.0].is_cut, wire) } else { quote!(#private::Void) };
            quote!(#private::Both(#chain, #rest))
        })
    }
}

fn cut_if(is_cut: bool, wire: Wire) -> TokenStream {
    let (private, record, chain) = (private(Span::call_site()), record(wire), chain(wire));
    if is_cut { quote!(#private::cut::<#record>(#chain)) } else { quote!(#chain) }
}

fn ports(wires: impl DoubleEndedIterator<Item = Wire>) -> TokenStream {
    let private = private(Span::call_site());
    wires.map(record).rfold(quote!(()), |rest, record| quote!(#private::Port<#record, #rest>))
}

fn record(wire: Wire) -> Ident {
    format_ident!("Record{}", wire.0)
}

fn chain(wire: Wire) -> Ident {
    format_ident!("__chain{}", wire.0)
}
