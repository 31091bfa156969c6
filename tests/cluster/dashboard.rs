//! What each process shows of the job.

use crate::services::process::JobProcess;
use crate::services::{loopback_hosts, until};
use crate::{Site, await_words};
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;

fn get(address: &str, path: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response.split_once("\r\n\r\n").unwrap().1.to_owned()
}

fn address_of(process: &JobProcess) -> String {
    await_words(process, "/\n");
    process.log().split_once("http://").unwrap().1.split_once('/').unwrap().0.to_owned()
}

/// The records that each subtask of the keyed stage `totals` has taken.
fn keyed_records(address: &str) -> Vec<f64> {
    let metrics = get(address, "/metrics");
    let lines = metrics.lines().filter(|line| line.contains("records_in_total{") && line.contains("\"totals\""));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect()
}

#[test]
fn each_process_serves_its_own_share_and_the_first_shows_the_whole_job() {
    let site = Site::new("visits");
    let processes = site.start(&[1, 1, 1], "--max-rate 500 --ui 127.0.0.1:0");
    let addresses = Vec::from_iter(processes.iter().map(address_of));
    until("a fair share in each process", || {
        let shares = Vec::from_iter(addresses.iter().flat_map(|address| keyed_records(address)));
        let total: f64 = shares.iter().sum();
        shares.len() == 3 && total > 1000.0 && shares.iter().all(|share| (0.25..0.42).contains(&(share / total)))
    });
    until("the figures of all processes", || {
        let overview: Value = serde_json::from_str(&get(&addresses[0], "/api/job")).unwrap();
        let job = &overview["job"];
        let totals = job["stages"].as_array().into_iter().flatten().position(|stage| stage["name"] == "totals");
        let is_busy = |subtask: &&Value| totals.is_some_and(|at| subtask["stage"] == at) && subtask["records_in"] != 0;
        job["parallelism"] == 3 && job["subtasks"].as_array().into_iter().flatten().filter(is_busy).count() == 3
    });
}

#[test]
fn a_process_that_waits_for_its_peer_is_healthy_and_one_with_a_stuck_sink_is_not() {
    let (site, hosts) = (Site::new("stalled"), loopback_hosts(2));
    let flags = format!("{} --parallelism 1 --stuck-after 1s --ui 127.0.0.1:0", site.checkpointing());
    let first = site.member(&hosts, 0, &flags);
    let address = address_of(&first);
    until("the wait for the peer", || get(&address, "/readyz") == "waiting_for_peers\n");
    assert_eq!(get(&address, "/healthz"), "ok\n");
    for process in [&site.member(&hosts, 1, &flags), &first] {
        until("the failure of the probe", || get(&address_of(process), "/healthz") == "stuck\n");
        await_words(process, " of sink (tests/cluster/jobs.rs:");
    }
}

#[test]
fn each_process_says_what_it_has_restored() {
    let site = Site::new("visits");
    site.await_checkpoints(&mut site.start(&[1, 1], &site.slowly())[0], 2);
    let processes = site.start(&[2, 1], &format!("{} --ui 127.0.0.1:0", site.slowly()));
    for address in processes.iter().map(address_of) {
        until("the restore", || {
            let job = serde_json::from_str::<Value>(&get(&address, "/api/job")).unwrap()["job"].take();
            job["status"]["state"] == "running" && job["resumed_from"]["checkpoint"].as_u64() >= Some(2)
        });
    }
}
