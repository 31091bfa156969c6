use millstream::prelude::*;
use millstream::table::ToTable;

fn main() -> ExitCode {
    let job = stream!({
        source(iter([1u32]))
            .to_table(|n| (n, Some(n))) // here
            .changes()
            .sink(stdout());
    });
    job.main()
}
