//! Carries queries of keyed state from any thread to the worker that owns the key.
//!
//! Each worker has a mailbox for them, which it reads between any two steps of its tasks. So a query never waits behind
//! records. While no attempt runs, queries wait here for the next.

use millstream_core::key_groups::KeyGroup;
use millstream_core::plan::StageId;
use millstream_core::{Layout, Reply, lock};
use millstream_runtime::task::{Address, Mailbox, Priority, Task};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// The most queries that wait for one worker, or for the job to start. A mailbox holds as many.
const MOST_WAITING: usize = 1024;

/// A request for the state of one key.
pub struct Query {
    /// The stage that holds it.
    pub stage: StageId,
    /// The key's group, or none if only the first worker runs the stage.
    pub group: Option<KeyGroup>,
    /// The encoded key.
    pub key: Vec<u8>,
    /// Gets the encoded state, on the worker's thread.
    pub reply: Reply<Option<Vec<u8>>>,
}

/// The way to the workers of one run, through all its attempts.
#[derive(Clone, Default)]
pub struct Queries(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Known once a worker has run.
    layout: Option<Layout>,
    /// Those of the workers that are running, by their numbers in the whole job.
    mailboxes: HashMap<usize, Address<Query>>,
    waiting: Vec<Query>,
    is_closed: bool,
}

impl State {
    fn route(&mut self, query: Query) {
        let owner = self.layout.as_ref().map(|layout| query.group.map_or(0, |group| group.owner(layout.all_workers())));
        if let Some((layout, owner)) = self.layout.as_ref().zip(owner)
            && let Some(process) = layout.others().find(|&process| layout.workers_of(process).contains(&owner))
        {
            let cause = format!("the key belongs to {}, and a query stays in its process", layout.name_of(process));
            return query.reply.send(Err(cause.into()));
        }
        match owner.and_then(|owner| self.mailboxes.get(&owner)) {
            // A mailbox is closed only after it has left the map, so it has room.
            Some(mailbox) if mailbox.waiting() < MOST_WAITING => _ = mailbox.post(Priority::Normal, query),
            None if self.is_closed => drop(query),
            None if self.waiting.len() < MOST_WAITING => self.waiting.push(query),
            _ => query.reply.send(Err(format!("{MOST_WAITING} queries are waiting already").into())),
        }
    }
}

impl Queries {
    /// Sends a query on its way. Whatever goes wrong is given to its reply.
    pub fn ask(&self, query: Query) {
        lock(&self.0).route(query);
    }

    /// The run is over, so every query fails.
    pub fn close(&self) {
        let mut state = lock(&self.0);
        state.is_closed = true;
        state.waiting.clear();
    }
}

impl fmt::Debug for Queries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Queries")
    }
}

/// A running worker's end. When it is dropped, the queries that it has not answered wait for the next attempt.
pub(crate) struct QueryMailbox {
    queries: Queries,
    worker: usize,
    mailbox: Mailbox<Query>,
    has_been_asked: bool,
}

impl QueryMailbox {
    pub fn open(queries: &Queries, layout: &Layout, worker: usize, waker: &Waker) -> QueryMailbox {
        let (mailbox, mut state) = (Mailbox::new(waker.clone()), lock(&queries.0));
        state.layout = Some(layout.clone());
        state.mailboxes.insert(worker, mailbox.address());
        for query in std::mem::take(&mut state.waiting) {
            state.route(query);
        }
        QueryMailbox { queries: queries.clone(), worker, mailbox, has_been_asked: false }
    }

    /// Answers what waits. Queries that keep coming cannot keep records waiting for long, and wake the worker again.
    #[inline]
    pub fn answer(&mut self, tasks: &mut [Task]) {
        for query in std::iter::from_fn(|| self.mailbox.take()).take(MOST_WAITING) {
            if !std::mem::replace(&mut self.has_been_asked, true) {
                tasks.iter_mut().for_each(Task::shorten_steps);
            }
            let answer = tasks.iter_mut().find_map(|task| task.query(query.stage, &query.key));
            query.reply.send(answer.unwrap_or_else(|| Err("the stage holds no keys".into())));
        }
    }
}

impl Drop for QueryMailbox {
    fn drop(&mut self) {
        let mut state = lock(&self.queries.0);
        state.mailboxes.remove(&self.worker);
        while let Some(query) = self.mailbox.take() {
            state.route(query);
        }
    }
}
