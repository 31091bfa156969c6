//! What release 0.1 left when it had stopped after ten numbers: `release-0.1/savepoint`, which holds them as a batch,
//! and `database.sql`, which has their rows and the markers.

use crate::services::checkpointing;
use crate::services::postgres::Postgres;
use crate::{Number, assert_each_once};
use millstream::connectors::postgres;
use millstream::prelude::*;
use std::path::Path;

fn job(server: &Postgres, input: channel::Channel<u32>) -> Job {
    stream!({
        source(input).uid("in").map(|n| Number { n }).sink(postgres::table(server.url(), "numbers")).uid("out");
    })
}

#[test]
fn the_markers_of_the_release_say_whether_its_batch_is_written_again() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/postgres/release-0.1");
    let database = std::fs::read_to_string(folder.join("database.sql")).unwrap();
    for before_commit in ["", "TRUNCATE numbers; UPDATE millstream_progress SET batch = 0"] {
        let (server, state) = (Postgres::with(&format!("{database}{before_commit}")), tempfile::tempdir().unwrap());
        let ((sender, input), mut options) = (channel(16), checkpointing(&state));
        (10..20).for_each(|n| sender.send(n).unwrap());
        drop(sender);
        options.checkpoints.restore = Some(folder.join("savepoint"));
        job(&server, input).run(&options).unwrap();
        assert_each_once(&server, 20);
    }
}
