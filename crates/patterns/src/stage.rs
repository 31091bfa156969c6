//! Declares the stage.

use crate::automaton::Automaton;
use crate::logic::{Out, PatternLogic};
use crate::outputs::{Match, Side, SideOutputs};
use crate::pattern::AnyPattern;
use millstream_core::Data;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::{EventTime, TimeKind};
use millstream_operators::Stream;
use millstream_operators::stage::{Keyed, Provides};
use millstream_runtime::assembly::{Node, Stage};
use millstream_runtime::chain::Port;
use millstream_state::KeyedOperator;
use std::sync::Arc;

/// The stages that look for a pattern. Import this trait to use them.
pub trait MatchPattern<T: 'static, Time: TimeKind, P>: Sized {
    /// Emits each [`Match`] of `pattern` among the records of one key, which it sees in the order of their timestamps.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use millstream::pattern::{Match, MatchPattern, Pattern};
    ///
    /// let fragment = stream!(|readings: Stream<(char, i32), EventTime>| {
    ///     let thaw = Pattern::begin("frozen", |reading: &(char, i32)| reading.1 < 0).next("warm", |reading| reading.1 > 0);
    ///     readings.key_by(|reading| reading.0).match_pattern(thaw)
    /// });
    /// let (_, readings, matches) = Driver::start(fragment)?;
    /// readings.push(('a', 4), 20);
    /// readings.push(('a', -3), 10);
    /// readings.watermark(20);
    /// assert_eq!(matches.records()?, [Match::new('a', (('a', -3), ('a', 4)))]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "cep", alias = "pattern", alias = "match_recognize")]
    #[track_caller]
    fn match_pattern<Pat: AnyPattern<T>>(
        self,
        pattern: Pat,
    ) -> (
        Node<Port<T>, Port<Match<P::Key, Pat::Parts>>, impl Stage<Port<T>, Port<Match<P::Key, Pat::Parts>>>>,
        Stream<Match<P::Key, Pat::Parts>, Time>,
    )
    where
        T: Data,
        P: Keyed<T>,
        Time: Provides<EventTime>,
    {
        self.match_pattern_with(pattern, ())
    }

    /// Like [`match_pattern`](MatchPattern::match_pattern), with a further stream for each of `sides`, in their order.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use millstream::pattern::{Late, MatchPattern, Pattern, Timeouts};
    ///
    /// let fragment = stream!(|signs: Stream<char, EventTime>| {
    ///     let pair = Pattern::begin("open", |sign| *sign == '(').followed_by("close", |sign| *sign == ')');
    ///     let (_, unclosed, late) = signs.key_by(|_| ()).match_pattern_with(pair.within(seconds(1)), (Timeouts, Late));
    ///     (unclosed.map(|partial| partial.parts), late)
    /// });
    /// let (_, signs, (unclosed, late)) = Driver::start(fragment)?;
    /// signs.push('(', 0);
    /// signs.watermark(1_000);
    /// signs.push(')', 500);
    /// assert_eq!((unclosed.records()?, late.records()?), (vec![(Some('('), None)], vec![')']));
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    fn match_pattern_with<Pat: AnyPattern<T>, S: SideOutputs<P::Key, T, Pat::PartialParts>>(
        self,
        pattern: Pat,
        sides: S,
    ) -> (
        Node<Port<T>, Out<P::Key, T, Pat, S>, impl Stage<Port<T>, Out<P::Key, T, Pat, S>>>,
        S::Streams<Match<P::Key, Pat::Parts>, Time>,
    )
    where
        T: Data,
        P: Keyed<T>,
        Time: Provides<EventTime>;
}

impl<T: 'static, Time: TimeKind, P> MatchPattern<T, Time, P> for Stream<T, Time, P> {
    #[track_caller]
    fn match_pattern_with<Pat: AnyPattern<T>, S: SideOutputs<P::Key, T, Pat::PartialParts>>(
        self,
        pattern: Pat,
        _: S,
    ) -> (
        Node<Port<T>, Out<P::Key, T, Pat, S>, impl Stage<Port<T>, Out<P::Key, T, Pat, S>>>,
        S::Streams<Match<P::Key, Pat::Parts>, Time>,
    )
    where
        T: Data,
        P: Keyed<T>,
    {
        let definition = pattern.into_definition();
        let layout = definition.as_ref().map_or(String::new(), |definition| format!("partial matches of {definition}"));
        let automaton = definition.and_then(|definition| Automaton::new(&definition));
        let declaration = Declaration::new("match_pattern")
            .state(StateSpec::keyed::<P::Key>(layout))
            .require(automaton.as_ref().map(drop).map_err(String::clone))
            .require(sides_are_distinct(S::SIDES));
        // A refused job makes no subtasks.
        let (automaton, selector) = (Arc::new(automaton.unwrap_or_default()), self.partitioning().selector());
        self.then(declaration, move |context| {
            let logic = PatternLogic::<_, _, Pat, S>::new(Arc::clone(&automaton), selector.clone());
            KeyedOperator::new(logic, context).sortable(P::codec())
        })
    }
}

fn sides_are_distinct(sides: &[Side]) -> Result<(), String> {
    match (1..sides.len()).find(|&place| sides[..place].contains(&sides[place])) {
        Some(place) => Err(format!("it asks for `{:?}` twice", sides[place])),
        None => Ok(()),
    }
}
