use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .union(vec![1, 2]) // here
            .sink(stdout());
    });
    job.main()
}
