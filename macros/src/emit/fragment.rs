//! A fragment: a closure that declares the stages each time it is applied.

use crate::errors::Problems;
use crate::graph::Graph;
use crate::names::{local, private};
use crate::parse::Signature;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

pub fn define(
    signature: &Signature,
    graph: &Graph,
    declarations: &TokenStream,
    assembled: &TokenStream,
    problems: &Problems,
) -> TokenStream {
    let inputs = shape(signature.inputs.iter().map(|(_, parameter)| shape_of(parameter)).collect());
    let names = signature.inputs.iter().map(|(name, _)| name);
    let pattern = if names.len() == 1 { quote!(#(#names)*) } else { quote!((#(#names),*)) };
    let (result, streams) = (&graph.result, local("result", 0, Span::call_site()));
    let (outputs, give) = match &signature.outputs {
        Some(types) => (shape(types.iter().map(shape_of).collect()), "give"),
        None => (quote!(_), "give_as_they_are"),
    };
    let ends = local("ends", 0, Span::call_site());
    let needs =
        signature.inputs.iter().map(|(_, parameter)| quote_spanned!(parameter.span()=> #ends.accept::<#parameter>();));
    let give = Ident::new(give, result.span());
    let give = quote_spanned!(result.span()=> #ends.#give(#result));
    let value = if problems.is_empty() { quote!((#assembled, #streams)) } else { quote!(#problems) };
    let span = signature.inputs.first().map_or_else(Span::call_site, |(_, parameter)| parameter.span());
    let private = private(span);
    quote_spanned! {span=>
        #private::Ends::<#inputs, #outputs, _>::define(move |#pattern, #ends| {
            #(#needs)*
            #ends.default_to_event_time(0);
            #declarations
            let #streams = #give;
            #value
        })
    }
}

fn shape_of(parameter: &Type) -> TokenStream {
    let private = private(parameter.span());
    quote_spanned!(parameter.span()=> <#parameter as #private::Parameter>::Shape)
}

fn shape(streams: Vec<TokenStream>) -> TokenStream {
    let private = private(Span::call_site());
    match streams.len() {
        0 => quote!(#private::NoStream),
        1 => quote!(#(#streams)*),
        2 => quote!(#private::Two<#(#streams),*>),
        3 => quote!(#private::Three<#(#streams),*>),
        _ => quote!(#private::Four<#(#streams),*>),
    }
}
