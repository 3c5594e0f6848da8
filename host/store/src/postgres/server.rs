//! Where the database is, and how to be let in.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use actiond_core::units::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Result, StoreError, unavailable};

/// For each host that the URL names.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

/// Gives the password as it is now, so that a new one needs no restart.
pub type Password = Box<dyn Fn() -> Result<Option<SecretString>, Box<dyn Error>> + Send + Sync>;

pub struct Server {
    url: String,
    config: Config,
    password: Password,
    pub(super) tls: MakeRustlsConnect,
    /// How many milliseconds the database's clock was ahead of ours, when last seen.
    lead: AtomicI64,
}

impl Server {
    /// Checks the URL, and connects to nothing. TLS always verifies the certificate and its name.
    pub fn new(url: &str, password: Password, tls: rustls::ClientConfig) -> Result<Self> {
        let unusable = |why: &str| StoreError::CannotOpen(format!("`store` is not a usable PostgreSQL URL: {why}"));
        let parsed = url.replace("sslmode=verify-full", "sslmode=require").parse::<Config>();
        let mut config = parsed.map_err(|error| unusable(&super::errors::explain(&error)))?;
        if config.get_password().is_some() {
            return Err(unusable("it holds a password; take it out, and run `actiond secret set store_password`"));
        }
        if config.get_hosts().is_empty() || config.get_user().is_none() {
            return Err(unusable("it needs a user and a host, as in postgres://actiond@db.example.com/actiond"));
        }
        // Anyone on the path could make `prefer` fall back to cleartext.
        if config.get_ssl_mode() == SslMode::Prefer {
            let stays_here = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
            config.ssl_mode(if stays_here { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_application_name().is_none() {
            config.application_name("actiond");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_PATIENCE);
        }
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(Self { url: url.into(), config, password, tls: MakeRustlsConnect::new(tls), lead: AtomicI64::new(0) })
    }

    pub(super) fn login(&self) -> Result<Config> {
        let mut config = self.config.clone();
        if let Some(password) = (self.password)().map_err(unavailable)? {
            config.password(password.expose_secret());
        }
        Ok(config)
    }

    pub(super) fn note_time(&self, now: Timestamp) {
        self.lead.store(now.0 - Timestamp::now().0, Ordering::Relaxed);
    }

    pub(super) fn now(&self) -> Timestamp {
        Timestamp(Timestamp::now().0 + self.lead.load(Ordering::Relaxed))
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        Host::Unix(_) => true,
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_beyond_this_machine_unless_the_url_declines_it() {
        for (rest, expected) in [
            ("db.example.com/a", SslMode::Require),
            ("db.example.com/a?sslmode=prefer", SslMode::Require),
            ("127.0.0.1:1,db.example.com:2/a", SslMode::Require),
            ("localhost/a?sslmode=verify-full", SslMode::Require),
            ("db.example.com/a?sslmode=disable", SslMode::Disable),
            ("[::1]/a", SslMode::Disable),
            ("/a?host=/run/postgresql", SslMode::Disable),
        ] {
            let server = crate::tests::server(&format!("postgres://actiond@{rest}"));
            assert_eq!(server.config.get_ssl_mode(), expected, "{rest}");
        }
    }
}
