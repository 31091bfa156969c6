use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .map(|_| Opaque)
            .sink(stdout()); // here
    });
    job.main()
}
