//! Compares two layouts of a window, which are the texts that `WindowSpec::declare` makes.

use crate::aggregate::members::MemberChange;
use millstream_core::Span;
use millstream_core::plan::Upgrade;
use millstream_core::time::millis;

/// How the default trigger describes itself.
const DEFAULT_TRIGGER: &str = "at the end";

struct Layout<'a> {
    /// What a window keeps, or for accumulators the description of the aggregate.
    contents: &'a str,
    is_aggregate: bool,
    shares_panes: bool,
    windows: &'a str,
    trigger: &'a str,
    lateness: Span,
}

impl<'a> Layout<'a> {
    fn parse(text: &'a str) -> Option<Layout<'a>> {
        let (contents, rest) = text.split_once(" of windows ")?;
        let (windows, rest) = rest.split_once(", fired ")?;
        let with_lateness =
            rest.rsplit_once(", lateness ").and_then(|(trigger, span)| Some((trigger, span.parse().ok()?)));
        let (trigger, lateness) = with_lateness.unwrap_or((rest, Span::ZERO));
        let [of_panes, of_windows] =
            ["shared panes (", "accumulators ("].map(|start| contents.strip_prefix(start)?.strip_suffix(')'));
        let aggregate = of_panes.or(of_windows);
        let (is_aggregate, shares_panes) = (aggregate.is_some(), of_panes.is_some());
        Some(Layout { contents: aggregate.unwrap_or(contents), is_aggregate, shares_panes, windows, trigger, lateness })
    }
}

/// A change of a window that its saved state can follow.
pub(in crate::window) struct Change {
    /// The state was saved as shared panes that allow no lateness.
    pub(super) had_panes: bool,
    pub(super) members: Option<MemberChange>,
    /// The descriptions of the old trigger and of the new one.
    triggers: [String; 2],
    /// The old lateness and the new one, in milliseconds.
    pub(super) lateness: [i64; 2],
}

impl Change {
    /// The error says what to do instead.
    pub fn between(old: &str, new: &str) -> Result<Change, String> {
        let (old, new) = Layout::parse(old).zip(Layout::parse(new)).ok_or("it was saved by another kind of stage")?;
        let way_out = "run the new window beside the old one, under a new uid, until its results are no longer marked as \
                       partial; or start it empty with --drop-state";
        if old.windows != new.windows {
            return Err(format!("saved windows cannot be cut into others, so {way_out}"));
        }
        let members = match (old.is_aggregate, new.is_aggregate) {
            (true, true) => Some(MemberChange::between(old.contents, new.contents)?),
            (false, false) if old.contents == new.contents => None,
            _ => return Err(format!("the windows keep something else now, so {way_out}")),
        };
        let (triggers, lateness) = ([old.trigger, new.trigger].map(String::from), [old.lateness, new.lateness]);
        Ok(Change { had_panes: old.shares_panes, members, triggers, lateness: lateness.map(Span::as_millis) })
    }

    pub fn has_new_member(&self) -> bool {
        self.members.as_ref().is_some_and(MemberChange::has_gain)
    }

    /// The old lateness, if the new one is longer.
    pub fn outgrown_lateness(&self) -> Option<i64> {
        (self.lateness[0] < self.lateness[1]).then_some(self.lateness[0])
    }

    /// Whether the trigger's saved state and timers still mean the same. The default trigger needs none of them.
    pub(super) fn keeps_trigger(&self) -> bool {
        self.triggers[0] == self.triggers[1] && self.triggers[0] != DEFAULT_TRIGGER
    }

    fn sentences(&self) -> Vec<String> {
        let mut sentences = self.members.as_ref().map(MemberChange::sentences).unwrap_or_default();
        if self.has_new_member() {
            sentences.push("the results of windows that were open then are marked as partial".into());
        }
        let ([old, new], [old_lateness, lateness]) = (&self.triggers, self.lateness.map(millis));
        if old != new {
            sentences.push(format!("windows now fire {new}, and that trigger starts afresh in those that are open"));
        }
        if old_lateness != lateness {
            sentences.push(format!("the allowed lateness goes from {old_lateness} to {lateness}"));
        }
        if self.outgrown_lateness().is_some() {
            sentences.push("a late result of a window that had been dropped is marked as partial".into());
        }
        if sentences.is_empty() {
            sentences.push("its state is kept in another form".into());
        }
        sentences
    }
}

pub(in crate::window) fn rule(old: &str, new: &str) -> Option<Upgrade> {
    Layout::parse(old)?;
    Some(
        Change::between(old, new)
            .map_or_else(Upgrade::Refused, |change| Upgrade::Possible(change.sentences().join("; "))),
    )
}
