//! Restores windows whose lateness, trigger or aggregates have changed.
//!
//! Such a change may also move the stage to another path, which saves another form. So each key is read into one neutral
//! form, and then written as the stage would have saved it. All of this works on bytes, and is compiled once.

mod layout;
mod neutral;

pub(super) use layout::{Change, rule};

use super::grid::Grid;
use millstream_core::codec::raw::{self, Item, KeyEntry};
use millstream_core::{Data, Result, TimeDomain};
use millstream_runtime::snapshot::Saved;
use millstream_state::Conversion;
use neutral::KeyWindows;

/// The path that the stage now takes.
#[derive(Clone, Copy)]
pub(super) enum Path {
    Panes,
    LatePanes,
    /// See `Rules::is_plain`.
    General {
        is_plain: bool,
    },
}

/// What the stage now is.
pub(super) struct Target<'a> {
    pub layout: &'a str,
    pub path: Path,
    pub grid: Option<Grid>,
    pub domain: Option<TimeDomain>,
    /// Set if its windows keep accumulators.
    pub accumulators: Option<Accumulators>,
}

impl Target<'_> {
    /// A stage that keeps the accumulators of `aggregate` in panes of event time.
    pub fn of_panes<'a, T>(
        path: Path,
        grid: Grid,
        aggregate: &impl crate::aggregate::Aggregate<T>,
        layout: &'a str,
    ) -> Result<Target<'a>> {
        let accumulators = Some(Accumulators::of(aggregate)?);
        Ok(Target { layout, path, grid: Some(grid), domain: Some(TimeDomain::Event), accumulators })
    }
}

/// What a conversion needs of an aggregate.
pub(crate) struct Accumulators {
    fresh: Vec<u8>,
    merge: Box<dyn Fn(&[u8], &[u8]) -> Result<Vec<u8>>>,
}

impl Accumulators {
    #[cold]
    pub fn new<A: Data>(fresh: &A, merge: impl Fn(&mut A, &A) + 'static) -> Result<Accumulators> {
        let merge = move |earlier: &[u8], later: &[u8]| {
            let mut merged = Item(earlier).decode()?;
            merge(&mut merged, &Item(later).decode()?);
            raw::encode(&merged)
        };
        Ok(Accumulators { fresh: raw::encode(fresh)?, merge: Box::new(merge) })
    }

    #[cold]
    pub fn of<T, G: crate::aggregate::Aggregate<T>>(aggregate: &G) -> Result<Accumulators> {
        let own = aggregate.clone();
        Accumulators::new(&aggregate.create(), move |earlier, later| own.merge(earlier, later))
    }
}

/// A [`Target`] with the change that leads to it.
struct Converter {
    change: Change,
    path: Path,
    grid: Option<Grid>,
    domain: Option<TimeDomain>,
    accumulators: Option<Accumulators>,
}

/// Calls `target` only if `saved` has another layout than the stage.
#[inline]
pub(super) fn conversion<'a>(saved: &Saved, target: impl FnOnce() -> Result<Target<'a>>) -> Result<Option<Conversion>> {
    saved.former_layout().map(|former| conversion_from(former, target()?)).transpose()
}

fn conversion_from(
    former: &str,
    Target { layout, path, grid, domain, accumulators }: Target<'_>,
) -> Result<Conversion> {
    let converter = Converter { change: Change::between(former, layout)?, path, grid, domain, accumulators };
    Ok(Box::new(move |entry, watermark| {
        let Some((state, timers)) = KeyWindows::read(entry, watermark, &converter)?.write(&converter)? else {
            return entry.encode_removal();
        };
        let (event, processing) = (raw::encode(&timers.event)?, raw::encode(&timers.processing)?);
        // Panes have one timer with no tag.
        let untagged = raw::encode(&Vec::from_iter(timers.event.iter().map(|(time, _)| (time, ()))))?;
        let event = if matches!(converter.path, Path::Panes) { untagged } else { event };
        KeyEntry { key: entry.key, state: Item(&state), timers: [Item(&event), Item(&processing)] }.encode()
    }))
}
