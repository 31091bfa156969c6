use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let clicks = source(clicks());
        let pages = clicks.map(|c| c.page); // here
        clicks.sink(stdout());
    });
    job.main()
}
