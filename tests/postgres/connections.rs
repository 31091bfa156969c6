//! TLS, passwords, and a server that is away.

use crate::services::postgres::Postgres;
use crate::services::{
    Events, PASSWORD, assert_says, await_resumed, await_stuck, checkpointing, free_port, plain, until,
};
use crate::{NUMBERS, assert_each_once, fed, numbers};
use millstream::connectors::postgres;
use millstream::prelude::*;
use millstream::{ErrorKind, Explain};
use std::io::{Read, Write};
use std::net::TcpListener;

/// Writes one row. `FOLDER/` in `options` stands for the server's folder.
fn connect(server: &Postgres, options: &str) -> Result<(), millstream::JobError> {
    let options = options.replace("FOLDER/", server.path("").to_str().unwrap());
    let connection = format!("hostaddr=127.0.0.1 port={} user=app dbname=postgres {options}", server.port);
    numbers(1, postgres::table(connection, "numbers").password(PASSWORD)).run(&plain()).map(drop)
}

#[test]
fn each_sslmode_checks_what_it_promises() {
    let server = Postgres::with("CREATE TABLE numbers (n int, is_secure bool)");
    let run = |host: &str, options: &str| connect(&server, &format!("host={host} {options}"));
    assert_says(run("db", "sslmode=require").unwrap_err(), "server does not support TLS");

    let create = |name: &str, more: &str| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
        server.run(
            "openssl".as_ref(),
            &format!("req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.crt{more}"),
        );
    };
    let signed = " -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:db";
    [("ca", ""), ("other", ""), ("db", signed), ("app", signed)]
        .into_iter()
        .for_each(|(name, more)| create(name, more));
    server.configure("ssl = on\nssl_cert_file = '../db.crt'\nssl_key_file = '../db.key'\nssl_ca_file = '../ca.crt'");
    server.sql(
        "CREATE FUNCTION is_secure() RETURNS bool AS 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()' \
         LANGUAGE sql; ALTER TABLE numbers ALTER is_secure SET DEFAULT is_secure()",
    );
    server.crash();
    server.start();

    run("db", "sslmode=disable").unwrap();
    run("elsewhere", "").unwrap();
    run("elsewhere", "sslmode=verify-ca sslrootcert=FOLDER/ca.crt").unwrap();
    run("db", "sslmode=verify-full sslrootcert=FOLDER/ca.crt sslcert=FOLDER/app.crt sslkey=FOLDER/app.key").unwrap();
    for (host, options, cause) in [
        ("elsewhere", "sslmode=verify-full sslrootcert=FOLDER/ca.crt", "not valid for name"),
        ("db", "sslmode=require sslrootcert=FOLDER/other.crt", "UnknownIssuer"),
        ("db", "sslmode=verify-full", "UnknownIssuer"),
        ("db", "sslrootcert=FOLDER/none.crt", "cannot read the certificates"),
    ] {
        let error = run(host, options).unwrap_err();
        assert!(!error.is_transient(), "{error}");
        assert_says(error, cause);
    }
    assert_eq!(server.sql("SELECT is_secure FROM numbers"), "f\nt\nt\nt");
}

#[test]
fn the_certificates_of_the_manual_are_accepted_and_still_checked() {
    let server = Postgres::with(NUMBERS);
    let openssl = |arguments: &str| server.run("openssl".as_ref(), arguments);
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    // The impostor has the name of the authority, and another key.
    for (file, name) in [("ca", "ca"), ("impostor", "ca"), ("own", "db.example")] {
        openssl(&format!("req -x509 {key} -subj /CN={name} -keyout {file}.key -out {file}.crt"));
    }
    // With no extensions, OpenSSL 3.0 gives a certificate of version 1.
    for (file, days) in [("old", 1), ("expired", -1)] {
        openssl(&format!("req -new {key} -subj /CN=*.example -keyout {file}.key -out {file}.csr"));
        openssl(&format!("x509 -req -in {file}.csr -days {days} -CA ca.crt -CAkey ca.key -out {file}.crt"));
    }
    let serve = |file: &str, version: &str| {
        server.configure(&format!("ssl = on\nssl_cert_file = '../{file}.crt'\nssl_key_file = '../{file}.key'"));
        server.configure(&format!("ssl_ca_file = '../ca.crt'\nssl_max_protocol_version = '{version}'"));
        server.crash();
        server.start();
    };
    let verify = |host: &str, root: &str| {
        connect(&server, &format!("host={host} sslmode=verify-full sslrootcert=FOLDER/{root}.crt"))
    };
    for (file, root, version) in [("old", "ca", "TLSv1.3"), ("old", "ca", "TLSv1.2"), ("own", "own", "TLSv1.3")] {
        serve(file, version);
        connect(&server, "sslmode=require sslcert=FOLDER/old.crt sslkey=FOLDER/old.key").unwrap();
        connect(&server, &format!("sslmode=verify-ca sslrootcert=FOLDER/{root}.crt")).unwrap();
        verify("DB.example", root).unwrap();
        assert_says(verify("other.db.example", root).unwrap_err(), "not valid for name");
        assert_says(verify("db.example", "impostor").unwrap_err(), "certificate");
        assert_says(connect(&server, "host=db.example sslmode=verify-full").unwrap_err(), "certificate");
    }
    serve("expired", "TLSv1.3");
    assert!(verify("db.example", "ca").unwrap_err().to_string().to_lowercase().contains("expired"));
    connect(&server, "target_session_attrs=primary").unwrap();
    assert_eq!(server.count("numbers"), 10);
}

