use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let all = source(clicks());
        let chosen = match std::env::args().count() {
            1 => all.filter(|c| c.page > 0), // here
            _ => all,
        };
        chosen.sink(stdout());
    });
    job.main()
}
