//! The timers of one key. One timer in each domain needs no allocation.

use super::many::Many;
use millstream_core::time::pick;
use millstream_core::{Data, TimeDomain, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Tells a key's timers apart: the window that a timer belongs to, or an enum of your own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot tag a timer",
    note = "a tag needs `#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]`"
)]
pub trait TimerTag: Data + Clone + Ord {}

#[diagnostic::do_not_recommend]
impl<T: Data + Clone + Ord> TimerTag for T {}

#[derive(Debug)]
#[repr(u8)]
enum Members<Tag> {
    None,
    One {
        tag: Tag,
        at: Timestamp,
    },
    /// One that the stage's queue will look at in time. Moving the timer later keeps that true.
    Queued {
        tag: Tag,
        at: Timestamp,
    },
    /// Never empty. It stays in this form down to one member, so that a key near the boundary does not keep allocating.
    Many(Box<Many<Tag>>),
}

/// The timers of one key in one time domain. Setting the same time and tag twice sets one timer.
#[derive(Debug)]
pub struct TimerSet<Tag>(Members<Tag>);

impl<Tag> Default for TimerSet<Tag> {
    fn default() -> Self {
        TimerSet(Members::None)
    }
}

impl<Tag: TimerTag> TimerSet<Tag> {
    /// Sets a timer.
    #[inline(always)]
    pub fn set(&mut self, time: Timestamp, tag: Tag) {
        match &self.0 {
            Members::None => self.0 = Members::One { tag, at: time },
            Members::One { at, tag: own } | Members::Queued { at, tag: own } if *at == time && *own == tag => {}
            _ => self.set_another(time, tag),
        }
    }

    #[inline(never)]
    fn set_another(&mut self, time: Timestamp, tag: Tag) {
        let mut many = match std::mem::replace(&mut self.0, Members::None) {
            Members::None => Box::default(),
            Members::One { at, tag: own } | Members::Queued { at, tag: own } => {
                let mut many = Box::<Many<Tag>>::default();
                many.insert(at, own);
                many
            }
            Members::Many(many) => many,
        };
        many.insert(time, tag);
        self.0 = Members::Many(many);
    }

    /// Deletes a timer, if it is set.
    #[inline]
    pub fn delete(&mut self, time: Timestamp, tag: Tag) {
        let is_emptied = match &mut self.0 {
            Members::None => false,
            Members::One { at, tag: own } | Members::Queued { at, tag: own } => *at == time && *own == tag,
            Members::Many(many) => {
                many.remove(time, tag);
                many.by_time().is_empty()
            }
        };
        if is_emptied {
            self.0 = Members::None;
        }
    }

    /// Makes `time` the only time at which `tag` is set, or with none deletes all its timers.
    #[inline]
    pub fn reset(&mut self, time: Option<Timestamp>, tag: Tag) {
        match (&mut self.0, time) {
            (Members::Queued { at, tag: own }, Some(time)) if *own == tag && time >= *at => *at = time,
            (Members::None, None) => {}
            (Members::None, Some(at)) => self.0 = Members::One { tag, at },
            (Members::One { tag: own, .. } | Members::Queued { tag: own, .. }, _) if *own == tag => {
                self.0 = time.map_or(Members::None, |at| Members::One { tag, at });
            }
            _ => self.replace_among_others(tag, |_| time),
        }
    }

    /// Replaces the timers of `tag` with the one, if any, that `choose` gives for the latest of them.
    #[inline(never)]
    fn replace_among_others(&mut self, tag: Tag, choose: impl FnOnce(Option<Timestamp>) -> Option<Timestamp>) {
        let (latest, is_emptied) = match &mut self.0 {
            Members::One { at, tag: own } | Members::Queued { at, tag: own } if *own == tag => (Some(*at), true),
            Members::Many(many) => (many.remove_all(&tag), many.by_time().is_empty()),
            _ => (None, false),
        };
        if is_emptied {
            self.0 = Members::None;
        }
        if let Some(time) = choose(latest) {
            self.set(time, tag);
        }
    }

    /// Like [`TimerSet::reset`], unless `tag` is already set for a later time.
    #[inline(always)]
    pub fn postpone(&mut self, time: Timestamp, tag: Tag) {
        if let Members::Queued { at, tag: own } = &mut self.0
            && *own == tag
        {
            *at = pick(time > *at, time, *at);
        } else if self.is_empty() {
            std::hint::cold_path();
            self.0 = Members::One { tag, at: time };
        } else {
            std::hint::cold_path();
            self.replace_among_others(tag, |latest| latest.max(Some(time)));
        }
    }

    /// The time of the earliest timer.
    #[inline]
    pub fn earliest(&self) -> Option<Timestamp> {
        match &self.0 {
            Members::None => None,
            Members::One { at, .. } | Members::Queued { at, .. } => Some(*at),
            Members::Many(many) => many.earliest(),
        }
    }

    /// The time of the earliest timer with `tag`. Among many timers, the first call builds an index.
    #[inline]
    pub fn earliest_of(&mut self, tag: &Tag) -> Option<Timestamp> {
        match &mut self.0 {
            Members::None => None,
            Members::One { at, tag: own } | Members::Queued { at, tag: own } => (own == tag).then_some(*at),
            Members::Many(many) => many.earliest_of(tag),
        }
    }

