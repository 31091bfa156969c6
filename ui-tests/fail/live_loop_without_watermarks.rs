use millstream::iteration::{IterateLive, every};
use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let links = source(timed_clicks());
        source(iter([1u32]))
            .key_by(|page| *page)
            .iterate_live(links.key_by(|c| c.page), every(minutes(1)), |_, _| false, |_, _| None) // here
            .sink(stdout());
    });
    job.main()
}
