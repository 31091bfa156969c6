use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .map(|c| (c.page, Opaque))
            .key_by(|pair| pair.0) // here
            .dedup()
            .sink(for_each(drop));
    });
    job.main()
}
