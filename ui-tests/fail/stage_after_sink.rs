use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .sink(stdout()) // here
            .map(|c| c)
            .sink(stderr());
    });
    job.main()
}
