use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        let least = std::rc::Rc::new(1);
        source(clicks())
            .filter(|c| c.page > *least) // here
            .sink(stdout());
    });
    job.main()
}
