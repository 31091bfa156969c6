//! Restores a running `aggregate` whose tuple has other members than the saved one.

use crate::aggregate::members::MemberChange;
use millstream_core::Result;
use millstream_core::codec::Encoded;
use millstream_core::codec::raw::{self, Item, KeyEntry};
use millstream_core::plan::Upgrade;
use millstream_state::Conversion;

/// Gives none unless both layouts are those of a running `aggregate`.
fn change(old: &str, new: &str) -> Option<Result<MemberChange, String>> {
    let [old, new] = [old, new].map(|layout| layout.strip_prefix("accumulators (")?.strip_suffix(')'));
    Some(MemberChange::between(old?, new?))
}

pub(super) fn rule(old: &str, new: &str) -> Option<Upgrade> {
    Some(change(old, new)?.map_or_else(Upgrade::Refused, |change| Upgrade::Possible(change.sentences().join("; "))))
}

pub(super) fn conversion(old: &str, new: &str, fresh: Option<&Encoded>) -> Result<Conversion> {
    let (change, fresh) = change(old, new).zip(fresh).ok_or("it has another layout")?;
    let (change, fresh) = (change?, fresh.item()?.0.to_vec());
    Ok(Box::new(move |entry, _| {
        let accumulator = entry.state.option().map(|saved| change.convert(saved, Item(&fresh))).transpose()?;
        KeyEntry { state: Item(&raw::option(accumulator.as_deref())?), ..entry }.encode()
    }))
}
