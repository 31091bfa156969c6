use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .fold(0, |count, _| *count += 1) // here
            .sink(stdout());
    });
    job.main()
}
