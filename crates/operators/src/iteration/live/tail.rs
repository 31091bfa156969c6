//! The end of a live loop: gives the offers to their keys, and reports each round once all of its offers are in.

use super::keys::{LoopKeys, Shared};
use super::progress::LiveMessage;
use crate::Either;
use millstream_core::{Result, Signal, Stamp};
use millstream_runtime::chain::{Chains, Flow, Flush, Lifecycle, Operator, Void};
use std::rc::Rc;

pub(super) struct Tail<T, L, K: LoopKeys<T, L>>(pub Rc<Shared<T, L, K>>);

impl<T, L, K: LoopKeys<T, L>> Lifecycle for Tail<T, L, K> {}

impl<T: 'static, L: 'static, K: LoopKeys<T, L>> Operator<T, ()> for Tail<T, L, K> {
    /// It is always ready, or a full exchange could wait for a head that waits for it.
    #[inline]
    fn record(&mut self, offer: T, stamp: Stamp, _: &mut impl Chains<()>) -> Result<Flow> {
        self.0.keys.borrow_mut().record(Either::Left(offer), stamp, &mut Void).map(|_| Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, _: &mut impl Chains<()>) -> Result<Flow> {
        let under_way = self.0.progress.lock().moment;
        if let Some(moment) = under_way.filter(|&moment| signal == Signal::Watermark(moment)) {
            self.0.keys.borrow_mut().flush(Flush::Idle, &mut Void)?;
            let work = std::mem::take(&mut self.0.made.borrow_mut().work[(!moment & 1) as usize]);
            self.0.progress.submit(LiveMessage::Report { work })?;
        }
        Ok(Flow::Ready)
    }
}
