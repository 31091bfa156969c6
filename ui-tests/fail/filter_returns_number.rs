use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .filter(|c| c.page) // here
            .sink(stdout());
    });
    job.main()
}
