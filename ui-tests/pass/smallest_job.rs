use millstream::prelude::*;

fn main() -> ExitCode {
    stream!({ source(iter(0..10u64)).map(|n| n * 2).sink(stdout()); }).main()
}
