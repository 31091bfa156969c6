use millstream::prelude::*;
use millstream::table::ToTable;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(timed_clicks())
            .to_table(|click| (click.page, Some(1u32)))
            .key_by(|visits| *visits) // here
            .window(tumbling(minutes(1)))
            .aggregate(count())
            .sink(stdout());
    });
    job.main()
}
