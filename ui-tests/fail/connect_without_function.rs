use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .connect(source(clicks())) // here
            .map(|c| c)
            .sink(stdout());
    });
    job.main()
}
