//! Tables that are read by logical replication, and mirrored.

#[path = "../../examples/pgbench_report.rs"]
#[expect(dead_code, reason = "the example's `main` is not called")]
mod example;

use crate::services::postgres::Postgres;
use crate::services::process::{JobProcess, places, serve_if_child};
use crate::services::{assert_says, checkpointing, plain, until};
use millstream::connectors::postgres;
use millstream::prelude::*;
use millstream::table::{Row, TableKey, ToTable};
use serde::{Deserialize, Serialize};
use std::process::Stdio;

const QUERY: &str = "SELECT bid, count(*), sum(abalance), max(abalance), bbalance \
                     FROM pgbench_branches JOIN pgbench_accounts USING (bid) GROUP BY bid ORDER BY bid";

#[track_caller]
fn await_equal(server: &Postgres, query: &str, other: &str) {
    until(query, || server.sql(query) == server.sql(other));
}

/// `REPLICA_KILLS` sets the number of kills.
#[test]
fn the_report_on_pgbench_never_shows_half_a_transaction_through_kills_and_rescaling() {
    serve_if_child(|url| example::report(url.into()));
    let (server, state) = (Postgres::logical(""), tempfile::tempdir().unwrap());
    assert!(server.pgbench("--initialize --quiet").stderr(Stdio::null()).status().unwrap().success());
    server.sql(
        "DELETE FROM pgbench_accounts WHERE aid > 20000 AND aid % 1000 > 0; \
         INSERT INTO pgbench_branches VALUES (2, 0), (3, 0); UPDATE pgbench_accounts SET bid = 1 + aid % 3; \
         CREATE PUBLICATION millstream FOR TABLE pgbench_accounts, pgbench_branches; \
         CREATE TABLE branch_report (bid int PRIMARY KEY, accounts bigint, accounts_total bigint, highest int, balance int); \
         INSERT INTO branch_report VALUES (99, 0, 0, 0, 0)",
    );
    let transfer = "\\set aid random(1, 20000)\n\\set bid random(1, 3)\n\\set delta random(-5000, 5000)\nBEGIN;\n\
                    UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;\n\
                    UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = :bid;\nEND;";
    std::fs::write(server.path("transfer"), transfer).unwrap();
    let arguments =
        format!("--no-vacuum --client 2 --rate 300 --time 3000 --file {}", server.path("transfer").display());
    let mut load = server.pgbench(&arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let folder = [("MILLSTREAM_CHECKPOINT_DIR", state.path().display().to_string())];
    let start = |round: usize, more: &str| {
        let disk = if round % 4 == 3 { "--state-memory 1MiB" } else { "" };
        let (workers, unaligned) = (round % 3 + 1, ["0s", "1h"][round % 2]);
        let flags =
            format!("--parallelism {workers} --unaligned-after {unaligned} --checkpoint-interval 30ms {disk} {more}");
        let is_cluster = cfg!(feature = "cluster") && round % 5 == 4;
        let places = if is_cluster { places(2).collect() } else { vec![String::new()] };
        Vec::from_iter(
            places.iter().map(|place| JobProcess::start(&server.url(), &format!("{flags} {place}"), &folder)),
        )
    };
    let read = || {
        let sums = server.sql("SELECT sum(accounts_total), sum(balance), sum(accounts) FROM branch_report");
        let [accounts, branches, count] = Vec::from_iter(sums.split('|'))[..] else { panic!("{sums}") };
        assert!(accounts == branches && ["0", "20080"].contains(&count), "{sums}");
        sums
    };
    let checkpoints =
        || millstream_engine::checkpoint::Stored::at_path(state.path()).map_or(0, |stored| stored.id().0 as usize);
    for round in 0..2 {
        let mut processes = start(round, "--max-rate 2000");
        (0..5).for_each(|_| processes[0].advance(checkpoints));
        assert_eq!(read(), "0|0|0", "the copy has ended already");
    }
    let kills = std::env::var("REPLICA_KILLS").map_or(5, |kills| kills.parse().unwrap());
    for round in 2..2 + kills {
        let mut processes = start(round, "");
        for _ in 0..3 + round % 3 {
            let before = read();
            let mut looks = 0;
            processes[0].advance(|| usize::from(std::mem::replace(&mut looks, 1) == 1 && read() != before));
        }
    }
    load.kill().and_then(|()| load.wait()).unwrap();

    let _running = start(1, "");
    for change in [
        "SELECT",
        "DELETE FROM pgbench_accounts WHERE aid % 7 = 0",
        "UPDATE pgbench_accounts SET bid = 1 WHERE bid = 3",
        "UPDATE pgbench_accounts SET aid = -aid, abalance = 7000 WHERE aid < 50; UPDATE pgbench_branches SET bid = 5 WHERE bid = 2",
        "ALTER TABLE pgbench_accounts ADD note text; UPDATE pgbench_accounts SET bid = 5, abalance = NULL WHERE aid = -1",
        "INSERT INTO pgbench_accounts VALUES (0, 3, 1); TRUNCATE pgbench_accounts; INSERT INTO pgbench_accounts VALUES (1, 1, 4)",
        "TRUNCATE pgbench_branches",
    ] {
        server.sql(change);
        await_equal(&server, "SELECT * FROM branch_report ORDER BY bid", QUERY);
    }
    let end = server.sql("CREATE TABLE other AS SELECT generate_series(1, 10000); SELECT pg_current_wal_lsn()");
    await_equal(&server, &format!("SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots"), "SELECT true");
}

fn copy<K: TableKey, V: Row>(url: &str, table: &str, key: &'static [&'static str]) -> Job {
    let mut database = postgres::replica(url, "all \"o'f\" it").retry_for(seconds(20));
    let (rows, output) = (database.table::<K, V>(table), postgres::table(url, "copy").mirror(key.iter().copied()));
    stream!({
        source(database.log())
            .uid("log")
            .read_table(rows)
            .uid("rows")
            .transactions()
            .uid("whole")
            .sink(output)
            .uid("copy");
    })
}

