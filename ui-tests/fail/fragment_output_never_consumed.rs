use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks()).apply(paid(1.0)); // here
    });
    job.main()
}
