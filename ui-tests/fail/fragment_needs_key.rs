use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .apply(first_of_key()) // here
            .sink(stdout());
    });
    job.main()
}
