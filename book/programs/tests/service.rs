//! Runs the service of the page "Embedding a job", and ends it while clients pay.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const CLIENTS: usize = 8;

struct Service {
    process: Child,
    address: String,
}

impl Service {
    fn start(folder: &Path, workers: usize) -> Service {
        let mut command = Command::new(env!("CARGO_BIN_EXE_service"));
        command.args([
            "--listen",
            "127.0.0.1:0",
            "--checkpoint-interval",
            "5ms",
            "--parallelism",
            &workers.to_string(),
        ]);
        let mut process = command.arg("--checkpoint-dir").arg(folder).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Service { process, address: line.strip_prefix("listening at ").unwrap().into() }
    }

    fn send(&self, request: &str, body: &str) -> std::io::Result<TcpStream> {
        let mut connection = TcpStream::connect(&self.address)?;
        connection.set_read_timeout(Some(Duration::from_secs(60)))?;
        let headers = format!(
            "Host: test\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {}",
            body.len()
        );
        connection.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).map(|()| connection)
    }

    /// The body of the answer, if the request has succeeded.
    fn ask(&self, request: &str, body: &str) -> Option<String> {
        let mut answer = String::new();
        self.send(request, body).ok()?.read_to_string(&mut answer).ok()?;
        Some(answer.strip_prefix("HTTP/1.1 200")?.split_once("\r\n\r\n")?.1.into())
    }

    fn pay(&self, account: &str, cents: u32) -> bool {
        self.ask("POST /payments", &format!(r#"{{"account":"{account}","cents":{cents}}}"#)).is_some()
    }

    fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.process.id())).status().unwrap().success()
        );
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
fn no_acknowledged_payment_is_lost_over_sigterm_or_sigkill() {
    let (folder, acknowledged) = (tempfile::tempdir().unwrap(), <[AtomicU64; CLIENTS]>::default());
    let all = || acknowledged.iter().map(|count| count.load(Ordering::Relaxed)).sum::<u64>();
    let mut signal = "TERM";
    for round in 0..20 {
        let mut service = Service::start(folder.path(), 1 + round % 3);
        for (client, count) in acknowledged.iter().enumerate() {
            let total = service.ask(&format!("GET /totals/{client}"), "").unwrap().parse().unwrap();
            // A kill may come between a checkpoint and the answer to the one payment that a client has under way.
            let (least, unanswered) = (count.swap(total, Ordering::Relaxed), u64::from(signal == "KILL"));
            assert!((least..=least + unanswered).contains(&total), "{total} for {least} after SIG{signal}");
        }
        signal = ["KILL", "TERM"][round % 2];
        let (running, goal) = (&service, all() + 40 + round as u64);
        std::thread::scope(|scope| {
            let clients = Vec::from_iter(acknowledged.iter().enumerate().map(|(client, count)| {
                scope.spawn(move || {
                    while running.pay(&client.to_string(), 1) {
                        count.fetch_add(1, Ordering::Relaxed);
                    }
                })
            }));
            while all() < goal && !clients.iter().any(|client| client.is_finished()) {
                std::thread::sleep(Duration::from_millis(1));
            }
            running.signal(signal);
        });
        assert!(all() >= goal);
        assert_eq!(service.process.wait().unwrap().success(), signal == "TERM");
    }
}

#[test]
fn alerts_are_streamed_until_the_service_stops() {
    let folder = tempfile::tempdir().unwrap();
    let mut service = Service::start(folder.path(), 2);
    let mut lines = BufReader::new(service.send("GET /alerts", "").unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "HTTP/1.1 200 OK");
    assert!(
        [("ann", 9_000), ("bob", 500), ("ann", 2_000), ("ann", 1)]
            .iter()
            .all(|&(name, cents)| service.pay(name, cents))
    );
    service.signal("TERM");
    assert_eq!(Vec::from_iter(lines.filter(|line| line.starts_with("data:"))), [r#"data: "ann""#]);
    assert!(service.process.wait().unwrap().success());
}
