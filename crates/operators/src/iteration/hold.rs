//! Keeps a loop between two rounds while a checkpoint is taken, from the first worker's barrier until its outcome is
//! known. Every worker then saves the same round.

#[derive(Default)]
pub(super) struct Hold {
    pub is_set: bool,
    /// Checkpoints whose outcome some worker has heard. Every worker hears of each, in order.
    outcomes: u64,
}

impl Hold {
    /// A worker that has heard so many outcomes stands at a barrier. Returns whether that has set the hold.
    pub fn ask(&mut self, outcomes: u64) -> bool {
        outcomes == self.outcomes && !std::mem::replace(&mut self.is_set, true)
    }

    /// Whether such a request has had its effect, or can have none because its checkpoint is over.
    pub fn has_heeded(&self, outcomes: u64) -> bool {
        self.outcomes > outcomes || (self.outcomes == outcomes && self.is_set)
    }

    /// The first to hear an outcome lets the loop go on, so that checkpoints which follow each other closely cannot
    /// starve it. Returns whether this worker is the first.
    pub fn release(&mut self, outcomes: u64) -> bool {
        let is_first = outcomes > self.outcomes;
        if is_first {
            *self = Hold { is_set: false, outcomes };
        }
        is_first
    }
}

/// What one worker's head knows of the hold.
#[derive(Default)]
pub(super) struct Holder {
    /// The checkpoints whose outcome it has heard.
    pub outcomes: u64,
    has_asked: bool,
}

impl Holder {
    /// Gives the number to ask for the hold with, unless it has asked since the last outcome.
    pub fn ask(&mut self) -> Option<u64> {
        (!std::mem::replace(&mut self.has_asked, true)).then_some(self.outcomes)
    }

    /// Gives the number to release the hold with.
    pub fn hear_outcome(&mut self) -> u64 {
        *self = Holder { outcomes: self.outcomes + 1, has_asked: false };
        self.outcomes
    }
}
