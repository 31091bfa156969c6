use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let _ = source(clicks()).map(|c| c.page); // here
    });
    job.main()
}
