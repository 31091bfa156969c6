//! Carries lanes on to other processes. It belongs to one worker, which calls it between steps.
//!
//! A lane between processes is an ordinary lane at each end, so writers and gates do not know of it. What is queued at
//! the sending end stays charged until the receiving end says that it has been processed.

use super::{Lane, Message, wire};
use crate::checkpoint::codec;
use crate::{Data, Permanent, Result, StageContext};
use std::any::type_name;
use std::sync::Arc;
use std::task::Waker;

const RECORDS: u8 = 0;
const SIGNAL: u8 = 1;
const BARRIER: u8 = 2;
const REFUND: u8 = 3;

/// A batch and its refund each cross the network and wait for two more threads, so these lanes get more credit.
const CREDIT_FACTOR: usize = 4;
/// Refunds wait until they come to this part of a lane's credit. The rest is enough for the sender to go on.
const REFUNDS_PER_CREDIT: usize = 4;

/// What every frame starts with.
#[derive(Clone, Copy)]
struct Head {
    kind: u8,
    /// Every worker assembles its exchanges in the same order.
    exchange: usize,
    weight: usize,
}

impl Head {
    fn start(self, frame: &mut Vec<u8>) {
        frame.clear();
        frame.push(self.kind);
        frame.extend((self.exchange as u32).to_le_bytes());
        frame.extend((self.weight as u64).to_le_bytes());
    }

    fn split(frame: &[u8]) -> Option<(Head, &[u8])> {
        let (&kind, rest) = frame.split_first()?;
        let (exchange, rest) = rest.split_first_chunk()?;
        let (weight, rest) = rest.split_first_chunk()?;
        let (exchange, weight) = (u32::from_le_bytes(*exchange) as usize, u64::from_le_bytes(*weight) as usize);
        Some((Head { kind, exchange, weight }, rest))
    }
}

/// The lanes of one exchange to and from one worker of another process.
struct Crossing<T> {
    outbound: Arc<Lane<T>>,
    inbound: Arc<Lane<T>>,
    /// The weight that has come in, and has not been refunded to the sender.
    owed: usize,
}

trait Exchange {
    fn take(&mut self, from: usize, head: Head, body: &[u8]) -> Result;
    fn send(&mut self, exchange: usize, frame: &mut Vec<u8>, send: &mut dyn FnMut(usize, &[u8])) -> Result;
}

/// By worker; none for those of this process.
impl<T: Data> Exchange for Vec<Option<Crossing<T>>> {
    fn take(&mut self, from: usize, Head { kind, weight, .. }: Head, body: &[u8]) -> Result {
        let crossing = self.get_mut(from).and_then(Option::as_mut).ok_or("a frame came from no remote worker")?;
        let message = match kind {
            RECORDS => {
                let records = wire::decode(body).map_err(|error| unfit::<T>("read from", error))?;
                Message::Records { records: records.into_iter(), weight }
            }
            SIGNAL => Message::Signal(codec::decode(body)?),
            BARRIER => Message::Barrier(codec::decode(body)?),
            _ => {
                crossing.outbound.refund(weight);
                return Ok(());
            }
        };
        crossing.owed += message.weight();
        crossing.inbound.send(message);
        Ok(())
    }

    fn send(&mut self, exchange: usize, frame: &mut Vec<u8>, send: &mut dyn FnMut(usize, &[u8])) -> Result {
        for (to, crossing) in self.iter_mut().enumerate() {
            let Some(Crossing { outbound, inbound, owed }) = crossing else { continue };
            while let Some(message) = outbound.receive() {
                let mut start = |kind, weight| Head { kind, exchange, weight }.start(frame);
                match message {
                    Message::Records { records, weight } => {
                        start(RECORDS, weight);
                        wire::encode(records.as_slice(), frame).map_err(|error| unfit::<T>("sent to", error))?;
                    }
                    Message::Signal(signal) => {
                        start(SIGNAL, 0);
                        codec::encode_into(&signal, frame)?;
                    }
                    Message::Barrier(barrier) => {
                        start(BARRIER, 0);
                        codec::encode_into(&barrier, frame)?;
                    }
                }
                send(to, frame);
            }
            let processed = *owed - inbound.charged();
            if processed > outbound.credit() / REFUNDS_PER_CREDIT {
                *owed -= processed;
                Head { kind: REFUND, exchange, weight: processed }.start(frame);
                send(to, frame);
            }
        }
        Ok(())
    }
}

fn unfit<T>(verb: &str, error: codec::Error) -> Permanent {
    Permanent(format!("a record of type `{}` cannot be {verb} another process: {error}", type_name::<T>()).into())
}

#[derive(Default)]
pub(crate) struct Remote {
    exchanges: Vec<(StageContext, Box<dyn Exchange>)>,
    frame: Vec<u8>,
}

impl Remote {
    /// Widens an exchange's lanes from the workers of this process to those of the job.
    pub fn extend<T: Data>(&mut self, context: StageContext, ends: [&mut Vec<Arc<Lane<T>>>; 2]) {
        let ([inbound, outbound], layout) = (ends, &context.execution().layout);
        let (credit, idle) = (outbound[0].credit().saturating_mul(CREDIT_FACTOR), Waker::noop());
        let mut crossings = Vec::new();
        for worker in 0..layout.all_workers() {
            crossings.push((!layout.own_workers().contains(&worker)).then(|| {
                outbound.insert(worker, Lane::new(credit, context.waker().clone(), idle.clone()));
                inbound.insert(worker, Lane::new(usize::MAX, idle.clone(), idle.clone()));
                Crossing { outbound: Arc::clone(&outbound[worker]), inbound: Arc::clone(&inbound[worker]), owed: 0 }
            }));
        }
        self.exchanges.push((context, Box::new(crossings)));
    }

    /// Takes a frame from the worker `from`. An error in a known exchange fails the job in the name of its stage.
    pub fn take(&mut self, from: usize, frame: &[u8]) -> Result {
        let (head, body) = Head::split(frame).ok_or("a frame is cut short")?;
        let (context, exchange) = self.exchanges.get_mut(head.exchange).ok_or("a frame names no exchange")?;
        context.guard(|| exchange.take(from, head, body));
        Ok(())
    }

    /// Gives `send` each frame that is due, with the worker that it is for.
    pub fn send(&mut self, send: &mut dyn FnMut(usize, &[u8])) {
        for (number, (context, exchange)) in self.exchanges.iter_mut().enumerate() {
            context.guard(|| exchange.send(number, &mut self.frame, send));
        }
    }
}
