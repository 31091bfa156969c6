use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks().watermarks(|c| c.user.clone(), monotonous())) // here
            .key_by(|c| c.page)
            .window(tumbling(minutes(1)))
            .aggregate(count())
            .sink(stdout());
    });
    job.main()
}
