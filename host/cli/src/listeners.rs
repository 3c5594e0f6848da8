//! Opening a gate's listeners.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use actiond_config::listeners::ListenerSettings;
use actiond_config::roles::Tls;
use actiond_gate::http::server::Listener;
use actiond_secrets::SecretFolder;
use actiond_secrets::ServerSecrets;
use anyhow::Context;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpSocket;

const BACKLOG: u32 = 4096;

pub fn open(
    settings: &ListenerSettings,
    root: &Path,
    secrets: &SecretFolder,
) -> anyhow::Result<(Listener, SocketAddr)> {
    let (name, address) = (settings.name, settings.listen.0);
    let tls = settings
        .tls
        .map(|tls| tls_config(tls, root, &secrets.for_server()))
        .transpose()
        .with_context(|| format!("`{name}_tls`"))?;
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let tcp = listen()
        .with_context(|| format!("cannot listen on {address}; stop what is using it, or change `{name}_listen`"))?;
    let address = tcp.local_addr()?;
    Ok((Listener { tcp, tls: tls.map(Arc::new) }, address))
}

pub fn tls_config(tls: &Tls, root: &Path, secrets: &ServerSecrets) -> anyhow::Result<ServerConfig> {
    let chain = actiond_net::tls::read_certificates(&root.join(&tls.cert_file))?;
    let key =
        secrets.parse(&tls.key, "a PEM private key", |text| PrivateKeyDer::from_pem_slice(text.as_bytes()).ok())?;
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key);
    config.with_context(|| format!("{} and secret `{}` do not fit together", tls.cert_file.display(), tls.key))
}
