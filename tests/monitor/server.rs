//! The HTTP side of `--ui`. `tests/dashboard` has the tests that need a browser or promtool.

use crate::support::{AWKWARD_NAME, Measuring, eventually, request, request_of, serve, watched};
use millstream::prelude::*;
use millstream::runtime::Observer;
use std::io::Write;
use std::net::TcpStream;

fn job() -> (millstream::connectors::channel::Sender<i64>, Job) {
    let (sender, input) = channel(10);
    let job = stream!({
        source(input).process(Measuring).name(AWKWARD_NAME).sink(for_each(drop));
    });
    (sender, job)
}

#[test]
fn a_bare_port_serves_loopback_for_reading_only_and_is_freed_with_the_job() {
    let (sender, job) = job();
    let (running, address) = serve(&job, watched(1));
    assert!(address.ip().is_loopback());
    let requests = ["GET /", "GET /healthz", "HEAD /metrics", "GET /nothing", "POST /api/job", "DELETE /"];
    assert_eq!(requests.map(|line| request(address, line).0), [200, 200, 200, 404, 405, 405]);
    let mut second = watched(1);
    second.monitor.ui = Some(address.to_string());
    let refusal = self::job().1.run(&second).unwrap_err().to_string();
    assert!(refusal.contains(&format!("cannot serve --ui {address}: ")), "{refusal}");
    drop(sender);
    running.wait().unwrap();
    std::net::TcpListener::bind(address).unwrap();
}

#[test]
fn a_name_that_a_web_page_has_pointed_at_loopback_gets_no_details() {
    let (_sender, job) = job();
    let (_running, address) = serve(&job, watched(1));
    let hosts = ["localhost:1", "LOCALHOST", "job.localhost", "[::1]:80", "page.example:80", "localhost.example"];
    assert_eq!(hosts.map(|host| request_of(host, address, "GET /api/job").0), [200, 200, 200, 200, 403, 403]);
    assert_eq!(["GET /healthz", "GET /metrics"].map(|line| request_of("proxy.example", address, line).0), [200, 200]);
}

#[test]
fn a_port_after_a_bare_colon_is_said_to_bind_only_loopback() {
    let ((tell, told), mut options) = (std::sync::mpsc::channel(), watched(1));
    options.monitor.ui = Some(":0".into());
    options.observer = Some(Observer::new(move |event| drop(tell.send(event.to_string()))));
    let (_, job) = job();
    job.run(&options).unwrap();
    let said = String::from_iter(told.try_iter());
    assert!(said.contains("or 0.0.0.0:0 for every interface") && said.contains("http://127.0.0.1:"), "{said}");
}

#[test]
fn names_stay_inside_their_labels_and_buckets_add_up() {
    let (sender, job) = job();
    let (_running, address) = serve(&job, watched(1));
    [1, 5, 50].into_iter().for_each(|number| sender.send(number).unwrap());
    let labels = r#"stage="<img src=x onerror=alert(1)> \"a\\b\"\nc",stage_id="1",task="0",subtask="0""#;
    let all_out = format!("millstream_records_out_total{{{labels}}} 3\n");
    let page = eventually(|| Some(request(address, "GET /metrics").1).filter(|page| page.contains(&all_out)));
    for line in [
        format!("millstream_user_seen_total{{{labels}}} 3"),
        format!("millstream_user_sizes_bucket{{{labels},le=\"10\"}} 2"),
        format!("millstream_user_sizes_bucket{{{labels},le=\"+Inf\"}} 3"),
        "millstream_restarts_total 0".into(),
    ] {
        assert!(page.lines().any(|own| own == line), "{line} is not in\n{page}");
    }
}

#[test]
fn stuck_clients_hold_up_neither_other_clients_nor_the_job_nor_its_end() {
    let (sender, job) = job();
    let (running, address) = serve(&job, watched(1));
    let beginnings = ["", "GET /met", "GET /metrics HTTP/1.1\r\n\r\n", "\0 nonsense\r\n\r\n"];
    let stuck = Vec::from_iter(beginnings.into_iter().cycle().take(200).map(|beginning| {
        let mut stream = TcpStream::connect(address).unwrap();
        // The server may already have made room for newer ones.
        let _ = stream.write_all(beginning.as_bytes());
        stream
    }));
    assert_eq!(request(address, "GET /healthz"), (200, "ok\n".into()));
    (0..1000).for_each(|number| sender.send(number).unwrap());
    drop(sender);
    assert_eq!(running.wait().unwrap().metrics.total("sink", |sink| sink.records_in), 1000);
    drop(stuck);
}
