//! The requests to a schema registry. They block, so no worker makes them.

use super::Registry;
use super::prefix::SchemaId;
use crate::excerpt::shortened;
use crate::service::retry::{Failure, Outcome, with_sources};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::Client;
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::io::Read;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_ANSWER_BYTES: u64 = 16 << 20;
const MOST_REFERENCES: usize = 1000;
/// The registry's codes for a subject, a version and a schema that it does not have. A bare 404 may be anyone's.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaType {
    #[default]
    Avro,
    Protobuf,
    #[serde(other)]
    Other,
}

/// A schema as the registry has it.
#[derive(Debug, Deserialize)]
pub struct Registered {
    pub schema: String,
    #[serde(default, rename = "schemaType")]
    pub kind: SchemaType,
    #[serde(default)]
    references: Vec<Reference>,
    /// For Avro, the schemas that it refers to, directly or not.
    #[serde(skip)]
    pub referred: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
struct Reference {
    subject: String,
    version: i32,
}

#[derive(Deserialize)]
struct Id {
    id: u32,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

fn subject_path(subject: &str) -> String {
    format!("subjects/{}", utf8_percent_encode(subject, NON_ALPHANUMERIC))
}

impl Registry {
    /// Gives none if the registry says that it has no such schema.
    pub(super) fn schema(&self, id: SchemaId) -> Outcome<Option<Registered>> {
        let (client, kind) = (self.client()?, if matches!(id, SchemaId::Guid(_)) { "guids" } else { "ids" });
        let Some(mut found) = self.request::<Registered>(&client, &format!("schemas/{kind}/{id}"), None)? else {
            return Ok(None);
        };
        let (mut wanted, mut seen) = (found.references.clone(), HashSet::new());
        while let Some(reference) = wanted.pop().filter(|_| found.kind == SchemaType::Avro) {
            let path = format!("{}/versions/{}?deleted=true", subject_path(&reference.subject), reference.version);
            if !seen.insert(reference) {
                continue;
            }
            if seen.len() > MOST_REFERENCES {
                return Err(Failure::Permanent(format!("schema {id} refers to more than {MOST_REFERENCES} others")));
            }
            let referred = self.request::<Registered>(&client, &path, None)?;
            let referred =
                referred.ok_or_else(|| Failure::Permanent(format!("schema {id} refers to {path}, which is gone")))?;
            wanted.extend(referred.references);
            found.referred.push(referred.schema);
        }
        Ok(Some(found))
    }

    pub(super) fn id_of(&self, subject: &str, kind: SchemaType, schema: &str) -> Outcome<u32> {
        let path = subject_path(subject) + if self.registers { "/versions" } else { "" };
        let body = serde_json::json!({"schema": schema, "schemaType": kind}).to_string();
        let answer = self.request::<Id>(&self.client()?, &path, Some(body))?;
        answer
            .map(|Id { id }| id)
            .ok_or_else(|| Failure::Permanent(format!("the subject `{subject}` does not have this schema")))
    }

    fn client(&self) -> Outcome<Client> {
        let url = self.url.reveal();
        if url.contains('@') || !(url.starts_with("http://") || url.starts_with("https://")) {
            return Err(Failure::Permanent(
                "give its address as `https://host:port`, and a password with `basic_auth`".into(),
            ));
        }
        // This fails if the program has chosen a provider already, which then serves.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Client::builder().timeout(TIMEOUT).build().map_err(|error| Failure::Permanent(with_sources(&error)))
    }

    fn request<T: DeserializeOwned>(&self, client: &Client, path: &str, body: Option<String>) -> Outcome<Option<T>> {
        let url = format!("{}/{path}", self.url.reveal());
        let mut request = match body {
            Some(body) => client.post(url).header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json").body(body),
            None => client.get(url),
        };
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, Some(password.reveal()));
        }
        let response = request.send().map_err(|error| match error.is_builder() {
            true => Failure::Permanent(with_sources(&error)),
            false => Failure::Transient(with_sources(&error)),
        })?;
        let (status, mut answer) = (response.status(), Vec::new());
        response
            .take(MOST_ANSWER_BYTES)
            .read_to_end(&mut answer)
            .map_err(|error| Failure::Transient(with_sources(&error)))?;
        let cause = || {
            let text = String::from_utf8_lossy(&answer);
            let text = self.login.as_ref().map_or(text.to_string(), |(_, password)| password.hide_in(&text));
            format!("it answers /{path} with {status}: {}", shortened(&text, 300))
        };
        match status.as_u16() {
            200 => serde_json::from_slice(&answer).map(Some).map_err(|_| Failure::Permanent(cause())),
            404 if serde_json::from_slice(&answer)
                .is_ok_and(|Refusal { error_code }| NOT_FOUND.contains(&error_code)) =>
            {
                Ok(None)
            }
            408 | 429 | 500.. => Err(Failure::Transient(cause())),
            _ => Err(Failure::Permanent(cause())),
        }
    }
}
