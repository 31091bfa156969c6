//! The windows of one key as a checkpoint holds them, read without their types.
//!
//! There are three forms: a list of panes, a list of windows, and a struct with both for panes that allow lateness.

use super::Window;
use millstream_core::codec::raw::{self, Item};
use millstream_core::{Result, Timestamp};

/// The two lists of a saved state, of which most forms have only one.
pub(super) struct Lists<'a> {
    /// Each is a pair of a start and contents.
    pub panes: Vec<Item<'a>>,
    /// Each is a struct with the window, its contents and the state of its trigger.
    pub windows: Vec<Item<'a>>,
}

impl<'a> Lists<'a> {
    pub fn of(state: Item<'a>) -> Result<Lists<'a>> {
        if state.is_map() {
            return Ok(Lists { panes: state.field("panes")?.items()?, windows: state.field("restored")?.items()? });
        }
        let (windows, panes) = state.items()?.into_iter().partition(|item| item.is_map());
        Ok(Lists { panes, windows })
    }
}

/// The start and the contents of each pane or window that has any.
pub fn contents_of(state: Item<'_>) -> Result<Vec<(Timestamp, Item<'_>)>> {
    let (Lists { panes, windows }, mut all) = (Lists::of(state)?, Vec::new());
    for pane in panes {
        let [start, contents] = pane.tuple()?;
        all.push((start.decode()?, contents));
    }
    for live in windows {
        let start = live.field("window")?.decode::<Window>()?.start;
        all.extend(live.field("contents")?.option().map(|contents| (start, contents)));
    }
    Ok(all)
}

/// The same state with other contents, which come in the order of [`contents_of`].
pub fn with_contents(state: Item<'_>, mut contents: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Vec<u8>> {
    let (Lists { panes, windows }, mut next) =
        (Lists::of(state)?, || contents.next().ok_or("a window has lost its contents")?);
    let replace = |pane: Item<'_>| raw::list(&[pane.tuple::<2>()?[0].0, &next()?]);
    let panes = panes.into_iter().map(replace).collect::<Result<Vec<_>>>()?;
    let replace = |live: Item<'_>| match live.field("contents")?.option() {
        Some(_) => live.with_field("contents", &raw::option(Some(&next()?))?),
        None => Ok(live.0.to_vec()),
    };
    let windows = windows.into_iter().map(replace).collect::<Result<Vec<_>>>()?;
    if !state.is_map() {
        return raw::list(&[panes, windows].concat());
    }
    Item(&state.with_field("panes", &raw::list(&panes)?)?).with_field("restored", &raw::list(&windows)?)
}
