use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .uid("clicks")
            .map(|c| c.page)
            .uid("clicks") // here
            .sink(stdout());
    });
    job.main()
}
