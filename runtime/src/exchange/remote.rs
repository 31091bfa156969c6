//! Carries channels on to other processes. It belongs to one worker, which calls it between steps.
//!
//! A channel between processes is an ordinary channel at each end, so writers and gates do not know of it. What is queued at
//! the sending end stays charged until the receiving end says that it has been processed.

use super::{Inbox, Message, Outbound, ReceiveBuffers};
use crate::StageContext;
use millstream_core::codec::{RoundTrip, Trip};
use millstream_core::{Data, Permanent, Result, Stamp, codec, wire};
use std::any::type_name;
use std::sync::Arc;
use std::task::Waker;

const RECORDS: u8 = 0;
const SIGNAL: u8 = 1;
const BARRIER: u8 = 2;
const REFUND: u8 = 3;

/// A batch and its refund each cross the network and wait for two more threads, so these channels get more credit.
const CREDIT_FACTOR: usize = 4;
/// Refunds wait until they come to this part of a channel's credit. The rest is enough for the sender to go on.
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

/// The channels of one exchange to and from one worker of another process.
struct Crossing<T> {
    /// It has one channel, that of this worker.
    outbound: Arc<Inbox<T>>,
    /// The weight that has come in, and has not been refunded to the sender.
    owed: usize,
}

struct Crossings<T> {
    /// None for the workers of this process.
    by_worker: Vec<Option<Crossing<T>>>,
    /// This worker's inbox.
    inbound: Arc<Inbox<T>>,
    buffers: ReceiveBuffers<T>,
    round_trip: RoundTrip,
    context: StageContext,
}

trait Exchange {
    fn take(&mut self, from: usize, head: Head, body: &[u8]) -> Result;
    fn send(&mut self, exchange: usize, frame: &mut Vec<u8>, send: &mut dyn FnMut(usize, &[u8])) -> Result;
}

impl<T: Data> Exchange for Crossings<T> {
    fn take(&mut self, from: usize, Head { kind, weight, .. }: Head, body: &[u8]) -> Result {
        let crossing =
            self.by_worker.get_mut(from).and_then(Option::as_mut).ok_or("a frame came from no remote worker")?;
        let message = match kind {
            RECORDS => {
                let records = wire::decode(body).map_err(|error| unfit::<T>("read from", error))?;
                Message::Records { records: records.into_iter(), weight }
            }
            SIGNAL => Message::Signal(codec::decode(body)?),
            BARRIER => Message::Barrier(codec::decode(body)?),
            _ => {
                crossing.outbound.refund(0, weight);
                return Ok(());
            }
        };
        crossing.owed += message.weight();
        self.inbound.send(from, message);
        Ok(())
    }

    fn send(&mut self, exchange: usize, frame: &mut Vec<u8>, send: &mut dyn FnMut(usize, &[u8])) -> Result {
        for (to, crossing) in self.by_worker.iter_mut().enumerate() {
            let Some(Crossing { outbound, owed }) = crossing else { continue };
            let mut outcome = Ok(());
            outbound.receive(&mut self.buffers, |_, message| {
                if outcome.is_ok() {
                    outcome = encode(&message, exchange, frame)
                        .and_then(|()| match &*message {
                            Message::Records { records, .. } => {
                                check_sample(records.as_slice(), frame.len(), &mut self.round_trip, &self.context)
                            }
                            _ => Ok(()),
                        })
                        .map(|()| send(to, frame));
                }
            });
            outcome?;
            let processed = *owed - self.inbound.charged(to);
            if processed > outbound.credit() / REFUNDS_PER_CREDIT {
                *owed -= processed;
                Head { kind: REFUND, exchange, weight: processed }.start(frame);
                send(to, frame);
            }
        }
        Ok(())
    }
}

fn encode<T: Data>(message: &Message<T>, exchange: usize, frame: &mut Vec<u8>) -> Result {
    let mut start = |kind, weight| Head { kind, exchange, weight }.start(frame);
    match message {
        Message::Records { records, weight } => {
            start(RECORDS, *weight);
            Ok(wire::encode(records.as_slice(), frame).map_err(|error| unfit::<T>("sent to", error))?)
        }
        Message::Signal(signal) => {
            start(SIGNAL, 0);
            codec::encode_into(signal, frame)
        }
        Message::Barrier(barrier) => {
            start(BARRIER, 0);
            codec::encode_into(barrier, frame)
        }
    }
}

/// The two codecs show a type the same serde form, and that of checkpoints can tell where a value has changed.
fn check_sample<T: Data>(
    records: &[(T, Stamp)],
    mut sent_bytes: usize,
    round_trip: &mut RoundTrip,
    context: &StageContext,
) -> Result {
    let mut bytes = Vec::new();
    for (record, _) in records {
        if !round_trip.is_due_after(std::mem::take(&mut sent_bytes)) {
            break;
        }
        bytes.clear();
        // Only checkpoints limit the depth of a value.
        if codec::encode_into(record, &mut bytes).is_ok() {
            round_trip.check::<T>(&bytes, context)?;
        }
    }
    Ok(())
}

fn unfit<T>(verb: &str, error: codec::Error) -> Permanent {
    Permanent(format!("a record of type `{}` cannot be {verb} another process: {error}", type_name::<T>()).into())
}

/// One worker's ends of the channels to and from other processes.
#[derive(Default)]
pub struct Remote {
    exchanges: Vec<(StageContext, Box<dyn Exchange>)>,
    frame: Vec<u8>,
}

impl Remote {
    /// Widens an exchange's channels from the workers of this process to those of the job.
    pub fn extend<T: Data>(&mut self, context: StageContext, inbound: &Arc<Inbox<T>>, outbound: &mut Outbound<T>) {
        let (layout, credit) = (&context.layout(), inbound.credit().saturating_mul(CREDIT_FACTOR));
        let (own, sender) = (layout.own_workers(), Arc::<[Waker]>::from([context.waker().clone()]));
        let cross = || Crossing {
            outbound: Inbox::new(credit, outbound.sender, Arc::clone(&sender), Waker::noop().clone()),
            owed: 0,
        };
        let by_worker = Vec::from_iter((0..layout.all_workers()).map(|worker| (!own.contains(&worker)).then(cross)));
        let inbox_of = |(worker, crossing): (usize, &Option<Crossing<T>>)| match crossing {
            Some(crossing) => Arc::clone(&crossing.outbound),
            None => Arc::clone(&outbound.inboxes[worker - own.start]),
        };
        outbound.inboxes = by_worker.iter().enumerate().map(inbox_of).collect();
        let crossings = Crossings {
            by_worker,
            inbound: Arc::clone(inbound),
            buffers: ReceiveBuffers::default(),
            round_trip: RoundTrip::new(Trip::Network),
            context: context.clone(),
        };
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
