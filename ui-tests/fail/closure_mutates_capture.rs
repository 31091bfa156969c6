use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let mut seen = Vec::new();
        source(clicks())
            .inspect(|c| seen.push(c.page)) // here
            .sink(stdout());
    });
    job.main()
}
