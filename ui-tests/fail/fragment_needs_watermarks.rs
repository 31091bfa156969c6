use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .apply(per_user(minutes(1))) // here
            .sink(stdout());
    });
    job.main()
}
