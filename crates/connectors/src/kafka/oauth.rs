//! Tokens for SASL/OAUTHBEARER, from a function of the user's.

use crate::Secret;
use millstream_core::Result;
use rdkafka::client::OAuthToken;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// A bearer token; see [`Cluster::oauth`](super::Cluster::oauth).
#[derive(Clone, Debug)]
pub struct Token {
    value: Secret,
    expires: SystemTime,
}

impl Token {
    /// A token that is valid for `lifetime` from now. Another is asked for when four fifths of that have passed.
    pub fn new(value: impl Into<Secret>, lifetime: Duration) -> Token {
        const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
        Token { value: value.into(), expires: SystemTime::now() + lifetime.min(LONGEST) }
    }
}

#[derive(Clone)]
pub struct TokenSource(pub Arc<dyn Fn() -> Result<Token> + Send + Sync>);

impl TokenSource {
    pub fn fetch(&self) -> Result<OAuthToken, String> {
        let token = (self.0)().map_err(|error| format!("the token callback failed: {error}"))?;
        let expires = token.expires.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        // The client needs a principal but never sends it. The broker takes the real one from the token.
        Ok(OAuthToken {
            token: token.value.reveal().into(),
            principal_name: "millstream".into(),
            lifetime_ms: expires.as_millis() as i64,
        })
    }
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenSource")
    }
}

// A cluster is unwind-safe in the release, and the callback is never called on a thread of the user's.
impl UnwindSafe for TokenSource {}
impl RefUnwindSafe for TokenSource {}
