//! Jobs that are watched closely, and a bare HTTP client.

use millstream::JobHandle;
use millstream::prelude::*;
use millstream::runtime::{Event, Observer};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

pub const TIMEOUT: Duration = Duration::from_secs(120);

/// A name that would do harm if it were taken for markup, or put into a label as it is.
pub const AWKWARD_NAME: &str = "<img src=x onerror=alert(1)> \"a\\b\"\nc";

/// Options with short rounds of the back-pressure monitor.
pub fn watched(parallelism: usize) -> Options {
    let mut options = Options::default().with_parallelism(parallelism);
    options.buffer_bytes = Some(4096);
    options.monitor.backpressure_delay = Some(millis(4));
    options.monitor.backpressure_refresh = Some(Span::ZERO);
    options.observer = Some(Observer::default());
    options
}

#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn serve(job: &Job, mut options: Options) -> (JobHandle, SocketAddr) {
    let (tell, told) = std::sync::mpsc::channel();
    options.monitor.ui = Some("0".into());
    options.observer = Some(Observer::new(move |event| {
        if let Event::Serving { address, .. } = event {
            tell.send(*address).unwrap();
        }
    }));
    (job.spawn(&options), told.recv_timeout(TIMEOUT).unwrap())
}

/// Gives the status and the body.
pub fn request(address: SocketAddr, method_and_path: &str) -> (u16, String) {
    request_of(&address.to_string(), address, method_and_path)
}

pub fn request_of(host: &str, address: SocketAddr, method_and_path: &str) -> (u16, String) {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.write_all(format!("{method_and_path} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

/// Keeps one metric of each sort.
#[derive(Clone)]
pub struct Measuring;

impl Process for Measuring {
    type In = i64;
    type Out = i64;
    type State = ();

    fn on_record(&self, number: i64, _: &mut Option<()>, context: &mut Context<i64>) -> Result {
        context.counter("seen").increment();
        context.gauge("last").set(number as f64);
        context.histogram("sizes", &[1.0, 10.0]).observe(number as f64);
        context.emit(number);
        Ok(())
    }
}