const PUBLISH: &str = r#"CREATE PUBLICATION "all ""o'f"" it" FOR TABLE"#;

#[test]
fn every_kind_of_value_is_mirrored_and_so_is_a_large_one_that_an_update_leaves_alone() {
    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    enum Mood {
        Glad,
    }

    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    struct Wide {
        shop: String,
        id: i64,
        note: Option<String>,
        price: String,
        ratio: f64,
        is_open: bool,
        at: IsoTime,
        tags: Vec<Option<String>>,
        bytes: Vec<u8>,
        extra: serde_json::Value,
        mood: Mood,
    }

    let server = Postgres::logical(&format!(
        r#"CREATE TYPE mood AS ENUM ('Glad');
        CREATE TABLE "Wide" (shop text, id bigint, note text, price numeric, ratio float8, is_open bool, at timestamptz,
            tags text[], bytes bytea, extra jsonb, mood mood, PRIMARY KEY (shop, id));
        CREATE TABLE copy (LIKE "Wide" INCLUDING ALL); {PUBLISH} "Wide";
        INSERT INTO "Wide" VALUES (E'a\t''é\n', 1, (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 900) AS n),
            '1.10', '-Infinity', true, '2025-03-01 10:00:00.25+02', ARRAY['x, "y"\', NULL, 'NULL', ''], '\x00ff',
            '{{"a": [1]}}', 'Glad')"#
    ));
    let job = copy::<(String, i64), Wide>(&server.url(), "\"Wide\"", &["shop", "id"]);
    assert_says(job.run(&plain()).unwrap_err(), "ALTER TABLE \"Wide\" REPLICA IDENTITY FULL");
    server.sql("ALTER TABLE \"Wide\" REPLICA IDENTITY FULL");
    let running = job.spawn(&plain());
    for change in [
        "SELECT",
        "UPDATE \"Wide\" SET is_open = false",
        "UPDATE \"Wide\" SET id = 2, tags = '{}'",
        "DELETE FROM \"Wide\"",
    ] {
        server.sql(change);
        until(change, || {
            assert!(!running.has_ended(), "{}", running.status());
            server.sql("TABLE copy") == server.sql("TABLE \"Wide\"")
        });
    }
    drop(running);
    await_equal(&server, "SELECT count(*) FROM pg_replication_slots", "SELECT 0");
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pair<N> {
    id: i32,
    n: N,
}

const PAIRS: &str = "CREATE TABLE pairs (id int PRIMARY KEY, n int); CREATE TABLE copy (LIKE pairs INCLUDING ALL); \
                     INSERT INTO pairs VALUES (1, 1)";

#[test]
fn whatever_would_skip_a_change_is_an_error_that_says_what_to_do() {
    let refusal = |url: &str, table| copy::<i32, Pair<i32>>(url, table, &["id"]).run(&plain()).unwrap_err();
    assert_says(refusal(&Postgres::with(PAIRS).url(), "pairs"), "SET wal_level = logical");
    let server = Postgres::logical(PAIRS);
    assert_says(refusal(&server.url(), "pairs"), "CREATE PUBLICATION");
    server.sql(&format!("CREATE TABLE keyless (id int, n int); {PUBLISH} pairs, keyless"));
    assert_says(refusal(&server.url(), "copy"), "ADD TABLE copy");
    assert_says(refusal(&server.url(), "keyless"), "give it a primary key");
    server.sql(&format!(
        "CREATE ROLE guest LOGIN PASSWORD '{}'; GRANT ALL ON SCHEMA public TO guest; GRANT ALL ON copy, millstream_progress TO guest",
        crate::services::PASSWORD
    ));
    let guest = server.url().replacen("app", "guest", 1);
    assert_says(refusal(&guest, "pairs"), "GRANT SELECT ON pairs");
    server.sql("GRANT SELECT ON pairs TO guest");
    assert_says(refusal(&guest, "pairs"), "ALTER ROLE \"guest\" REPLICATION");

    let mut options = checkpointing(server.path("checkpoints"));
    let (strict, lenient) = (
        copy::<i32, Pair<i32>>(&server.url(), "pairs", &["id"]),
        copy::<i32, Pair<Option<i32>>>(&server.url(), "pairs", &["id"]),
    );
    let running = strict.spawn(&options);
    await_equal(&server, "TABLE copy", "TABLE pairs");
    server.sql("INSERT INTO pairs VALUES (2, NULL)");
    assert_says(running.wait().unwrap_err(), "`n` is NULL, which needs an `Option`");
    let running = lenient.spawn(&options);
    await_equal(&server, "TABLE copy", "TABLE pairs");
    drop(running);

    await_equal(&server, "SELECT active FROM pg_replication_slots", "SELECT false");
    server.sql("DELETE FROM pairs WHERE id = 1");
    server.sql("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots");
    assert_says(lenient.run(&options).unwrap_err(), "has gone past the checkpoint");
    server.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    assert_says(lenient.run(&options).unwrap_err(), "is gone, so changes would be missed");
    options.checkpoints.drop_state = vec!["log".into()];
    let _running = lenient.spawn(&options);
    await_equal(&server, "TABLE copy", "TABLE pairs");
}

#[test]
fn a_large_transaction_appears_whole_through_back_pressure_and_restarts() {
    let server = Postgres::logical(&format!("{PAIRS}; {PUBLISH} pairs"));
    let (job, mut options) =
        (copy::<i32, Pair<i32>>(&server.url(), "pairs", &["id"]), checkpointing(server.path("checkpoints")));
    (options.max_rate, options.state_memory) = (Some(2000), Some(256 << 10));
    let slow = job.spawn(&options);
    await_equal(&server, "TABLE copy", "TABLE pairs");
    server.sql("INSERT INTO pairs SELECT n, n FROM generate_series(2, 120000) AS n");
    // That takes longer than the server waits for an answer.
    until("a part of the transaction", || slow.metrics().total("log", |log| log.records_in) > 9000 || slow.has_ended());
    slow.stop();
    slow.wait().unwrap();
    assert_eq!(server.count("copy"), 1);

    (options.max_rate, options.state_memory, options.parallelism) = (None, Some(4 << 20), Some(3));
    (options.checkpoints.max_restarts, options.checkpoints.checkpoint_interval) = (Some(3), Some(millis(500)));
    let running = job.spawn(&options);
    until("the transaction", || server.count("copy") > 1 || running.has_ended());
    assert_eq!(server.count("copy"), 120_000, "{}", running.status());
    server.crash();
    server.start();
    server.sql("DELETE FROM pairs WHERE id = 2");
    await_equal(&server, "SELECT count(*) FROM copy", "SELECT 119999");
}

#[test]
fn a_backdated_copy_serves_old_records_and_a_later_copy_is_not_late() {
    let server = Postgres::logical(&format!("{PAIRS}; {PUBLISH} pairs"));
    let mut options = checkpointing(server.path("checkpoints"));
    let first_change = |options: &Options| {
        let mut database = postgres::replica(server.url(), "all \"o'f\" it").backdate_first_copy();
        let (rows, changes) = (database.table::<i32, Pair<i32>>("pairs"), Collected::new());
        let job = stream!({
            let table = source(database.log()).uid("log").read_table(rows).uid("rows");
            table.changes().uid("changes").with_timestamp().map(|(_, time)| time).sink(collect(&changes));
        });
        let running = job.spawn(options);
        until("a change", || !changes.is_empty());
        running.stop();
        running.wait().unwrap();
        changes.take()[0]
    };
    assert_eq!(first_change(&options), 0);

    await_equal(&server, "SELECT active FROM pg_replication_slots", "SELECT false");
    let before = server.sql("UPDATE pairs SET n = n + 1; SELECT floor(extract(epoch FROM now()) * 1000)");
    options.checkpoints.drop_state = vec!["log".into()];
    assert!(first_change(&options) >= before.parse().unwrap());
}
