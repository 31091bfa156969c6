use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks()).split(|c| c.page == 0).0.sink(stdout()); // here
    });
    job.main()
}
