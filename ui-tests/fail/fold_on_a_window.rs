use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(timed_clicks())
            .window_all(tumbling(minutes(1)))
            .fold(0.0, |total, c| *total += c.price) // here
            .sink(stdout());
    });
    job.main()
}
