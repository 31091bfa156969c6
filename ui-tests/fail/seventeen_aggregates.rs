use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let n = count();
    let job = stream!({
        source(timed_clicks())
            .window_all(tumbling(minutes(1)))
            .aggregate((n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n)) // here
            .sink(stdout());
    });
    job.main()
}
