use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .map(|c| c.) // here
            .sink(stdout());
    });
    job.main()
}
