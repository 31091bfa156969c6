use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let all = source(clicks()) // here
        let pages = all.map(|c| c.page);
        pages.sink(stdout());
    });
    job.main()
}
