//! Where the database is, and how to be let in.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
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
}

impl Server {
    /// Checks the URL, and connects to nothing. TLS always verifies the certificate and its name.
    pub fn new(url: &str, password: Password, tls: rustls::ClientConfig) -> Result<Self> {
        let unusable = |why: &str| StoreError::CannotOpen(format!("`store` is not a usable PostgreSQL URL: {why}"));
        if options(url).any(|option| option.starts_with("sslcert=") || option.starts_with("sslkey=")) {
            return Err(unusable(
                "`sslcert` and `sslkey` are not supported; log in with `actiond secret set store_password`",
            ));
        }
        let parsed = for_driver(url).parse::<Config>();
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
        Ok(Self { url: url.into(), config, password, tls: MakeRustlsConnect::new(tls) })
    }

    pub(super) fn cannot_open(&self, error: StoreError) -> StoreError {
        let why = match error {
            StoreError::Unavailable(why) | StoreError::InDoubt(why) | StoreError::Corrupt(why) => why,
            other => other.to_string(),
        };
        StoreError::CannotOpen(format!("cannot open the store {self}: {why}"))
    }

    pub(super) fn login(&self) -> Result<Config> {
        let mut config = self.config.clone();
        if let Some(password) = (self.password)().map_err(unavailable)? {
            config.password(password.expose_secret());
        }
        Ok(config)
    }
}

/// The file that the URL's `sslrootcert` names. `system` names none.
pub fn root_certificate(url: &str) -> Option<String> {
    let path = options(url).filter_map(|option| option.strip_prefix("sslrootcert=")).next_back()?;
    (path != "system").then(|| percent_decode_str(path).decode_utf8_lossy().into())
}

fn options(url: &str) -> impl DoubleEndedIterator<Item = &str> {
    url.split_once('?').map_or("", |(_, query)| query).split('&').filter(|option| !option.is_empty())
}

/// The driver has one mode of TLS, and is given its certificates apart from the URL.
fn for_driver(url: &str) -> String {
    let names_a_root = options(url).any(|option| option.starts_with("sslrootcert="));
    let others = options(url).filter(|option| !option.starts_with("sslrootcert=")).map(|option| match option {
        "sslmode=verify-ca" | "sslmode=verify-full" => "sslmode=require",
        other => other,
    });
    let options: Vec<_> = names_a_root.then_some("sslmode=require").into_iter().chain(others).collect();
    format!("{}?{}", url.split('?').next().unwrap_or_default(), options.join("&"))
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
            ("localhost/a?sslmode=verify-ca", SslMode::Require),
            ("localhost/a?sslrootcert=ca.pem", SslMode::Require),
            ("db.example.com/a?sslmode=disable", SslMode::Disable),
            ("[::1]/a", SslMode::Disable),
            ("/a?host=/run/postgresql", SslMode::Disable),
        ] {
            let server = crate::tests::server(&format!("postgres://actiond@{rest}"));
            assert_eq!(server.config.get_ssl_mode(), expected, "{rest}");
        }
    }
}
