//! Runs the blocking part of a reader: on its worker for a local file, and on another thread for an object in S3.
//!
//! At most one step is under way, so a reader holds the item that it works on and the next.

use super::Opened;
use millstream_core::Result;
use millstream_runtime::{Errand, StageContext};
use std::sync::Arc;
use std::task::Poll;

pub trait Producer: Send + 'static {
    type Item: Send + 'static;

    /// Takes the next step. It gives none at the end.
    fn produce(&mut self, opened: &Arc<Opened>) -> Result<Option<Self::Item>>;
}

pub struct Feed<P: Producer> {
    opened: Arc<Opened>,
    /// None while a step is under way, and after the last.
    producer: Option<P>,
    running: Option<Errand<(P, Option<P::Item>)>>,
    #[cfg(feature = "s3")]
    retries: Option<crate::files::retries::Retries>,
    pub context: StageContext,
}

impl<P: Producer> Feed<P> {
    pub fn new(opened: Opened, producer: P, context: &StageContext) -> Feed<P> {
        #[cfg(feature = "s3")]
        let (mut opened, mut retries) = (opened, None);
        #[cfg(feature = "s3")]
        if let super::opened::Origin::Bucket(bucket, _) = &mut opened.origin {
            let watched = crate::files::retries::Retries::watch(bucket, &opened.object.address, context);
            (retries, *bucket) = (Some(watched.0), watched.1);
        }
        Feed {
            opened: Arc::new(opened),
            producer: Some(producer),
            running: None,
            #[cfg(feature = "s3")]
            retries,
            context: context.clone(),
        }
    }

    #[cfg_attr(not(feature = "avro"), expect(dead_code))]
    pub fn opened(&self) -> &Opened {
        &self.opened
    }

    /// None while a step is under way, and after the last.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub fn producer(&mut self) -> Option<&mut P> {
        self.producer.as_mut()
    }

    /// Starts the next step of an object in S3, so that it overlaps with the work on the last item.
    pub fn prefetch(&mut self) -> Result {
        if let Some(mut producer) = self.producer.take_if(|_| self.opened.object.is_remote()) {
            let opened = Arc::clone(&self.opened);
            let step = move || producer.produce(&opened).map(|item| (producer, item));
            self.running = Some(self.context.in_background(step)?);
        }
        Ok(())
    }

    /// The next item. If it is pending, the worker is woken when it has come.
    pub fn poll(&mut self) -> Result<Poll<Option<P::Item>>> {
        self.prefetch()?;
        let done = self.running.take_if(|running| running.is_done());
        #[cfg(feature = "s3")]
        if let Some(retries) = &mut self.retries {
            retries.report(self.running.is_some(), &self.context);
        }
        let step = match (done, self.producer.take()) {
            (Some(done), _) => done.wait(),
            (None, Some(mut producer)) => producer.produce(&self.opened).map(|item| (producer, item)),
            (None, None) if self.running.is_some() => return Ok(Poll::Pending),
            (None, None) => return Ok(Poll::Ready(None)),
        };
        let (producer, item) = step.map_err(|error| self.opened.explain(error))?;
        self.producer = item.is_some().then_some(producer);
        Ok(Poll::Ready(item))
    }
}
