use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let all = source(clicks());
        source(iter([1]))
            .map(|_| all.map(|c| c.page)) // here
            .sink(stdout());
    });
    job.main()
}
