use millstream::pattern::{MatchPattern, Pattern};
use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let pattern = Pattern::begin("home", |c: &Click| c.page == 1).next("cart", |c| c.page == 2);
    let job = stream!({
        source(timed_clicks())
            .match_pattern(pattern) // here
            .map(|found| found.parts)
            .sink(stdout());
    });
    job.main()
}
