//! Why a role cannot start.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use actiond_core::source::Fault;
use actiond_executor::{LoadError, RemoteGateError};
use actiond_gate::Refusal;
use actiond_net::NetError;
use actiond_secrets::SecretError;
use actiond_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Settings(#[from] Fault),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Certificates(#[from] NetError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Gate(#[from] Refusal),
    #[error(transparent)]
    Sandbox(#[from] LoadError),
    #[error(transparent)]
    RemoteGate(#[from] RemoteGateError),
    #[error("a gate on its own needs `executor_listen` under [gate], or nothing could run")]
    NoExecutorListener,
    #[error("cannot make the folder of {}: {cause}", path.display())]
    StoreFolder { path: PathBuf, cause: io::Error },
    #[error("cannot listen on {address}; stop what is using it, or change `{name}_listen`: {cause}")]
    Listen { name: &'static str, address: SocketAddr, cause: io::Error },
    #[error("`{name}_tls`: {cause}")]
    ListenerTls { name: &'static str, cause: Box<Self> },
    #[error("{} and secret `{key}` do not fit together: {cause}", certificate.display())]
    KeyMismatch { certificate: PathBuf, key: String, cause: rustls::Error },
    #[error("the process cannot confine itself: {0}")]
    Confinement(Box<dyn std::error::Error + Send + Sync>),
}

pub(crate) type Result<T> = std::result::Result<T, ServiceError>;
