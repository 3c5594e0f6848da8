//! Why a client cannot be made, or a request failed.

use std::error::Error;
use std::path::PathBuf;

use actiond_core::source::Fault;
use rustls::CertificateError;

/// No variant holds a URL, since a URL may carry a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NetError {
    #[error(transparent)]
    File(#[from] Fault),
    #[error("{} holds no PEM certificate", .0.display())]
    NoCertificate(PathBuf),
    #[error("{}: {cause}", file.display())]
    Certificate { file: PathBuf, cause: rustls::Error },
    #[error("`client_key` must be the private key of `client_cert`, in PEM and with no passphrase")]
    ClientKey,
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error("the certificate's issuer is unknown; trust it with `ca_file` or in the system's store")]
    UnknownIssuer,
    /// Holds the words of the innermost cause.
    #[error("{0}")]
    Transport(String),
    #[error("it answered {0}")]
    Status(reqwest::StatusCode),
    #[error("its answer is over {0} bytes")]
    TooLarge(usize),
}

impl NetError {
    pub(crate) fn of_transport(error: &(dyn Error + 'static)) -> Self {
        if has_unknown_issuer(error) {
            return Self::UnknownIssuer;
        }
        Self::Transport(causes(error).last().map(ToString::to_string).unwrap_or_default())
    }
}

impl From<reqwest::Error> for NetError {
    fn from(error: reqwest::Error) -> Self {
        Self::of_transport(&error.without_url())
    }
}

pub fn has_unknown_issuer(error: &(dyn Error + 'static)) -> bool {
    let unknown = rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer);
    causes(error).any(|cause| cause.downcast_ref() == Some(&unknown))
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // The `source` of an I/O error skips the error that it wraps.
    std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(error) => error.get_ref().map(|wrapped| wrapped as _),
        None => (*error).source(),
    })
}
