#![deny(warnings)]

use millstream::prelude::*;
use millstream_ui_tests::*;

fn main() {
    let (counts, firsts) = (Collected::new(), Collected::new());
    let job = stream!({
        let clicks = source(timed_clicks()).apply(paid(0.1));
        clicks.apply(per_user(minutes(1))).sink(collect(&counts));
        clicks.key_by(|click| &click.user).apply(first_of_key()).map(|click| click.time).sink(collect(&firsts));
    });
    job.run(&Options::default().with_parallelism(2)).unwrap();
    assert_eq!(counts.take_sorted(), [("ann".into(), 2), ("bo".into(), 1)]);
    assert_eq!(firsts.take_sorted(), [1, 2]);
}
