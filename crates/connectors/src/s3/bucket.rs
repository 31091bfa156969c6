//! Blocking, retried requests to one bucket, with errors that hold no secret.

use super::transfer::PART_BYTES;
use crate::Secret;
use crate::service::retry::{Failure, retry, with_sources};
use millstream_core::{Result, Span};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, Error, RetryConfig};
use std::io::{self, ErrorKind};
use std::sync::{Arc, LazyLock, mpsc};
use tokio::runtime::{Builder, Runtime};

/// Requests run here and not on the caller's thread, which may itself be inside a runtime.
static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("s3").enable_all().build());

/// Hears the cause before each retry, and says whether to go on.
pub type OnRetry = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Bucket {
    pub name: String,
    builder: AmazonS3Builder,
    store: AmazonS3,
    runtime: &'static Runtime,
    retry_timeout: Span,
    on_retry: Option<OnRetry>,
    secrets: Vec<Secret>,
}

impl Bucket {
    pub fn new(name: &str, settings: &[(String, Secret)], retry_timeout: Span) -> Result<Bucket> {
        // This fails if the program has chosen a provider already, which then serves.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // Files are deleted one at a time, and some stores lack the request for several.
        let mut builder = AmazonS3Builder::from_env().with_disable_bulk_delete(true);
        for (name, value) in settings {
            let key = name.parse().map_err(|_| format!("S3 has no setting called `{name}`"))?;
            if key == Key::Endpoint {
                builder = builder.with_config(Key::S3Endpoint, value.reveal());
            }
            builder = builder.with_config(key, value.reveal());
        }
        let setting = |key| builder.get_config_value(&key);
        let secrets =
            Vec::from_iter([Key::SecretAccessKey, Key::Token].into_iter().filter_map(setting).map(Secret::from));
        if let Some(endpoint) = setting(Key::S3Endpoint).or(setting(Key::Endpoint)) {
            let url = reqwest::Url::parse(&endpoint).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
            let is_plain =
                |_: &_| !endpoint.contains(|letter: char| "@?".contains(letter) || !letter.is_ascii_graphic());
            let url =
                url.filter(is_plain).ok_or("the S3 endpoint must be an http:// or https:// URL with no keys in it")?;
            builder = builder.with_allow_http(url.scheme() == "http");
        }
        // The retries are ours, since a conditional write must know whether it has been sent before.
        let builder =
            builder.with_bucket_name(name).with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let store = builder
            .clone()
            .build()
            .map_err(|error| format!("the S3 settings are wrong: {}", describe(&error, &secrets)))?;
        let runtime = RUNTIME.as_ref().map_err(|error| format!("cannot start the S3 client: {error}"))?;
        Ok(Bucket { name: name.into(), builder, store, runtime, retry_timeout, on_retry: None, secrets })
    }

    /// The same bucket, for requests that no worker waits for.
    #[cfg(feature = "files")]
    pub fn retrying(&self, retry_timeout: Span, on_retry: OnRetry) -> Bucket {
        Bucket { retry_timeout, on_retry: Some(on_retry), ..self.clone() }
    }

    /// The same bucket for requests with a body of `bytes`. A request's timeout covers its whole transfer, so a large
    /// one gets as long for each part of it as a multipart upload would.
    pub fn for_body_of(self: &Arc<Self>, bytes: usize) -> io::Result<Arc<Bucket>> {
        let (key, parts) = (Key::Client(ClientConfigKey::Timeout), bytes.div_ceil(PART_BYTES) as u32);
        let Some(timeout) = self.builder.get_config_value(&key).filter(|_| parts > 1) else { return Ok(self.clone()) };
        let timeout = humantime::parse_duration(&timeout).map_err(io::Error::other)?.saturating_mul(parts);
        let builder = self.builder.clone().with_config(key, humantime::format_duration(timeout).to_string());
        let store = builder.with_credentials(self.store.credentials().clone()).build();
        let store = store.map_err(|error| io::Error::other(describe(&error, &self.secrets)))?;
        Ok(Arc::new(Bucket { store, ..Bucket::clone(self) }))
    }

    /// Repeats a request until the store gives an answer that would not change.
    pub fn call<T, F>(&self, mut request: impl FnMut(AmazonS3) -> F) -> io::Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let sleep = |pause, cause: &str| {
            std::thread::sleep(pause);
            self.on_retry.as_ref().is_none_or(|goes_on| goes_on(cause))
        };
        let answer = retry(self.retry_timeout, sleep, || {
            let (reply, answer) = mpsc::sync_channel(1);
            self.start(|store| {
                let response = request(store);
                async move { drop(reply.send(response.await)) }
            });
            match answer.recv().map_err(|_| Failure::Permanent("the S3 client panicked".into()))? {
                Ok(value) => Ok(Ok(value)),
                Err(error) => self.judge(&error).map(Err),
            }
        });
        answer.map_err(|(Failure::Transient(cause) | Failure::Permanent(cause))| io::Error::other(cause))?
    }

    /// Sends a request once, and does not wait.
    pub fn start<F: Future<Output = ()> + Send + 'static>(&self, request: impl FnOnce(AmazonS3) -> F) {
        self.runtime.spawn(request(self.store.clone()));
    }

    /// The error, if it is the store's last word.
    fn judge(&self, error: &Error) -> Result<io::Error, Failure> {
        let text = describe(error, &self.secrets);
        let kind = match error {
            _ if text.contains("NoSuchBucket") => ErrorKind::NotADirectory,
            Error::NotFound { .. } => ErrorKind::NotFound,
            Error::AlreadyExists { .. } => ErrorKind::AlreadyExists,
            Error::Precondition { .. } => ErrorKind::StaleNetworkFileHandle,
            _ if text.contains("416 Range Not Satisfiable") => ErrorKind::StaleNetworkFileHandle,
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => ErrorKind::PermissionDenied,
            // A listing's error has no variant for its status.
            _ if text.contains("403 Forbidden") || text.contains("401 Unauthorized") => ErrorKind::PermissionDenied,
            _ if text.contains("501 Not Implemented") => ErrorKind::Unsupported,
            Error::NotImplemented { .. } | Error::NotSupported { .. } => ErrorKind::Unsupported,
            _ => return Err(Failure::Transient(text)),
        };
        Ok(io::Error::new(kind, text))
    }
}

/// Keeps only the code and the message of an error document, whose rest may quote the request with its session token.
fn describe(error: &Error, secrets: &[Secret]) -> String {
    let mut text = with_sources(error);
    if let Some(start) = text.find("<?xml").or(text.find("<Error>")) {
        let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        let parts = Vec::from_iter(["Code", "Message"].into_iter().filter_map(element));
        text = format!("{}{}", &text[..start], parts.join(": "));
    }
    secrets.iter().fold(text, |text, secret| secret.hide_in(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_document_is_cut_down_to_its_code_and_message() {
        let body =
            "403: <?xml?><Error><Code>Denied</Code><Message>not sesame</Message><Request>token</Request></Error>";
        let text = describe(&Error::Generic { store: "S3", source: body.into() }, &["sesame".into()]);
        assert_eq!(text, "Generic S3 error: 403: Denied: not <hidden>");
    }
}
