//! A cluster from `.ci/kafka`, and Kafka's Java client to prepare and inspect it.

use super::java::{JavaProgram, Piped};
use crate::services::{PASSWORD, free_port, until};
use millstream::connectors::kafka;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

/// A static is never dropped, so the cluster ends when this process's end closes the shell's input.
const UNTIL_INPUT_ENDS: &str = r#".ci/kafka "$@" & exec >&-; read -r _; kill $!; wait"#;

/// The first of `count` free ports in a row.
pub fn free_ports(count: usize) -> u16 {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock().unwrap();
    let rows = std::iter::repeat_with(|| Vec::from_iter((0..count).map(|_| free_port())));
    rows.into_iter().find(|row| row.windows(2).all(|pair| pair[0] + 1 == pair[1])).unwrap()[0]
}

pub struct Brokers {
    pub address: String,
    count: u16,
    folder: PathBuf,
    pub client: JavaProgram,
    _cluster: Piped,
}

#[derive(Debug, Deserialize)]
pub struct Consumed {
    pub partition: i32,
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
pub struct PartitionState {
    pub leader: i32,
    pub replicas: u16,
    pub in_sync: u16,
}

#[derive(Debug, Deserialize)]
pub struct Transaction {
    pub id: String,
    pub coordinator: i32,
    pub timeout: u64,
}

impl Brokers {
    pub fn start(port: u16, count: u16, settings: &[String]) -> Brokers {
        let address = Vec::from_iter((port..port + count).map(|port| format!("127.0.0.1:{port}"))).join(",");
        let numbers = [port, count].map(|number| number.to_string());
        let mut cluster =
            Piped::start(Command::new("sh").args(["-c", UNTIL_INPUT_ENDS, "sh"]).args(numbers).args(settings));
        let ready = cluster.read_line();
        let folder = ready.trim_end().split_once("files in ").expect("Kafka has not started").1.into();
        let client = JavaProgram::start("Client", &address);
        Brokers { address, count, folder, client, _cluster: cluster }
    }

    pub fn cluster(&self) -> kafka::Cluster {
        kafka::cluster(&self.address)
    }

    #[track_caller]
    pub fn tell(&self, request: Value) {
        self.client.ask(request)
    }

    /// Each broker gets a replica.
    pub fn create(&self, topic: &str, partitions: usize, config: Value) {
        // A broker listens a moment before it can take replicas.
        until("a new topic", || {
            match self.client.try_ask::<()>(json!(["create", topic, partitions, self.count, config])) {
                Err(cause) if cause.contains("InvalidReplicationFactor") => false,
                created => created.map(|()| true).unwrap(),
            }
        });
        self.await_partitions(topic, partitions);
    }

    pub fn grow(&self, topic: &str, partitions: usize) {
        self.tell(json!(["grow", topic, partitions]));
        self.await_partitions(topic, partitions);
    }

    fn await_partitions(&self, topic: &str, count: usize) {
        until("the partitions", || self.partitions(topic).iter().filter(|state| state.leader >= 0).count() == count);
    }

    pub fn partitions(&self, topic: &str) -> Vec<PartitionState> {
        self.client.try_ask(json!(["partitions", topic])).unwrap_or_default()
    }

    pub fn fill(&self, topic: &str, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
        let messages =
            Vec::from_iter(values.into_iter().map(|value| json!([null, value.to_string(), null, partition])));
        self.tell(json!(["produce", topic, messages]));
    }

    /// What a `read_committed` consumer sees.
    pub fn consume(&self, topic: &str) -> Vec<Consumed> {
        self.client.ask(json!(["consume", topic]))
    }

    /// A commit is answered before its control records are in the partitions.
    pub fn await_messages(&self, topic: &str, count: usize) -> Vec<Consumed> {
        until("the committed messages", || self.consume(topic).len() >= count);
        self.consume(topic)
    }

    /// `.ci/kafka` starts it again.
    pub fn kill(&self, broker: i32) {
        let pid = std::fs::read_to_string(self.folder.join(format!("{broker}/pid"))).unwrap();
        assert!(Command::new("sh").args(["-c", "kill -KILL $0", &pid]).status().unwrap().success());
    }
}

/// The one broker that most tests share, each with topics of its own.
pub struct Shared {
    pub brokers: Brokers,
    pub tls: String,
    pub sasl_over_tls: String,
    pub sasl: String,
    /// The broker's, which signs itself.
    pub certificate: String,
}

pub static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    let (port, folder) = (free_ports(5), tempfile::tempdir().unwrap());
    let [plain, controller, tls, sasl_over_tls, sasl] = [0, 1, 2, 3, 4].map(|n| format!("127.0.0.1:{}", port + n));
    let request =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert";
    assert!(Command::new("openssl").args(request.split(' ')).current_dir(&folder).output().unwrap().status.success());
    let [key, certificate] = ["key", "cert"].map(|name| std::fs::read_to_string(folder.path().join(name)).unwrap());
    let scram = "scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;";
    let settings = [
        &format!(
            "listeners=PLAINTEXT://{plain},CONTROLLER://{controller},TLS://{tls},BOTH://{sasl_over_tls},SASL://{sasl}"
        ),
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,BOTH:SASL_SSL,SASL:SASL_PLAINTEXT",
        "ssl.keystore.type=PEM",
        &format!("ssl.keystore.key={}", key.replace('\n', " ")),
        &format!("ssl.keystore.certificate.chain={}", certificate.replace('\n', " ")),
        "listener.name.both.sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.sasl.enabled.mechanisms=SCRAM-SHA-512",
        &format!("listener.name.both.{scram}"),
        &format!("listener.name.sasl.{scram}"),
        "listener.name.both.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule \
         required unsecuredLoginStringClaim_sub=\"broker\";",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found=true",
        "super.users=User:ANONYMOUS",
        "log.cleaner.backoff.ms=200",
    ];
    let brokers = Brokers::start(port, 1, &settings.map(String::from));
    for user in ["app", "limited"] {
        brokers.tell(json!(["user", user, PASSWORD]));
    }
    Shared { brokers, tls, sasl_over_tls, sasl, certificate }
});

/// The shared broker, with these new topics and their numbers of partitions.
pub fn broker_with(topics: &[(&str, usize)]) -> &'static Brokers {
    for &(topic, partitions) in topics {
        SHARED.brokers.create(topic, partitions, json!({}));
    }
    &SHARED.brokers
}

/// A login with no TLS, at the shared broker or at a proxy for it.
pub fn scram(address: &str, user: &str) -> kafka::Cluster {
    kafka::cluster(address)
        .setting("security.protocol", "sasl_plaintext")
        .setting("sasl.mechanism", "SCRAM-SHA-512")
        .setting("sasl.username", user)
        .setting("sasl.password", PASSWORD)
}
