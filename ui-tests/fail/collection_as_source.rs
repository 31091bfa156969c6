use millstream::prelude::*;

fn main() -> ExitCode {
    let job = stream!({
        source(vec![1, 2]) // here
            .map(|n| n)
            .sink(stdout());
    });
    job.main()
}
