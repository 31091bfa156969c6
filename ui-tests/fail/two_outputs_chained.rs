use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .try_map(|c| c.user.parse::<u8>()) // here
            .sink(stdout());
    });
    job.main()
}
