use millstream::pattern::{MatchPattern, Pattern};
use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let pattern = Pattern::begin("cart", |c: &Click| c.page == 2)
        .until(|c| c.page == 3) // here
        .within(minutes(1));
    let job = stream!({
        source(timed_clicks())
            .key_by(|c| &c.user)
            .match_pattern(pattern)
            .map(|found| found.parts)
            .sink(stdout());
    });
    job.main()
}
