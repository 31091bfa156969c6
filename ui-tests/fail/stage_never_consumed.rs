use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .filter(|c| c.page > 0)
            .map(|c| c.page); // here
    });
    job.main()
}
