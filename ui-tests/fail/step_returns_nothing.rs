use millstream::prelude::*;

fn main() -> ExitCode {
    let step = stream!(|numbers: Stream<u32>| numbers.sink(stdout()));
    let job = stream!({
        source(iter([1u32])).iterate(rounds(3), step).sink(stdout()); // here
    });
    job.main()
}
