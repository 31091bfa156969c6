use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(timed_clicks())
            .window(tumbling(minutes(1))) // here
            .aggregate((count(), sum(|c| c.price)))
            .sink(stdout());
    });
    job.main()
}
