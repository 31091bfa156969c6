use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .fliter(|c| c.page > 0) // here
            .map(|c| c.page)
            .sink(stdout());
    });
    job.main()
}
