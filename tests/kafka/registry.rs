//! A stand-in for a schema registry, written from the documentation of Confluent's HTTP interface.

use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

/// `app` and the tests' password.
const LOGIN: &str = "authorization: Basic YXBwOm9wZW4tc2VzYW1lLTEyMzQ=";

#[derive(Default)]
pub struct State {
    /// The answers to GET, by path.
    pub schemas: HashMap<String, Value>,
    /// The path and body of each POST.
    pub posts: Vec<(String, Value)>,
    pub is_away: bool,
}

#[derive(Clone)]
pub struct StandIn {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl StandIn {
    /// It gives every schema that is registered this id.
    pub const NEW_ID: [u8; 4] = [0, 0, 1, 2];

    pub fn start() -> StandIn {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = StandIn { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let server = registry.clone();
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                server.serve(connection);
            }
        });
        registry
    }

    pub fn client(&self) -> millstream::formats::Registry {
        millstream::formats::Registry::new(&self.url).basic_auth("app", crate::services::PASSWORD)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn add(&self, path: &str, answer: Value) {
        self.state().schemas.insert(path.into(), answer);
    }

    fn serve(&self, connection: TcpStream) {
        let mut input = BufReader::new(&connection);
        let head = Vec::from_iter(input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |n| n.parse().unwrap());
        let body = serde_json::from_reader(input.take(length)).unwrap_or(Value::Null);
        let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { return };
        let mut state = self.state();
        let (status, answer) = match state.schemas.get(path) {
            _ if state.is_away => (503, json!("away")),
            _ if !head.iter().any(|line| line == LOGIN) => (401, json!({"error_code": 401, "message": "Unauthorized"})),
            Some(answer) => (200, answer.clone()),
            None if path.starts_with("/subjects/") && path.ends_with("/versions") => {
                state.posts.push((path.replace("%2D", "-"), body));
                (200, json!({"id": u32::from_be_bytes(StandIn::NEW_ID)}))
            }
            None if path.starts_with("/schemas/") || path.starts_with("/subjects/") => {
                (404, json!({"error_code": 40403, "message": "Schema not found"}))
            }
            None => (404, json!({"error_code": 404, "message": "HTTP 404 Not Found"})),
        };
        let answer = answer.to_string();
        let _ = write!(
            &connection,
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{answer}",
            answer.len()
        );
    }
}
