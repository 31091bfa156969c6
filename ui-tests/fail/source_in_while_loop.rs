use millstream::prelude::*;

fn main() -> ExitCode {
    let job = stream!({
        while std::env::args().count() > 1 {
            source(iter([1])).sink(stdout()); // here
        }
    });
    job.main()
}
