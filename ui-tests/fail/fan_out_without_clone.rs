use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let all = source(clicks()).map(|_| Opaque);
        all.sink(for_each(drop));
        all.sink(for_each(drop)); // here
    });
    job.main()
}
