//! Which certificates a client trusts: the system's, and those in a `ca_file`.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use actiond_config::files;
use rustls::client::WebPkiServerVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::NetError;
use crate::own_certificate::Verifier;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

pub type Chain = Vec<CertificateDer<'static>>;

pub fn client_config(system_roots: bool, ca_file: Option<&Path>) -> Result<ClientConfig, NetError> {
    client_config_as(None, system_roots, ca_file)
}

/// `identity` is a client certificate, and its private key in PEM.
pub fn client_config_as(
    identity: Option<(Chain, &str)>,
    system_roots: bool,
    ca_file: Option<&Path>,
) -> Result<ClientConfig, NetError> {
    let mut roots = if system_roots { SYSTEM_ROOTS.clone() } else { RootCertStore::empty() };
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = match ca_file {
        None => builder.with_root_certificates(roots),
        Some(file) => {
            let trusted = read_certificates(file)?;
            for certificate in &trusted {
                roots.add(certificate.clone()).map_err(|cause| NetError::Certificate { file: file.into(), cause })?;
            }
            let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
            let usual = usual.map_err(|_| NetError::NoCertificate(file.into()))?;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { usual, trusted }))
        }
    };
    let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    // The parser's error is dropped, since it can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| NetError::ClientKey)?;
    builder.with_client_auth_cert(chain, key).map_err(|_| NetError::ClientKey)
}

pub fn read_certificates(file: &Path) -> Result<Chain, NetError> {
    let text = files::read_text(file)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(NetError::NoCertificate(file.into())),
    }
}
