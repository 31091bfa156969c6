use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let (front, other) = source(clicks()).split(|c| c.page == 0); // here
        front.sink(stdout());
    });
    job.main()
}
