//! A sink that counts rows and sums their checksum.

use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use peers_contract::Tally;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone, Default)]
pub struct TallySink(Arc<Mutex<Tally>>);

impl TallySink {
    pub fn tally(&self) -> Tally {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct TallyWriter {
    own: Tally,
    total: TallySink,
}

impl<const FIELDS: usize> Sink<[i64; FIELDS]> for TallySink {
    type Writer = TallyWriter;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("tally", Guarantee::AtLeastOnce)
    }

    fn open(&self, _: &StageContext) -> Result<TallyWriter> {
        Ok(TallyWriter { own: Tally::default(), total: self.clone() })
    }
}

impl<const FIELDS: usize> SinkWriter<[i64; FIELDS]> for TallyWriter {
    type Prepared = ();

    #[inline]
    fn write(&mut self, row: [i64; FIELDS], _: Option<Timestamp>) -> Result {
        self.own.add(row);
        Ok(())
    }

    fn close(&mut self) -> Result {
        self.total.0.lock().unwrap_or_else(PoisonError::into_inner).merge(self.own);
        Ok(())
    }
}
