//! `load_first` with a source that fetches in the background, and implements only what it must.

use crate::support::stepped;
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};

/// Gives one rate, once the clock has reached this time.
struct Rates(Timestamp);

struct Fetch(Option<Timestamp>, StageContext);

impl Source for Rates {
    type Record = u32;
    type Reader = Fetch;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("rates")
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(vec![SplitId("rates".into())])
    }

    fn open(&self, _: &SplitId, _: Option<()>, context: &StageContext) -> Result<Fetch> {
        Ok(Fetch(Some(self.0), context.clone()))
    }
}

impl SplitReader for Fetch {
    type Record = u32;
    type Position = ();

    fn read(&mut self) -> Result<Read<u32>> {
        if self.0.take_if(|due| *due <= self.1.now()).is_some() {
            return Ok(Read::Record(10));
        }
        self.0.inspect(|due| self.1.wake_after(due - 1));
        Ok(Read::Pending)
    }

    fn position(&self) {}
}

#[test]
fn the_first_answer_is_awaited_and_one_that_never_comes_is_reported() {
    for (due, expected) in [(3000, 20), (3_000_000, 2)] {
        let (mut rig, out) = (stepped(4), Collected::new());
        let job = stream!({
            let rates = source(Rates(due)).broadcast().load_first();
            source(iter([2])).connect(rates).enrich(1, |rate, new| *rate = new, |rate, n| n * rate).sink(collect(&out));
        });
        let mut run = rig.start(&job, 2);
        (0..12).for_each(|_| rig.tick(&mut run).unwrap());
        assert_eq!(out.take(), [expected]);
        assert_eq!(rig.said().contains("`load_first` has waited 10s for `rates`"), expected == 2, "{}", rig.said());
    }
}
