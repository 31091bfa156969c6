use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .key_by(|c| &c.user)
            .fold(std::time::Instant::now(), |_, _| ()) // here
            .uid("state")
            .sink(for_each(drop));
    });
    job.main()
}
