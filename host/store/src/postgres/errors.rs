//! PostgreSQL's errors in words, with what to do about them.

use std::io;

use rustls::CertificateError;
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

/// The server's detail is left out, since it can quote a row.
pub(super) fn explain(error: &Error) -> String {
    let cause = match error.as_db_error() {
        Some(error) => error.message().into(),
        None => causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": "),
    };
    let advice = match error.code() {
        Some(&SqlState::LOCK_NOT_AVAILABLE) => "; another session holds a lock that the gate needs",
        Some(&SqlState::INVALID_CATALOG_NAME) => "; make it with `createdb`",
        Some(&SqlState::INVALID_PASSWORD) => "; run `actiond secret set store_password`",
        _ => "",
    };
    cause + advice
}

pub(super) fn explain_connection(error: &Error) -> String {
    let advice = match causes(error).find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                "; trust the certificate's issuer with `store_ca_file`"
            }
            Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => {
                "; the name is checked even with `sslmode=verify-ca`, so make the URL's host a name in the \
                 certificate, and give the address as `hostaddr`"
            }
            _ => "",
        },
        // The server was reached and refused nothing, so the two sides disagree on how to connect.
        None if error.code().is_none() && !error.is_closed() => {
            "; for a password, run `actiond secret set store_password`; \
             for a server with no TLS, turn TLS on, or add `?sslmode=disable` to `store`"
        }
        _ => "",
    };
    explain(error) + advice
}

fn causes(error: &Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |error| error.source())
}
