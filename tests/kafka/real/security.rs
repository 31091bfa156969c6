//! TLS, SCRAM, OAuth and ACLs.

use super::brokers::{SHARED, broker_with, scram};
use crate::services::{Events, assert_says, checkpointing, plain, until};
use crate::{collecting, expect, read_all};
use millstream::JobError;
use millstream::connectors::kafka::{self, End, Token};
use millstream::formats::{Json, ToJson};
use millstream::prelude::*;
use serde_json::json;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// Unsigned tokens for `app`, which expire in the year 2200 and in 2001.
const VALID: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhcHAiLCJleHAiOjcyNTgxMTg0MDB9.";
const EXPIRED: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhcHAiLCJleHAiOjEwMDAwMDAwMDB9.";

/// Uses every kind of client: it copies a new topic exactly once, and commits to a group.
fn copy(cluster: &kafka::Cluster, name: &str, patience: Span) -> Result<(), JobError> {
    let (from, to, state) = (format!("{name}-in"), format!("{name}-out"), tempfile::tempdir().unwrap());
    let broker = broker_with(&[(&from, 1), (&to, 1)]);
    broker.fill(&from, 0, 0..3);
    let input =
        cluster.read(&from, Json::<u32>::default()).end_at(End::Latest).commit_to_group(name).retry_for(patience);
    let job = stream!({
        source(input).sink(cluster.write(&to, ToJson).exactly_once().retry_for(patience));
    });
    job.run(&checkpointing(&state).with_parallelism(1))?;
    assert_eq!(broker.await_messages(&to, 3).len(), 3);
    Ok(())
}

fn trusting(cluster: kafka::Cluster) -> kafka::Cluster {
    cluster.setting("ssl.ca.pem", &SHARED.certificate)
}

#[test]
fn tls_works_and_an_unknown_certificate_is_refused() {
    let cluster = kafka::cluster(&SHARED.tls).setting("security.protocol", "ssl");
    assert_says(copy(&cluster, "untrusted", Span::ZERO).unwrap_err(), "certificate verify failed");
    copy(&trusting(cluster), "tls", minutes(1)).unwrap();
}

#[test]
fn scram_works_and_a_wrong_password_is_not_retried() {
    let cluster = trusting(scram(&SHARED.sasl_over_tls, "app")).setting("security.protocol", "sasl_ssl");
    copy(&cluster, "scram", minutes(1)).unwrap();
    let error = copy(&cluster.setting("sasl.password", "wrong"), "wrong", seconds(2)).unwrap_err();
    assert!(!error.is_transient());
    assert_says(error, "invalid credentials");
}

#[test]
fn oauth_tokens_come_from_the_callback_and_are_renewed() {
    let with = |token: &'static str, lifetime, calls: &Arc<AtomicUsize>| {
        let calls = Arc::clone(calls);
        trusting(kafka::cluster(&SHARED.sasl_over_tls)).oauth(move || {
            calls.fetch_add(1, Ordering::Relaxed);
            Ok(Token::new(token, Duration::from_secs(lifetime)))
        })
    };
    let calls = Arc::default();
    copy(&with(VALID, 3600, &calls), "oauth", minutes(1)).unwrap();
    let error = copy(&with(EXPIRED, 3600, &calls), "expired", Span::ZERO).unwrap_err().to_string();
    assert!(error.contains("invalid_token") && !error.contains(EXPIRED), "{error}");
    let failing = trusting(kafka::cluster(&SHARED.sasl_over_tls)).oauth(|| Err("the issuer is away".into()));
    assert_says(copy(&failing, "no-token", Span::ZERO).unwrap_err(), "the issuer is away");

    let found = Collected::new();
    let input = with(VALID, 2, &calls).read("oauth-in", Json::<u32>::default()).discover_every(hours(1));
    let job = collecting(input, &found).spawn(&plain());
    expect(&job, &found, 0..3);
    let before = calls.load(Ordering::Relaxed);
    until("a new token", || calls.load(Ordering::Relaxed) > before);
}

/// Passes requests on to `target`, but while `is_broken` it hangs up at the SASL handshake.
fn flaky_proxy(target: &'static str, is_broken: Arc<AtomicBool>) -> String {
    const SASL_HANDSHAKE: [u8; 2] = [0, 17];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = move |mut client: TcpStream, is_broken: &AtomicBool| -> std::io::Result<()> {
        let mut broker = TcpStream::connect(target)?;
        let (mut answers, mut back) = (broker.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut answers, &mut back));
        loop {
            let mut length = [0; 4];
            client.read_exact(&mut length)?;
            let mut request = vec![0; u32::from_be_bytes(length) as usize];
            client.read_exact(&mut request)?;
            if request.starts_with(&SASL_HANDSHAKE) && is_broken.load(Ordering::Relaxed) {
                return client.shutdown(Shutdown::Both).and(broker.shutdown(Shutdown::Both));
            }
            broker.write_all(&[&length, &request[..]].concat())?;
        }
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let is_broken = Arc::clone(&is_broken);
            std::thread::spawn(move || serve(client, &is_broken));
        }
    });
    address
}

#[test]
fn a_connection_that_drops_in_the_handshake_is_retried() {
    broker_with(&[("handshake", 1)]).fill("handshake", 0, 0..3);
    let (is_broken, events, found) = (Arc::new(AtomicBool::new(true)), Events::default(), Collected::new());
    let cluster = scram(&flaky_proxy(&SHARED.sasl, Arc::clone(&is_broken)), "app");
    let job = collecting(cluster.read("handshake", Json::<u32>::default()).retry_for(seconds(4)), &found)
        .spawn(&events.options());
    until("a retry", || events.text().contains("retrying") || job.has_ended());
    assert_says(events.text(), "Broker transport failure");
    is_broken.store(false, Ordering::Relaxed);
    expect(&job, &found, 0..3);
}

#[test]
fn a_right_that_is_missing_is_named_at_once() {
    let (broker, cluster) = (broker_with(&[("secret", 1)]), scram(&SHARED.sasl, "limited"));
    broker.tell(json!(["deny", "limited", "create", "cluster", "kafka-cluster"]));
    broker.tell(json!(["deny", "limited", "create", "topic", "denied-out-progress"]));
    broker.tell(json!(["deny", "limited", "read", "topic", "secret"]));
    let started = Instant::now();
    let error = copy(&cluster, "denied", minutes(2)).unwrap_err();
    assert!(!error.is_transient() && started.elapsed() < Duration::from_secs(100));
    assert_says(error, "cannot create the progress topic `denied-out-progress`");
    broker.fill("secret", 0, [1]);
    assert_says(read_all(cluster.read("secret", Json::default()), &plain()).unwrap_err(), "authorization failed");
}
