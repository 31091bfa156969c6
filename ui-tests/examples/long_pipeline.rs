//! 200 stages in a line and 40 readers of one stream, which rustc can build only because the macro cuts long chains.

use millstream::prelude::*;

/// Five stages for each number of the first list, and a reader for each of the second.
macro_rules! job {
    ([$($stage:tt)*], [$($reader:tt)*], $out:ident) => {
        stream!({
            let numbers = source(iter(0..1000u64))
                $(.map(|n| n + $stage).filter(|n| *n > 0).flat_map(Some).inspect(|_| ()).map(|n| n + 1))*;
            $(numbers.map(|n| n * $reader).sink(collect(&$out));)*
        })
    };
}

fn main() -> Result<(), millstream::JobError> {
    let out = Collected::new();
    let job = job!(
        [1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40],
        [2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41],
        out
    );
    job.run(&Options::default())?;
    let (added, factors) = ((1..=40).sum::<u64>() + 40, (2..=41).sum::<u64>());
    assert_eq!(out.take().iter().sum::<u64>(), (0..1000).map(|n| (n + added) * factors).sum::<u64>());
    Ok(())
}
