//! Lists a source's splits again and again, off the worker's thread, and hands each change to all its subtasks.
//!
//! One subtask lists for all, so that splits which appear together are found together. In a cluster it is in process 0,
//! unless each process has splits of its own, and one subtask of each other process passes its changes on.

use super::assigner::SplitAssigner;
use super::group::GroupMember;
use super::known::{Change, Known};
use super::{Source, SplitId};
use millstream_core::{Result, Span, Timestamp, lock};
use millstream_runtime::{Errand, StageContext};
use std::sync::{Arc, Mutex};

/// Whether the first listing of the attempt has been made, and what it leaves for the subtask that makes the others.
#[derive(Default)]
struct Start(Mutex<(bool, Known)>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    List { tells_others: bool },
    PassOn,
}

pub(super) struct Discovery {
    pub member: GroupMember,
    pub interval: Span,
    due: Timestamp,
    /// That of the process.
    role: Role,
    has_role: bool,
    start: Arc<Start>,
    background: Option<Errand<(Change, Vec<String>)>>,
}

impl Discovery {
    pub fn join(interval: Span, assigner: &SplitAssigner, context: &StageContext) -> Discovery {
        let tells_others = assigner.has_one_listing();
        Discovery {
            member: GroupMember::join(tells_others, context),
            interval,
            due: next_multiple(interval, context.now()),
            role: if assigner.lists_here() { Role::List { tells_others } } else { Role::PassOn },
            has_role: assigner.share.is_some() && context.worker().place == 0,
            start: context.shared(),
            background: None,
        }
    }

    /// The first listing, after a checkpoint that held `saved`. The first subtask of a process to ask makes it.
    pub fn start<'a>(
        &mut self,
        source: &impl Source,
        saved: impl DoubleEndedIterator<Item = &'a SplitId>,
        context: &StageContext,
    ) -> Result<Arc<Change>> {
        let (has_listed, known) = &mut *lock(&self.start.0);
        if !*has_listed {
            let found = match self.role {
                Role::List { .. } => {
                    *known = Known::new(saved);
                    known.list(source)?
                }
                Role::PassOn => pass_on(self.member.take_received().ok_or("process 0 has listed no splits")?, source)?,
            };
            self.offer(found, context);
            *has_listed = true;
        }
        Ok(self.member.take().unwrap_or_default())
    }

    /// The next change, if there is one.
    pub fn poll(&mut self, source: &Arc<impl Source>, context: &StageContext) -> Result<Option<Arc<Change>>> {
        if self.has_role && self.background.is_none() {
            self.background = self.start_background(source, context)?;
        }
        if let Some(background) = self.background.take_if(|background| background.is_done()) {
            self.due = next_multiple(self.interval, context.now());
            match background.wait()? {
                (change, warnings) if change.is_empty() => warnings.iter().for_each(|text| context.warn(text)),
                found => self.offer(found, context),
            }
        }
        Ok(self.member.take())
    }

    fn start_background(
        &self,
        source: &Arc<impl Source>,
        context: &StageContext,
    ) -> Result<Option<Errand<(Change, Vec<String>)>>> {
        let background = match self.role {
            Role::List { .. } if context.now() >= self.due && self.member.may_offer() => {
                let (source, start) = (Arc::clone(source), Arc::clone(&self.start));
                Some(context.in_background(move || lock(&start.0).1.list(&*source)))
            }
            Role::List { .. } => None,
            Role::PassOn => self.member.take_received().map(|change| {
                let source = Arc::clone(source);
                context.in_background(move || pass_on(change, &*source))
            }),
        };
        background.transpose()
    }

    fn offer(&self, (change, warnings): (Change, Vec<String>), context: &StageContext) {
        for text in warnings.iter() {
            context.warn(text);
        }
        if self.role == (Role::List { tells_others: true }) {
            self.member.send(&change);
        }
        self.member.offer(change);
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        let lists = self.has_role && self.role != Role::PassOn;
        (lists && self.background.is_none() && self.member.may_offer()).then_some(self.due - 1)
    }
}

/// A source may note in `splits` what it needs in `open`, so each process lists before it opens a new split.
fn pass_on(change: Change, source: &impl Source) -> Result<(Change, Vec<String>)> {
    if !change.appeared.is_empty() {
        source.splits()?;
    }
    Ok((change, Vec::new()))
}

/// All sources look at the same moments, so that splits which appear together start to hold time back together.
fn next_multiple(interval: Span, now: Timestamp) -> Timestamp {
    let interval = interval.as_millis().max(1);
    (now - now.rem_euclid(interval)).saturating_add(interval)
}
