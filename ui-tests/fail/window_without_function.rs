use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(timed_clicks())
            .key_by(|c| &c.user)
            .window(tumbling(minutes(1))) // here
            .sink(stdout());
    });
    job.main()
}
