use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let pages = source(clicks()).map(|c| c.page); // here
        let pages = source(iter([1, 2]));
        pages.sink(stdout());
    });
    job.main()
}
