use millstream::prelude::*;

fn halve_twice() -> impl Fragment<u32, WithTime<u32, Untimed>> {
    let halve = stream!(|numbers: Stream<u32>| numbers.map(|n| n / 2));
    stream!(|numbers: Stream<u32>| -> WithTime<u32, Untimed> { numbers.iterate(rounds(2), halve) })
}

fn main() -> ExitCode {
    let step = stream!(|numbers: Stream<u32>| numbers.apply(halve_twice()));
    let job = stream!({
        source(iter([64u32])).iterate(rounds(3), step).sink(stdout()); // here
    });
    job.main()
}
