use millstream::prelude::*;
use millstream::table::ToTable;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(timed_clicks())
            .to_table(|click| (click.page, Some(1u32)))
            .sink(stdout()); // here
    });
    job.main()
}
