//! Which certificates a client trusts: the system's, and those in a `ca_file`.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use actiond_config::files;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::NetError;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

pub fn client_config(system_roots: bool, ca_file: Option<&Path>) -> Result<ClientConfig, NetError> {
    let mut roots = if system_roots { SYSTEM_ROOTS.clone() } else { RootCertStore::empty() };
    if let Some(file) = ca_file {
        for certificate in read_certificates(file)? {
            roots.add(certificate).map_err(|cause| NetError::Certificate { file: file.into(), cause })?;
        }
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

pub fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, NetError> {
    let text = files::read_text(file)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(NetError::NoCertificate(file.into())),
    }
}
