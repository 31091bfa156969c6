use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let pages = source(timed_clicks()).key_by(|c| c.page);
        source(timed_clicks())
            .key_by(|c| &c.user)
            .interval_join(pages, seconds(0)..=seconds(1))
            .inner(|a, b| a.page + b.page) // here
            .sink(stdout());
    });
    job.main()
}
