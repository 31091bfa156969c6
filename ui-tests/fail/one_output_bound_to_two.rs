use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let (first, second) = source(clicks()).map(|c| c.page); // here
        first.sink(stdout());
        second.sink(stdout());
    });
    job.main()
}
