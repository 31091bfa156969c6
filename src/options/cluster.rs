//! The flags that make a job one process of several.

use millstream_core::{Result, Span};
use millstream_engine::control::Control;
use millstream_engine::host::{Outcome, Pipeline};
use millstream_engine::{Settings, host};
use std::path::PathBuf;

/// How this process joins others that run the same job. It needs the feature `cluster`.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Cluster options", about = None, long_about = None))]
#[cfg_attr(feature = "cli", group(id = "millstream-cluster"))]
#[non_exhaustive]
pub struct ClusterOptions {
    /// Run as one of several processes: the address of each, in the same order for all
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "HOST:PORT,...", env = "MILLSTREAM_HOSTS", value_delimiter = ',')
    )]
    pub hosts: Vec<String>,

    /// Which of --hosts this process is, from 0
    #[cfg_attr(feature = "cli", arg(long, value_name = "I", env = "MILLSTREAM_HOST_INDEX"))]
    pub host_index: Option<usize>,

    /// Listen for the other processes here [default: this process's address in --hosts]
    #[cfg_attr(feature = "cli", arg(long, value_name = "HOST:PORT", env = "MILLSTREAM_CLUSTER_LISTEN"))]
    pub cluster_listen: Option<String>,

    /// This process's certificate, in PEM form, valid for its name in --hosts
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", env = "MILLSTREAM_TLS_CERT"))]
    pub tls_cert: Option<PathBuf>,

    /// The private key of that certificate
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", env = "MILLSTREAM_TLS_KEY"))]
    pub tls_key: Option<PathBuf>,

    /// The authority that signs the certificates of all processes
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", env = "MILLSTREAM_TLS_CA"))]
    pub tls_ca: Option<PathBuf>,

    /// Allow hosts other than loopback without TLS
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_INSECURE"))]
    pub insecure: bool,

    /// Give up if the other processes have not started by then [default: 5m]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_JOIN_TIMEOUT"))]
    pub join_timeout: Option<Span>,

    /// Fail if another process is silent for this long [default: 5s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_PEER_TIMEOUT"))]
    pub peer_timeout: Option<Span>,
}

/// What runs a job.
pub(crate) enum Host {
    Local,
    #[cfg(feature = "cluster")]
    Cluster(millstream_cluster::Cluster),
}

impl Host {
    pub fn run(&self, pipeline: &Pipeline, settings: &Settings, control: &Control) -> Outcome {
        match self {
            Host::Local => host::run(pipeline, settings, control),
            #[cfg(feature = "cluster")]
            Host::Cluster(cluster) => millstream_cluster::run(pipeline, settings, control, cluster),
        }
    }
}

impl ClusterOptions {
    pub(crate) fn host(&self) -> Result<Host> {
        if !self.hosts.is_empty() {
            return self.cluster();
        }
        let flags = [
            ("--host-index", self.host_index.is_some()),
            ("--cluster-listen", self.cluster_listen.is_some()),
            ("--tls-cert", self.tls_cert.is_some()),
            ("--tls-key", self.tls_key.is_some()),
            ("--tls-ca", self.tls_ca.is_some()),
            ("--insecure", self.insecure),
            ("--join-timeout", self.join_timeout.is_some()),
            ("--peer-timeout", self.peer_timeout.is_some()),
        ];
        let given = flags.into_iter().find(|(_, is_given)| *is_given);
        given.map_or(Ok(Host::Local), |(flag, _)| Err(format!("{flag} needs --hosts").into()))
    }

    #[cfg(feature = "cluster")]
    fn cluster(&self) -> Result<Host> {
        use millstream_cluster::{Cluster, TlsFiles};
        let index = self.host_index.ok_or("--hosts needs --host-index, to say which of them this process is")?;
        let mut cluster = Cluster::new(self.hosts.iter().map(|host| host.trim().to_owned()).collect(), index);
        cluster.tls = match (self.tls_cert.clone(), self.tls_key.clone(), self.tls_ca.clone()) {
            (Some(certificate), Some(key), Some(authority)) => Some(TlsFiles { certificate, key, authority }),
            (None, None, None) => None,
            _ => return Err("--tls-cert, --tls-key and --tls-ca must be given together".into()),
        };
        (cluster.listen, cluster.insecure) = (self.cluster_listen.clone(), self.insecure);
        cluster.join_timeout = self.join_timeout.unwrap_or(cluster.join_timeout);
        cluster.peer_timeout = self.peer_timeout.unwrap_or(cluster.peer_timeout);
        Ok(Host::Cluster(cluster))
    }

    #[cfg(not(feature = "cluster"))]
    fn cluster(&self) -> Result<Host> {
        Err("--hosts needs millstream's feature `cluster`; build the job with `--features cluster`".into())
    }
}

#[test]
fn flags_that_cannot_have_their_effect_are_refused() {
    let refusal = |options: ClusterOptions| options.host().err().unwrap().to_string();
    assert_eq!(refusal(ClusterOptions { host_index: Some(0), ..Default::default() }), "--host-index needs --hosts");
    let hosts = refusal(ClusterOptions { hosts: vec!["localhost:1".into()], ..Default::default() });
    assert!(hosts.contains(if cfg!(feature = "cluster") { "needs --host-index" } else { "feature `cluster`" }));
}
