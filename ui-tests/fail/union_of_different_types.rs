use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .union(source(iter([1u8]))) // here
            .sink(stdout());
    });
    job.main()
}
