use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(iter([1u8]))
            .apply(paid(1.0)) // here
            .sink(stdout());
    });
    job.main()
}
