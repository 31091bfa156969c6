//! Reads a connection string. Its errors quote none of it, since any part of a mistyped one may be the password.

use super::tls::{Check, Tls};
use crate::Secret;
use percent_encoding::percent_decode_str;
use std::error::Error;
use std::fmt;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

/// A peer that has vanished without closing the connection is noticed after about this long.
const SILENCE: Duration = Duration::from_secs(30);

pub struct Address {
    pub config: Config,
    pub tls: Tls,
}

impl Address {
    pub fn parse(connection: &Secret) -> Result<Address, String> {
        let text = connection.reveal().trim();
        let (mut tls, mut mode, mut wants_primary) = (Tls::default(), None, false);
        // The client knows only some of the options for TLS, so all are taken out before it reads the rest.
        let mut take = |name: &str, value: String| {
            match name {
                "sslmode" => mode = Some(value),
                "sslrootcert" => tls.roots = Some(value),
                "sslcert" => tls.certificate = Some(value),
                "sslkey" => tls.key = Some(value),
                "target_session_attrs" if value == "primary" => wants_primary = true,
                _ => return false,
            }
            true
        };
        let is_url = text.starts_with("postgres://") || text.starts_with("postgresql://");
        let rest = if is_url { sift_url(text, &mut take)? } else { sift_pairs(text, &mut take)? };
        let mut config: Config = rest.parse().map_err(|error: tokio_postgres::Error| {
            let cause = error.source().map(ToString::to_string).filter(|cause| cause.starts_with("invalid value for"));
            format!("the connection string cannot be read: {}", cause.as_deref().unwrap_or(FORMS))
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("the connection string names no host".into());
        }
        // The client starts TLS only with a host, and libpq takes the address for one.
        if config.get_hosts().is_empty() {
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        // The client has no `primary`, and a sink has no use for a primary that it cannot write to.
        if wants_primary {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        let uses_system_roots = tls.roots.take_if(|roots| roots == "system").is_some();
        let (ssl_mode, check) = match mode.as_deref() {
            Some("verify-full") => (SslMode::Require, Check::IssuerAndName),
            _ if uses_system_roots => (SslMode::Require, Check::IssuerAndName),
            Some("disable") => (SslMode::Disable, Check::Nothing),
            None | Some("allow" | "prefer") => (SslMode::Prefer, Check::Nothing),
            Some("require") => (SslMode::Require, Check::Nothing),
            Some("verify-ca") if tls.roots.is_some() => (SslMode::Require, Check::Issuer),
            Some("verify-ca") => return Err("`sslmode=verify-ca` needs `sslrootcert`".into()),
            Some(_) => return Err("`sslmode` must be disable, prefer, require, verify-ca or verify-full".into()),
        };
        tls.check = if tls.roots.is_some() && ssl_mode != SslMode::Disable { check.max(Check::Issuer) } else { check };
        config.ssl_mode(ssl_mode);
        if config.get_application_name().is_none() {
            config.application_name("millstream");
        }
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(SILENCE);
        }
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(SILENCE));
        config.keepalives_idle(config.get_keepalives_idle().min(SILENCE));
        Ok(Address { config, tls })
    }

    pub fn with_password(mut self, password: Option<&Secret>) -> Address {
        let inherited = || std::env::var("PGPASSWORD").ok().filter(|_| self.config.get_password().is_none());
        if let Some(password) = password.map(|password| password.reveal().to_owned()).or_else(inherited) {
            self.config.password(password);
        }
        self
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.get_hosts().iter().take(1).try_for_each(|host| match host {
            Host::Tcp(name) => f.write_str(name),
            #[cfg(unix)]
            Host::Unix(folder) => folder.display().fmt(f),
        })?;
        write!(f, ":{}", self.config.get_ports().first().unwrap_or(&5432))?;
        self.config.get_dbname().map_or(Ok(()), |database| write!(f, "/{database}"))
    }
}

const FORMS: &str = "it must be like `postgres://user:password@host:5432/database` or `host=… user=… dbname=…`, \
                     with only options that the client knows";

/// The URL without the parameters that `take` wants.
fn sift_url(url: &str, take: &mut impl FnMut(&str, String) -> bool) -> Result<String, String> {
    if url.matches('@').count() > 1 {
        return Err("the connection string has more than one `@`; write one in a name or password as `%40`".into());
    }
    // The client takes all before an `@` for the user, so the rest of a parameter would become the host.
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    if after_scheme
        .split_once('@')
        .is_some_and(|(user, _)| user.contains('/') || (user.contains('?') && user.contains('=')))
    {
        return Err(
            "the connection string has an `@` after its host, or a `/` before; write them as `%40` and `%2F`".into()
        );
    }
    let after_password = url.find('@').unwrap_or(0);
    let Some(query) = url[after_password..].find('?').map(|at| after_password + at) else { return Ok(url.into()) };
    let is_left = |pair: &&str| {
        let decode = |value| percent_decode_str(value).decode_utf8_lossy().into_owned();
        !pair.split_once('=').is_some_and(|(name, value)| take(name, decode(value)))
    };
    Ok(format!("{}?{}", &url[..query], Vec::from_iter(url[query + 1..].split('&').filter(is_left)).join("&")))
}

/// The pairs `name=value` or `name='value'` that `take` does not want.
fn sift_pairs(mut text: &str, take: &mut impl FnMut(&str, String) -> bool) -> Result<String, String> {
    let mut left = Vec::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=').ok_or(format!("the connection string cannot be read: {FORMS}"))?;
        let (is_quoted, mut value) = (rest.trim_start().starts_with('\''), String::new());
        let mut letters = rest.trim_start()[usize::from(is_quoted)..].chars();
        while let Some(letter) = letters.next().filter(|&c| if is_quoted { c != '\'' } else { !c.is_whitespace() }) {
            value.extend(if letter == '\\' { letters.next() } else { Some(letter) });
        }
        // After an empty value, as from an unset shell variable, the next pair would be taken for the value.
        if !is_quoted && rest.starts_with(char::is_whitespace) && value.contains('=') {
            return Err("the connection string has a name with no value; leave it out, or write `''`".into());
        }
        if !take(name.trim(), value) {
            left.push(&text[..text.len() - letters.as_str().len()]);
        }
        text = letters.as_str().trim_start();
    }
    Ok(left.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_the_same_address() {
        for text in [
            "postgres://app:se'? me@db:6432/shop?sslrootcert=%2Fa%20b.pem&sslmode=verify-full",
            r"host=db port = 6432 sslmode=verify-full user=app password='se\'? me' sslrootcert='/a b.pem' dbname=shop",
        ] {
            let address = Address::parse(&text.into()).unwrap();
            assert_eq!(address.to_string(), "db:6432/shop");
            assert_eq!(address.config.get_password(), Some(&b"se'? me"[..]));
            assert_eq!((address.tls.roots.as_deref(), address.tls.check), (Some("/a b.pem"), Check::IssuerAndName));
        }
    }

    #[test]
    fn a_mistyped_string_is_refused_without_a_word_of_it() {
        for text in [
            "postgres://app:open@sesame@db/shop",
            "postgres://app:sesame/shop",
            "postgres://app@db/shop?sesame=1",
            "host=db password=open sesame",
            "host=db password=open sesame=1",
            "mysql://app:sesame@db/shop",
            "host=db sslmode=sesame",
            "password=sesame",
            "postgres://db/shop?user=me@corp&password=sesame",
            "postgres://db?user=app&password=open@sesame",
            "host= password=sesame",
            "host=db dbname= password=sesame",
        ] {
            let error = Address::parse(&text.into()).err().unwrap();
            assert!(!error.contains("sesame"), "{error}");
        }
    }
}
