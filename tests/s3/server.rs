//! A SeaweedFS server of the test's own, with one bucket called `jobs`.

#![allow(dead_code, reason = "some tests need further features")]

use crate::services::{PASSWORD, free_port, until};
use millstream::connectors::s3;
use millstream::prelude::*;
use millstream::runtime::checkpoint::Storage;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::sync::Arc;
use tempfile::TempDir;

const PORTS: [&str; 8] = [
    "s3.port",
    "s3.port.grpc",
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
];
const FLAGS: &str = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=127.0.0.1 -s3.config=keys.json \
    -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock -master.telemetry=false -master.peers=none \
    -master.volumeSizeLimitMB=256 -volume.max=32 -volume.minFreeSpace=0";

pub struct Seaweed {
    folder: TempDir,
    ports: [u16; 8],
    child: Option<Child>,
}

/// Dummy keys and a loopback endpoint, without which a client would look for a cloud.
pub fn variables(port: u16) -> Vec<(&'static str, String)> {
    let endpoint = ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"));
    vec![endpoint, ("AWS_ACCESS_KEY_ID", "tester".into()), ("AWS_SECRET_ACCESS_KEY", PASSWORD.into())]
}

pub fn folder_at(port: u16, address: &str) -> s3::Folder {
    variables(port)
        .into_iter()
        .fold(s3::folder(address), |folder, (name, value)| folder.setting(&name.to_lowercase(), value))
}

/// Gives a file source or sink the settings of a server.
#[macro_export]
macro_rules! at {
    ($port:expr, $connector:expr) => {
        $crate::server::variables($port)
            .into_iter()
            .fold($connector, |connector, (name, value)| connector.s3_setting(&name.to_lowercase(), value))
    };
}

impl Seaweed {
    pub fn new() -> Seaweed {
        let mut server = Seaweed { folder: TempDir::new().unwrap(), ports: PORTS.map(|_| free_port()), child: None };
        let credentials = serde_json::json!([{"accessKey": "tester", "secretKey": PASSWORD}]);
        // An administrator's first write makes the bucket.
        let keys =
            serde_json::json!({"identities": [{"name": "tester", "credentials": credentials, "actions": ["Admin"]}]});
        std::fs::write(server.folder.path().join("keys.json"), keys.to_string()).unwrap();
        server.start();
        server
    }

    pub fn port(&self) -> u16 {
        self.ports[0]
    }

    pub fn start(&mut self) {
        let log = self.folder.path().join("log");
        let mut command = Command::new("weed");
        command.current_dir(self.folder.path()).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("TMPDIR", self.folder.path()).args(FLAGS.split(' ')).stderr(File::create(&log).unwrap());
        command.args(PORTS.iter().zip(self.ports).map(|(name, port)| format!("-{name}={port}")));
        let probe = folder_at(self.port(), "s3://jobs/probe").retry_for(Span::ZERO).open().unwrap();
        let child =
            self.child.insert(command.spawn().expect("SeaweedFS's `weed` must be on the path; see .ci/install"));
        until("the start of SeaweedFS", || {
            assert!(child.try_wait().unwrap().is_none(), "{}", std::fs::read_to_string(&log).unwrap());
            let mut upload = probe.create("file").unwrap();
            upload.write_all(&[0; 4096]).and_then(|()| upload.finish()).is_ok()
        });
    }

    /// Writes an object at `key`, which has a folder.
    pub fn put(&self, key: &str, content: &[u8]) {
        let (folder, name) = key.rsplit_once('/').unwrap();
        let mut upload = self.folder(folder).create(name).unwrap();
        upload.write_all(content).and_then(|()| upload.finish()).unwrap();
    }

    pub fn folder(&self, key: &str) -> Arc<dyn Storage> {
        folder_at(self.port(), &format!("s3://jobs/{key}")).open().unwrap()
    }

    /// The paths of all files below `folder`, from the server's own listing. Unfinished uploads are in `.uploads`.
    pub fn files_below(&self, folder: &str) -> Vec<String> {
        let mut connection = TcpStream::connect(("127.0.0.1", self.ports[6])).unwrap();
        let escaped = String::from_iter(
            folder.bytes().map(|byte| if byte == b'/' { "/".into() } else { format!("%{byte:02X}") }),
        );
        write!(connection, "GET /buckets/jobs/{escaped}/?limit=100000 HTTP/1.0\r\nAccept: application/json\r\n\r\n")
            .unwrap();
        // The server keeps the connection open after its answer.
        let mut answer = BufReader::new(connection);
        let head = Vec::from_iter(answer.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
        if head[0].contains("404") {
            return Vec::new();
        }
        let listing: serde_json::Value =
            serde_json::Deserializer::from_reader(answer).into_iter().next().unwrap().unwrap();
        let within = |entry: &serde_json::Value| {
            let path = entry["FullPath"].as_str().unwrap().strip_prefix("/buckets/jobs/").unwrap();
            let is_folder = entry["Mode"].as_u64().unwrap() >> 31 == 1 && folder != ".uploads";
            if is_folder { self.files_below(path) } else { vec![path.to_owned()] }
        };
        listing["Entries"].as_array().into_iter().flatten().flat_map(within).collect()
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.kill();
    }
}
