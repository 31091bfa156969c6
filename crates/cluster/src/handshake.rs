//! What two processes tell each other before they trust a connection.

use crate::config::Cluster;
use millstream_core::plan::{Plan, Role};
use millstream_core::{Result, codec};
use millstream_engine::Settings;
use ring::digest::{Context, SHA256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};

const GREETING: &[u8; 12] = b"millstream/1";
const LARGEST_BYTES: usize = 4096;

type Fingerprint = [u8; 32];

/// What must be the same in all processes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    plan: Fingerprint,
    /// Records of another build could be misread, whatever its plan. None if the executable cannot be read.
    binary: Option<Fingerprint>,
    hosts: Fingerprint,
    /// The name and the value of each flag.
    flags: Vec<(String, String)>,
}

impl Terms {
    pub fn new(plan: &Plan, settings: &Settings, cluster: &Cluster) -> Terms {
        let stages = plan.stages().iter().map(|stage| {
            let dealing = if let Role::Source(source) = &stage.role {
                Some((source.placement, source.discovery.is_some()))
            } else {
                None
            };
            format!("{:?}", (stage.kind, &stage.uid, &stage.inputs, &stage.state, stage.is_single, dealing))
        });
        let given = |is_given| if is_given { "given" } else { "not given" }.to_owned();
        let flags = [
            ("--checkpoint-dir", given(settings.checkpoints.is_some())),
            ("--drop-state", format!("{:.200}", format!("{:?}", settings.checkpoints.as_ref().map(|c| &c.drop_state)))),
            ("--batch", given(settings.batch_memory.is_some())),
            ("--end-with-savepoint", given(settings.ends_with_savepoint())),
            ("--buffer-bytes", settings.buffer_bytes.to_string()),
            ("--peer-timeout", cluster.peer_timeout.to_string()),
        ];
        Terms {
            plan: fingerprint(stages.collect::<String>().as_bytes()).unwrap_or_default(),
            // On Linux, the first still works after the file has been replaced.
            binary: File::open("/proc/self/exe")
                .or_else(|_| File::open(std::env::current_exe()?))
                .ok()
                .and_then(fingerprint),
            hosts: fingerprint(cluster.hosts.join(",").as_bytes()).unwrap_or_default(),
            flags: flags.map(|(name, value)| (name.to_owned(), value)).into(),
        }
    }

    /// The reason reads the same at both ends.
    pub fn require_equal(&self, other: &Terms) -> Result<(), String> {
        if self.plan != other.plan {
            return Err("the two processes run different plans; compare what --explain prints".into());
        }
        if self.binary.zip(other.binary).is_some_and(|(own, other)| own != other) {
            return Err("the two processes run different builds; give every machine the same binary".into());
        }
        if self.hosts != other.hosts {
            return Err("the two processes were given different --hosts".into());
        }
        match self.flags.iter().zip(&other.flags).find(|(own, other)| own != other) {
            Some(((flag, own), (_, other))) => Err(format!("{flag} is {own} in one process and {other} in the other")),
            None => Ok(()),
        }
    }
}

fn fingerprint(mut input: impl Read) -> Option<Fingerprint> {
    let (mut digest, mut block) = (Context::new(&SHA256), vec![0; 1 << 18]);
    loop {
        match input.read(&mut block).ok()? {
            0 => return digest.finish().as_ref().try_into().ok(),
            count => digest.update(&block[..count]),
        }
    }
}

/// Says who a process is.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub process: usize,
    /// Tells this run of the process from earlier ones.
    pub run: u64,
    pub workers: usize,
    pub terms: Terms,
}

impl Handshake {
    pub fn new(process: usize, workers: usize, terms: Terms) -> Handshake {
        Handshake { process, run: RandomState::new().hash_one(std::process::id()), workers, terms }
    }
}

/// The hello of the process that was called, or why it turns the caller away.
pub(crate) type Answer = Result<Handshake, String>;

pub(crate) fn write(stream: &mut impl Write, message: &impl Serialize) -> Result {
    let mut body = Vec::new();
    codec::encode_into(message, &mut body)?;
    stream.write_all(&[GREETING, &u32::try_from(body.len())?.to_le_bytes()[..], &body].concat())?;
    Ok(stream.flush()?)
}

pub(crate) fn read<T: Serialize + DeserializeOwned>(stream: &mut impl Read) -> Result<T> {
    let (mut pending, mut length) = ([0; GREETING.len()], [0; 4]);
    stream.read_exact(&mut pending)?;
    if pending != *GREETING {
        // The types of TLS's handshake and alert records, and its major version.
        let is_tls = matches!(pending, [21 | 22, 3, ..]);
        return Err(if is_tls {
            "it uses TLS, and this process has no certificates"
        } else {
            "it does not speak millstream's protocol"
        }
        .into());
    }
    stream.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > LARGEST_BYTES {
        return Err(format!("it announced a frame of {length} bytes, and the limit is {LARGEST_BYTES}").into());
    }
    let mut body = vec![0; length];
    stream.read_exact(&mut body)?;
    codec::decode(&body).map_err(|_| "its greeting cannot be read".into())
}
