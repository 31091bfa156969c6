use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let all = source(clicks());
        for _ in 0..2 {
            all.sink(stdout()); // here
        }
    });
    job.main()
}
