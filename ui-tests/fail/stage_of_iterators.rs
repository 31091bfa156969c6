use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .key_by(|c| c.page)
            .sum(|c| c.price) // here
            .sink(stdout());
    });
    job.main()
}
