use millstream::prelude::*;

fn main() -> ExitCode {
    let job = stream!({
        let numbers = source(iter([1, 2]));
        numbers.sink(stdout());
        #[cfg(test)] // here
        numbers.sink(stderr());
    });
    job.main()
}
