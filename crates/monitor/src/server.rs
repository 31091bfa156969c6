//! A read-only HTTP server, with a bound on its connections and on how long each may last.

use crate::overview::History;
use crate::to_prometheus;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use millstream_core::lock;
use millstream_core::metrics::JobState;
use millstream_engine::metrics::Metrics;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

/// One more ends the oldest, so clients that are stuck cannot shut others out.
const MOST_CONNECTIONS: usize = 64;
const LONGEST_CONNECTION: Duration = Duration::from_secs(30);
const REFRESH_EVERY: Duration = Duration::from_secs(1);
/// At the end of the job, a page that is open gets this long to fetch the last overview.
const LINGER: Duration = Duration::from_millis(700);

const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/model.js", SCRIPT, include_str!("../page/model.js")),
    ("/graph.js", SCRIPT, include_str!("../page/graph.js")),
    ("/charts.js", SCRIPT, include_str!("../page/charts.js")),
    ("/status.js", SCRIPT, include_str!("../page/status.js")),
    ("/tables.js", SCRIPT, include_str!("../page/tables.js")),
    ("/text.js", SCRIPT, include_str!("../page/text.js")),
];

/// Serves the dashboard at `/`, its data at `/api/job`, Prometheus at `/metrics`, `/healthz` and `/readyz`, until
/// it is dropped.
pub struct Server {
    address: SocketAddr,
    site: Arc<Site>,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Site {
    metrics: Metrics,
    history: Mutex<History>,
    /// The answer to `/api/job` with its number. It is made once a second however many ask.
    overview: watch::Sender<(u64, String)>,
    /// When a page last waited for the next overview.
    watched_at: Mutex<Option<Instant>>,
    /// The host as the user wrote it, if the server listens on loopback.
    loopback_name: Option<String>,
}

impl Site {
    fn refresh(&self) {
        let mut history = lock(&self.history);
        let number = self.overview.borrow().0 + 1;
        self.overview.send_replace((number, history.overview(number, &self.metrics.whole_job())));
    }

    /// With `after=N`, it waits for one whose number is not N. So a page hears of the end of the job at once.
    async fn overview(&self, query: Option<&str>) -> String {
        let known = query.and_then(|query| query.strip_prefix("after=")?.parse::<u64>().ok());
        if known.is_some() {
            *lock(&self.watched_at) = Some(Instant::now());
        }
        let mut overviews = self.overview.subscribe();
        let next = overviews.wait_for(|(number, _)| Some(*number) != known).await;
        next.map(|overview| overview.1.clone()).unwrap_or_default()
    }

    /// A web page can point a name of its own at loopback (DNS rebinding), and then read what is served under that name.
    fn is_addressed_by(&self, request: &Request<Incoming>) -> bool {
        let (Some(own), Some(host)) = (&self.loopback_name, request.headers().get(header::HOST)) else { return true };
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
            let is_localhost = host == "localhost" || host.ends_with(".localhost");
            is_localhost || host.parse::<IpAddr>().is_ok() || host.eq_ignore_ascii_case(own)
        })
    }
}

impl Server {
    /// Listens on `address`: a host and a port, or a bare port on loopback.
    pub fn start(address: &str, metrics: Metrics) -> io::Result<Server> {
        let listener = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
            Ok(port) => std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?,
            Err(_) if address.contains(':') => std::net::TcpListener::bind(address)?,
            Err(_) => return Err(io::Error::other("give a port up to 65535, such as 8081, or a host and a port")),
        };
        listener.set_nonblocking(true)?;
        let name = address.rsplit_once(':').map_or("localhost", |(host, _)| host);
        let address = listener.local_addr()?;
        let loopback_name = address.ip().is_loopback().then(|| name.into());
        let (stop, stopped) = oneshot::channel();
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().max_blocking_threads(2).thread_name("millstream-ui").build()?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let (history, watched_at, overview) = Default::default();
        let site = Arc::new(Site { metrics, history, overview, watched_at, loopback_name });
        site.refresh();
        runtime.spawn(refresh(Arc::clone(&site)));
        runtime.spawn(accept(listener, Arc::clone(&site)));
        let thread = std::thread::Builder::new().name("millstream-ui".into());
        Ok(Server { address, site, thread: Some((stop, thread.spawn(move || _ = runtime.block_on(stopped))?)) })
    }

    /// Where it listens, which tells the port that the system chose for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if lock(&self.site.watched_at).is_some_and(|at| at.elapsed() < 5 * REFRESH_EVERY) {
            self.site.refresh();
            std::thread::sleep(LINGER);
        }
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn refresh(site: Arc<Site>) {
    // Most jobs are running by the first of these.
    let mut pause = REFRESH_EVERY / 10;
    loop {
        sleep(std::mem::replace(&mut pause, REFRESH_EVERY)).await;
        let site = Arc::clone(&site);
        let _ = spawn_blocking(move || site.refresh()).await;
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let mut connections = VecDeque::<tokio::task::JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely the process is out of file descriptors for now.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MOST_CONNECTIONS {
            connections.pop_front().inspect(|oldest| oldest.abort());
        }
        connections.push_back(tokio::spawn(timeout(LONGEST_CONNECTION, converse(stream, Arc::clone(&site)))));
    }
}

async fn converse(stream: TcpStream, site: Arc<Site>) {
    let service = hyper::service::service_fn(|request| answer(request, &site));
    let mut builder = http1::Builder::new();
    builder.keep_alive(false).half_close(true).max_buf_size(64 << 10);
    // A client that goes away, or sends nonsense, is no concern of the job's.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(request: Request<Incoming>, site: &Site) -> Result<Response<String>, Infallible> {
    let state = site.metrics.status().state;
    let (status, kind, body) = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "this server is read-only\n".into())
        }
        "/healthz" if state.is_healthy() => (StatusCode::OK, TEXT, "ok\n".into()),
        "/readyz" if state == JobState::Running => (StatusCode::OK, TEXT, "running\n".into()),
        "/healthz" | "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{}\n", state.name())),
        "/api/job" if !site.is_addressed_by(&request) => (
            StatusCode::FORBIDDEN,
            TEXT,
            "ask for localhost or an IP address; a proxy must send that as `Host`\n".into(),
        ),
        "/api/job" => (StatusCode::OK, "application/json", site.overview(request.uri().query()).await),
        "/metrics" => {
            let metrics = site.metrics.clone();
            match spawn_blocking(move || to_prometheus(&metrics.snapshot())).await {
                Ok(text) => (StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", text),
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
            }
        }
        path => match FILES.iter().find(|(name, ..)| *name == path) {
            Some(&(_, kind, body)) => (StatusCode::OK, kind, body.into()),
            None => (StatusCode::NOT_FOUND, TEXT, "see /, /metrics, /api/job, /healthz or /readyz\n".into()),
        },
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (HeaderName::from_static("millstream-state"), state.name()),
        (header::ALLOW, "GET, HEAD"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'self'"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}