    /// The number of timers.
    pub fn len(&self) -> usize {
        match &self.0 {
            Members::None => 0,
            Members::One { .. } | Members::Queued { .. } => 1,
            Members::Many(many) => many.by_time().len(),
        }
    }

    /// Whether no timer is set.
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.0, Members::None)
    }

    /// The timers, earliest first.
    pub fn iter(&self) -> impl Iterator<Item = (Timestamp, &Tag)> {
        let (one, many) = match &self.0 {
            Members::None => (None, None),
            Members::One { at, tag } | Members::Queued { at, tag } => (Some((*at, tag)), None),
            Members::Many(many) => (None, Some(many.by_time().iter().map(|(at, tag)| (*at, tag)))),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    /// Whether there is one timer, and it needs no new queue entry.
    #[inline(always)]
    #[doc(hidden)]
    pub fn is_one_and_queued(&self) -> bool {
        matches!(self.0, Members::Queued { .. })
    }

    #[inline(always)]
    #[doc(hidden)]
    pub fn note_queued(&mut self) {
        if let Members::One { tag, at } = &self.0 {
            self.0 = Members::Queued { tag: tag.clone(), at: *at };
        }
    }

    #[inline(always)]
    #[doc(hidden)]
    pub fn pop_earliest(&mut self) -> Option<(Timestamp, Tag)> {
        match std::mem::replace(&mut self.0, Members::None) {
            Members::None => None,
            Members::One { at, tag } | Members::Queued { at, tag } => Some((at, tag)),
            Members::Many(mut many) => {
                let earliest = many.pop_earliest();
                if !many.by_time().is_empty() {
                    self.0 = Members::Many(many);
                }
                earliest
            }
        }
    }
}

impl<Tag: TimerTag> Serialize for TimerSet<Tag> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, Tag: TimerTag> Deserialize<'de> for TimerSet<Tag> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut set = TimerSet::default();
        for (time, tag) in Vec::<(Timestamp, Tag)>::deserialize(deserializer)? {
            set.set(time, tag);
        }
        Ok(set)
    }
}

/// The timers of one key.
#[derive(Debug)]
pub struct Timers<Tag> {
    /// Those that fire when the watermark reaches their time.
    pub event: TimerSet<Tag>,
    /// Those that fire when the clock has passed their time.
    pub processing: TimerSet<Tag>,
}

impl<Tag> Default for Timers<Tag> {
    fn default() -> Self {
        Timers { event: TimerSet::default(), processing: TimerSet::default() }
    }
}

impl<Tag> Timers<Tag> {
    /// The timers of one domain.
    #[inline]
    pub fn of(&mut self, domain: TimeDomain) -> &mut TimerSet<Tag> {
        match domain {
            TimeDomain::Event => &mut self.event,
            TimeDomain::Processing => &mut self.processing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeSet;

    fn drain(set: &mut TimerSet<char>) -> Vec<(Timestamp, char)> {
        std::iter::from_fn(|| set.pop_earliest()).collect()
    }

    #[test]
    fn timers_are_a_set_by_time_and_tag() {
        let mut set = TimerSet::default();
        [(5, 'a'), (5, 'a'), (5, 'b'), (3, 'a'), (9, 'a')].into_iter().for_each(|(time, tag)| set.set(time, tag));
        set.delete(9, 'a');
        set.delete(3, 'b');
        assert_eq!(drain(&mut set), [(3, 'a'), (5, 'a'), (5, 'b')]);
        assert!(set.is_empty());
    }

    #[test]
    fn resetting_moves_a_tag_either_way_and_postponing_only_later() {
        let mut set = TimerSet::default();
        set.postpone(5, 'a');
        set.postpone(4, 'a');
        set.set(7, 'b');
        set.postpone(3, 'a');
        set.reset(Some(2), 'b');
        assert_eq!(drain(&mut set), [(2, 'b'), (5, 'a')]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_holds_what_a_plain_set_holds(
            tags in 1..12u8,
            steps in prop::collection::vec((0..10u8, 0..12i64, any::<u8>()), 0..200),
        ) {
            let (mut set, mut model) = (TimerSet::default(), BTreeSet::<(Timestamp, u8)>::new());
            for (step, time, tag) in steps {
                let tag = tag % tags;
                let times = Vec::from_iter(model.iter().filter(|timer| timer.1 == tag).map(|timer| timer.0));
                prop_assert_eq!(set.earliest_of(&tag), times.first().copied());
                model.retain(|timer| step > 2 || timer.1 != tag);
                let added = match step {
                    0 => { set.reset(None, tag); None }
                    1 => { set.reset(Some(time), tag); Some(time) }
                    2 => { set.postpone(time, tag); times.last().copied().max(Some(time)) }
                    3 => { set.delete(time, tag); model.remove(&(time, tag)); None }
                    4 => { prop_assert_eq!(set.pop_earliest(), model.pop_first()); None }
                    5 => { set.note_queued(); None }
                    _ => { set.set(time, tag); Some(time) }
                };
                model.extend(added.map(|time| (time, tag)));
                prop_assert!(set.iter().map(|(time, tag)| (time, *tag)).eq(model.iter().copied()));
                prop_assert_eq!((set.len(), set.is_empty()), (model.len(), model.is_empty()));
            }
        }
    }
}
