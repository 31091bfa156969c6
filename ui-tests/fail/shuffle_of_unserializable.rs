use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(clicks())
            .map(|_| Opaque)
            .rebalance() // here
            .sink(for_each(drop));
    });
    job.main()
}
