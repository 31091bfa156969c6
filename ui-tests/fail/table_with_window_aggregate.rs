use millstream::prelude::*;
use millstream::table::ToTable;
use millstream_ui_tests::*;

fn main() -> ExitCode {
    let job = stream!({
        source(timed_clicks())
            .to_table(|click| (click.page, Some(1u32)))
            .group_by(|page, _| page % 2)
            .aggregate(count()) // here
            .changes()
            .sink(stdout());
    });
    job.main()
}
