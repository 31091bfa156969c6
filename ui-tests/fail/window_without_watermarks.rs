use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .key_by(|c| &c.user)
            .window(tumbling(minutes(1))) // here
            .aggregate(count())
            .sink(stdout());
    });
    job.main()
}
