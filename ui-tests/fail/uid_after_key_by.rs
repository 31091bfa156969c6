use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .key_by(|c| &c.user)
            .uid("users") // here
            .dedup()
            .sink(stdout());
    });
    job.main()
}
