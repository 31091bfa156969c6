use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .apply(|c: Click| c.page) // here
            .sink(stdout());
    });
    job.main()
}