#[test]
fn a_wrong_password_is_not_retried_behind_pgbouncer() {
    let bouncer = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{}?sslmode=disable", Postgres::url_at(bouncer.local_addr().unwrap().port()));
    std::thread::spawn(move || {
        for mut client in bouncer.incoming().map_while(Result::ok) {
            let fields = b"SFATAL\0C08P01\0MSASL authentication failed\0\0";
            let refusal = [&b"E"[..], &(fields.len() as u32 + 4).to_be_bytes(), fields].concat();
            let _ = client.read(&mut [0; 1000]).and_then(|_| client.write_all(&refusal));
        }
    });
    let error = numbers(1, postgres::table(url, "numbers").retry_for(millis(200))).run(&plain()).unwrap_err();
    assert!(!error.is_transient());
    assert_says(error, "SASL authentication failed");
}

#[test]
fn a_wrong_password_is_refused_at_once_and_never_shown() {
    let server = Postgres::with(NUMBERS);
    let table = postgres::table(server.url(), "numbers").password(format!("{PASSWORD}!"));
    assert_says(format!("{table:?}"), "numbers");
    let job = numbers(1, table);
    for format in [Explain::Text, Explain::Json] {
        assert_says(
            job.explain(2, format).unwrap(),
            &format!("PostgreSQL table numbers at 127.0.0.1:{}/", server.port),
        );
    }
    let error = job.run(&plain()).unwrap_err();
    assert!(!error.is_transient());
    assert_says(error, "password authentication failed");
}

#[test]
fn a_server_that_is_never_there_gives_an_error_and_one_that_is_mute_can_be_cancelled() {
    let (events, table) = (Events::default(), postgres::table(Postgres::url_at(free_port()), "numbers"));
    let error = numbers(1, table.retry_for(millis(200))).run(&events.options()).unwrap_err();
    assert_says(error, "gave up after trying for 200ms: error connecting to server");
    events.wait_for("retrying for up to 200ms");

    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let table = postgres::table(Postgres::url_at(mute.local_addr().unwrap().port()), "numbers").retry_for(hours(1));
    let job = numbers(1, table).spawn(&plain());
    let _connection = mute.accept().unwrap();
    job.cancel();
    until("the end of the job", || job.has_ended());
    assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn an_outage_holds_the_source_back_and_loses_nothing() {
    let (server, state) = (Postgres::with(NUMBERS), tempfile::tempdir().unwrap());
    let events = [Events::default(), Events::default()];
    for (options, events) in [events[0].options(), events[1].checkpointing(&state)].iter().zip(&events) {
        server.sql("TRUNCATE numbers");
        let (sender, job) = fed(postgres::table(server.url(), "numbers").batch_bytes(1000));
        let job = job.spawn(options);
        sender.send(0).unwrap();
        until("the first row", || server.count("numbers") == 1);
        server.crash();
        sender.send(1).unwrap();
        events.wait_for("retrying for up to 2m");
        let mut sent = 2;
        for _ in 0..50 {
            sent += (sent..10_000).take_while(|&n| sender.try_send(n).is_ok()).count() as u32;
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        assert!(sent < 100, "{sent} records were taken");
        server.start();
        (sent..500).for_each(|n| sender.send(n).unwrap());
        drop(sender);
        job.wait().unwrap();
        assert_each_once(&server, 500);
    }
}

#[test]
fn a_job_that_gives_up_on_the_server_delivers_its_checkpoint_later() {
    let (server, state) = (Postgres::with(NUMBERS), tempfile::tempdir().unwrap());
    let table = postgres::table(server.url(), "numbers").retry_for(millis(200));
    let (sender, job) = fed(table.clone());
    let running = job.spawn(&checkpointing(&state));
    sender.send(0).unwrap();
    until("the first row", || server.count("numbers") == 1);
    server.crash();
    sender.send(1).unwrap();
    assert_says(running.wait().unwrap_err(), "gave up after trying for 200ms");
    server.start();
    let (_, job) = fed(table);
    job.run(&checkpointing(&state)).unwrap();
    assert_each_once(&server, 2);
}

#[test]
fn a_locked_table_makes_the_job_stuck_and_a_restore_is_shown() {
    let (server, events) = (Postgres::with(NUMBERS), Events::default());
    let job = stream!({
        source(iter(0..u32::MAX))
            .map(|n| crate::Number { n })
            .sink(postgres::table(server.url(), "numbers"))
            .name("rows");
    });
    let mut options = events.checkpointing(server.path("checkpoints"));
    (options.max_rate, options.monitor.stuck_after) = (Some(500), Some(seconds(2)));
    let running = job.spawn(&options);
    until("a row", || server.count("numbers") > 0);
    let mut session = server.psql("BEGIN; LOCK numbers");
    let mut session = session.args(["--file", "-"]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    await_stuck(&running, "rows");
    session.stdin.take().unwrap().write_all(b"COMMIT;").unwrap();
    assert!(session.wait().unwrap().success());
    until("the recovery", || running.status().to_string() == "running");
    drop(running);

    await_resumed(&job.spawn(&options));
}
