//! What to write in place of a method that Flink or `Iterator` has and a stream lacks.
//!
//! rustc would say that the stream "is not an iterator". The call is therefore given a method of that name to fall
//! back on, whose bound no type meets. It takes `&self`, so a stage that the user has added under the name comes first.

use crate::names::private;
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote_spanned};

const ADVICE: &[(&[&str], &str)] = &[
    (&["count"], "use `.aggregate(count())` on a window or after `key_by`"),
    (&["sum"], "use `.aggregate(sum(|record| ..))` on a window or after `key_by`"),
    (&["min", "max"], "use `.aggregate(min(|record| ..))` or `max`, on a window or after `key_by`"),
    (
        &["min_by", "max_by", "min_by_key", "max_by_key"],
        "use `.aggregate(min_by_key(|record| ..))` or `max_by_key`, on a window or after `key_by`",
    ),
    (&["print"], "use `.sink(stdout())`"),
    (&["for_each"], "use `.sink(for_each(|record| ..))`"),
    (&["collect"], "use `.sink(collect(&collected))`, with `let collected = Collected::new()` before the job"),
    (&["add_sink", "sink_to"], "use `.sink(..)`"),
    (&["partition"], "use `.split(|record| ..)`"),
    (&["side_output", "get_side_output"], "emit an `Either` or an enum, and part it with `.split_map(..)`"),
    (&["side_output_late_data"], "use `.late_output()`, and bind both streams with `let (results, late) = ..`"),
    (&["chain", "merge"], "use `.union(..)`"),
    (&["group_by"], "use `.key_by(..)`"),
    (&["distinct", "unique"], "use `.key_by(..).dedup()`"),
    (&["scan", "enumerate"], "use `.key_by(..).map_with_state(initial, |state, record| ..)`"),
    (
        &["take", "skip", "take_while", "skip_while"],
        "a stream has no one order across workers; use `.key_by(..).filter_map_with_state(..)`, or `iter(all.take(..))`",
    ),
    (&["shuffle", "rescale"], "use `.rebalance()`"),
    (&["set_parallelism"], "give the job `--parallelism`, or put `.single()` before a stage"),
    (&["time_window"], "use `.window(tumbling(size))`"),
    (
        &["join", "zip"],
        "after `key_by`, use `.interval_join(..).inner(..)`, `.window_join(..).inner(..)`, `as_of_join` or `hash_join`",
    ),
    (
        &["watermarks", "assign_timestamps_and_watermarks"],
        "put it inside, as in `source(input.watermarks(..))`, or use `.assign_timestamps(..)`",
    ),
];

/// What a window lacks, though a keyed stream has it.
const WINDOW_FOLD: &str = "on a window, use `.aggregate(folding(initial, add, merge))`";

/// `call`, with a method to fall back on if there is advice for `name`.
pub fn with_fallback(call: TokenStream, name: &Ident, arguments: usize, is_on_builder: bool) -> TokenStream {
    let row = ADVICE.iter().find(|(names, _)| names.iter().any(|known| name == known));
    let advice = match row {
        Some((_, advice)) => advice,
        None if is_on_builder && name == "fold" => WINDOW_FOLD,
        None => return call,
    };
    let (span, message) = (name.span(), format!("there is no stage `{name}` here"));
    let (private, types) =
        (private(span), Vec::from_iter((0..arguments).map(|index| format_ident!("Argument{index}"))));
    quote_spanned!(span=> ({
        #[allow(dead_code)]
        #[diagnostic::on_unimplemented(message = #message, label = #advice)]
        trait Advised {
            type Declared;
        }
        #[diagnostic::do_not_recommend]
        impl Advised for () {
            type Declared = ();
        }
        #[allow(dead_code)]
        trait Fallback: #private::HasRecords {
            fn #name<#(#types),*>(&self, #(_: #types),*) -> <Self as Advised>::Declared
            where
                Self: Advised,
            {
                ::core::unreachable!()
            }
        }
        impl<S: #private::HasRecords> Fallback for S {}
        #call
    }))
}
