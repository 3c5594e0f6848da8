//! Opening a gate's listeners.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use actiond_config::listeners::ListenerSettings;
use actiond_config::roles::Tls;
use actiond_secrets::{Secrets, ServerSecrets};
use actiond_server::connections::Listener;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpSocket;

use crate::error::{Result, ServiceError};

const BACKLOG: u32 = 4096;

pub(crate) fn open(settings: &ListenerSettings, root: &Path, secrets: &Secrets) -> Result<(Listener, SocketAddr)> {
    let name = settings.name;
    let address = settings.listen.0;
    let tls = settings
        .tls
        .map(|tls| tls_config(tls, root, &secrets.for_server()))
        .transpose()
        .map_err(|cause| ServiceError::ListenerTls { name, cause: cause.into() })?;
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let tcp = socket.listen(BACKLOG)?;
        Ok((tcp.local_addr()?, tcp))
    };
    let (address, tcp) = listen().map_err(|cause| ServiceError::Listen { name, address, cause })?;
    Ok((Listener { tcp, tls: tls.map(Arc::new) }, address))
}

pub fn tls_config(tls: &Tls, root: &Path, secrets: &ServerSecrets) -> Result<ServerConfig> {
    let chain = actiond_net::tls::read_certificates(&root.join(&tls.cert_file))?;
    let key =
        secrets.parse(&tls.key, "a PEM private key", |text| PrivateKeyDer::from_pem_slice(text.as_bytes()).ok())?;
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = builder
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    config.map_err(|cause| ServiceError::KeyMismatch {
        certificate: tls.cert_file.clone(),
        key: tls.key.clone(),
        cause,
    })
}
