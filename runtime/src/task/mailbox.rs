//! Carries mail from any thread to the one thread that runs a task.
//!
//! The coordinator uses it to start, complete and abort checkpoints, and to end the job. The task looks into it
//! before every step, so looking into an empty mailbox costs one atomic load. It is bounded, and tells the sender
//! why it refuses mail.

use millstream_core::lock;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// Mail of one priority that may wait.
const CAPACITY: usize = 1024;

/// Urgent mail is taken first. Mail of one priority is taken in the order in which it was posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// It overtakes other mail.
    Urgent,
    /// It waits for its turn.
    Normal,
}

/// Why mail was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Full,
    /// The mailbox hands out what it has, and takes nothing new.
    Quiesced,
    /// The mailbox has dropped what it had.
    Closed,
}

struct Queues<M> {
    queues: [VecDeque<M>; 2],
    /// None while the mailbox is open.
    refusal: Option<Refusal>,
}

struct Shared<M> {
    mail_queues: Mutex<Queues<M>>,
    /// Written only under the lock.
    has_mail: AtomicBool,
    owner: Waker,
}

/// The posting side of a mailbox.
pub struct Address<M>(Arc<Shared<M>>);

impl<M> Address<M> {
    /// How much mail waits.
    pub fn waiting(&self) -> usize {
        lock(&self.0.mail_queues).queues.iter().map(VecDeque::len).sum()
    }

    /// Queues mail, and wakes the task's worker.
    pub fn post(&self, priority: Priority, mail: M) -> Result<(), Refusal> {
        let mut mail_queues = lock(&self.0.mail_queues);
        let is_full = mail_queues.queues[priority as usize].len() == CAPACITY;
        if let Some(refusal) = mail_queues.refusal.or(is_full.then_some(Refusal::Full)) {
            return Err(refusal);
        }
        mail_queues.queues[priority as usize].push_back(mail);
        self.0.has_mail.store(true, Ordering::Release);
        drop(mail_queues);
        self.0.owner.wake_by_ref();
        Ok(())
    }
}

/// The taking side, which one thread owns.
pub struct Mailbox<M>(Arc<Shared<M>>);

impl<M> Mailbox<M> {
    /// An empty one, whose mail wakes `owner`.
    pub fn new(owner: Waker) -> Mailbox<M> {
        let mail_queues = Mutex::new(Queues { queues: Default::default(), refusal: None });
        Mailbox(Arc::new(Shared { mail_queues, has_mail: AtomicBool::new(false), owner }))
    }

    /// Where other threads post to it.
    pub fn address(&self) -> Address<M> {
        Address(Arc::clone(&self.0))
    }

    /// Takes the next mail.
    pub fn take(&mut self) -> Option<M> {
        if !self.0.has_mail.load(Ordering::Acquire) {
            return None;
        }
        let mut mail_queues = lock(&self.0.mail_queues);
        let mail = mail_queues.queues.iter_mut().find_map(VecDeque::pop_front);
        self.0.has_mail.store(mail_queues.queues.iter().any(|queue| !queue.is_empty()), Ordering::Release);
        mail
    }

    /// Refuses new mail.
    pub fn quiesce(&mut self) {
        lock(&self.0.mail_queues).refusal.get_or_insert(Refusal::Quiesced);
    }

    /// Also drops what waits.
    pub fn close(&mut self) {
        *lock(&self.0.mail_queues) = Queues { queues: Default::default(), refusal: Some(Refusal::Closed) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Priority::{Normal, Urgent};
    use millstream_core::WakeFlag;

    fn drain(mailbox: &mut Mailbox<usize>) -> Vec<usize> {
        std::iter::from_fn(|| mailbox.take()).collect()
    }

    #[test]
    fn mail_from_another_thread_wakes_the_owner_and_urgent_mail_comes_first() {
        let owner = WakeFlag::default();
        let mut mailbox = Mailbox::new(owner.waker());
        let address = mailbox.address();
        let post = move || [(Normal, 1), (Urgent, 2), (Normal, 3), (Urgent, 4)].map(|(rank, n)| address.post(rank, n));
        assert_eq!(std::thread::spawn(post).join().unwrap(), [Ok(()); 4]);
        assert!(owner.take());
        assert_eq!(drain(&mut mailbox), [2, 4, 1, 3]);
    }

    #[test]
    fn a_quiesced_mailbox_hands_out_what_it_has_and_a_closed_one_nothing() {
        let mut mailbox = Mailbox::new(Waker::noop().clone());
        let address = mailbox.address();
        address.post(Normal, 1).unwrap();
        address.post(Normal, 2).unwrap();
        mailbox.quiesce();
        assert_eq!(address.post(Urgent, 3), Err(Refusal::Quiesced));
        assert_eq!(mailbox.take(), Some(1));
        mailbox.close();
        mailbox.quiesce();
        assert_eq!(address.post(Urgent, 4), Err(Refusal::Closed));
        assert_eq!(mailbox.take(), None);
    }

    #[test]
    fn a_full_mailbox_still_takes_urgent_mail() {
        let mailbox = Mailbox::new(Waker::noop().clone());
        let address = mailbox.address();
        (0..CAPACITY).for_each(|mail| address.post(Normal, mail).unwrap());
        assert_eq!(address.post(Normal, 0), Err(Refusal::Full));
        assert_eq!(address.post(Urgent, 0), Ok(()));
    }
}
