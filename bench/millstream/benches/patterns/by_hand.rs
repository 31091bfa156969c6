//! The three patterns as process functions that are written for speed.

use super::{Event, SILENCE, WITHIN};
use millstream::prelude::*;
use millstream::runtime::Data;
use serde::{Deserialize, Serialize};

/// What one pattern does with a key's events of the kinds below `KINDS`, which it is given in order.
pub trait Rule: Clone + Send + 'static {
    const KINDS: u8;
    const LIMIT: Span;
    /// An event of the first kind, and what has followed it.
    type Open: Data;
    type Out: 'static;

    fn start(open: &Self::Open) -> Timestamp;
    fn event(open: &mut Vec<Self::Open>, event: Event, context: &mut Context<Self::Out>);
    fn expired(_open: Self::Open, _context: &mut Context<Self::Out>) {}

    fn deadline(open: &[Self::Open]) -> Option<Timestamp> {
        open.first().map(|first| Self::start(first) + Self::LIMIT)
    }

    fn expire(open: &mut Vec<Self::Open>, now: Timestamp, context: &mut Context<Self::Out>) {
        while Self::deadline(open).is_some_and(|deadline| deadline <= now) {
            Self::expired(open.remove(0), context);
        }
    }
}

#[derive(Clone)]
pub struct Sequence;

impl Rule for Sequence {
    const KINDS: u8 = 3;
    const LIMIT: Span = WITHIN;
    type Open = (Event, Option<Event>);
    type Out = (Event, Event, Event);

    fn start(open: &Self::Open) -> Timestamp {
        open.0.time
    }

    fn event(open: &mut Vec<Self::Open>, event: Event, context: &mut Context<Self::Out>) {
        match event.kind {
            0 => open.push((event, None)),
            1 => open.iter_mut().for_each(|(_, second)| _ = second.get_or_insert(event)),
            _ => open.retain(|&(first, second)| second.map(|second| context.emit((first, second, event))).is_none()),
        }
    }
}

#[derive(Clone)]
pub struct Repeat;

#[derive(Serialize, Deserialize)]
pub struct Rise {
    first: Event,
    rising: Vec<Event>,
    /// Each start of `rising` is matched once.
    matched: usize,
}

impl Rule for Repeat {
    const KINDS: u8 = 3;
    const LIMIT: Span = WITHIN;
    type Open = Rise;
    type Out = (Event, Vec<Event>, Event);

    fn start(open: &Rise) -> Timestamp {
        open.first.time
    }

    fn event(open: &mut Vec<Rise>, event: Event, context: &mut Context<Self::Out>) {
        if event.kind == 0 {
            return open.push(Rise { first: event, rising: Vec::new(), matched: 0 });
        }
        for Rise { first, rising, matched } in open {
            if event.kind == 2 {
                (*matched..rising.len()).for_each(|last| context.emit((*first, rising[..=last].to_vec(), event)));
                *matched = rising.len();
            } else if rising.last().is_none_or(|last| event.amount > last.amount) {
                rising.push(event);
            }
        }
    }
}

#[derive(Clone)]
pub struct Absence;

impl Rule for Absence {
    const KINDS: u8 = 2;
    const LIMIT: Span = SILENCE;
    type Open = Event;
    type Out = (Event,);

    fn start(open: &Event) -> Timestamp {
        open.time
    }

    fn event(open: &mut Vec<Event>, event: Event, _: &mut Context<Self::Out>) {
        if event.kind == 0 { open.push(event) } else { open.clear() }
    }

    fn expired(open: Event, context: &mut Context<Self::Out>) {
        context.emit((open,));
    }
}

/// Does the work of `match_pattern`: a key's events wait for the watermark, and go to the rule in order.
#[derive(Clone)]
pub struct Reordering<R>(pub R);

impl<R: Rule> KeyedProcess for Reordering<R> {
    type Key = u32;
    type In = Event;
    type Out = R::Out;
    type State = (Vec<Event>, Vec<R::Open>);

    fn on_record(
        &self,
        event: Event,
        state: &mut Option<Self::State>,
        context: &mut KeyedContext<u32, R::Out>,
    ) -> Result {
        if event.kind < R::KINDS {
            let (waiting, open) = state.get_or_insert_default();
            waiting.insert(waiting.partition_point(|earlier| earlier.time <= event.time), event);
            context.event_timers().move_to(waiting[0].time.min(R::deadline(open).unwrap_or(Timestamp::MAX)));
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, state: &mut Option<Self::State>, context: &mut KeyedContext<u32, R::Out>) -> Result {
        let (Some((waiting, open)), watermark) = (&mut *state, context.watermark()) else { return Ok(()) };
        for event in waiting.drain(..waiting.partition_point(|event| event.time <= watermark)) {
            R::expire(open, event.time, context);
            R::event(open, event, context);
        }
        R::expire(open, watermark, context);
        match waiting.first().map(|event| event.time).into_iter().chain(R::deadline(open)).min() {
            Some(time) => context.event_timers().set(time),
            None => *state = None,
        }
        Ok(())
    }
}

/// Does less: it is right only if the events come in order, and so lets none wait.
#[derive(Clone)]
pub struct InOrder<R>(pub R);

impl<R: Rule> InOrder<R> {
    fn tidy(state: &mut Option<Vec<R::Open>>, context: &mut KeyedContext<u32, R::Out>) {
        match state.as_deref().and_then(R::deadline) {
            Some(deadline) => context.event_timers().move_to(deadline),
            None => {
                *state = None;
                context.event_timers().cancel();
            }
        }
    }
}

impl<R: Rule> KeyedProcess for InOrder<R> {
    type Key = u32;
    type In = Event;
    type Out = R::Out;
    type State = Vec<R::Open>;

    fn on_record(
        &self,
        event: Event,
        state: &mut Option<Self::State>,
        context: &mut KeyedContext<u32, R::Out>,
    ) -> Result {
        if event.kind < R::KINDS {
            let open = state.get_or_insert_default();
            R::expire(open, event.time, context);
            R::event(open, event, context);
            Self::tidy(state, context);
        }
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<Self::State>,
        context: &mut KeyedContext<u32, R::Out>,
    ) -> Result {
        R::expire(state.get_or_insert_default(), timer.time, context);
        Self::tidy(state, context);
        Ok(())
    }
}
