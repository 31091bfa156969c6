use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let all = source(clicks());
        let some = if std::env::args().count() > 1 { // here
            all.filter(|c| c.page > 0)
        };
        some.sink(stdout());
    });
    job.main()
}
