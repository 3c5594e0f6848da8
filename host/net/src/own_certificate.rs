//! Trusts a server whose own certificate is in `ca_file`, as curl and psql do.
//!
//! `openssl req -x509` marks such a certificate as an authority, and gives it a name only in its subject.
//! The web's rules refuse both.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

#[derive(Debug)]
pub(crate) struct Verifier {
    pub usual: Arc<WebPkiServerVerifier>,
    pub trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let error = match self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(error)) => error,
            other => return other,
        };
        // Its dates are checked before either of these.
        let is_an_authority = matches!(&error, CertificateError::Other(other)
            if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity));
        let lacks_the_name = matches!(error, CertificateError::NotValidForNameContext { .. });
        if !self.trusted.contains(certificate) || !(is_an_authority || lacks_the_name) {
            return Err(if is_an_authority { CertificateError::UnknownIssuer } else { error }.into());
        }
        match verify_server_name(&ParsedCertificate::try_from(certificate)?, name) {
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }))
                if presented.is_empty() && has_common_name(certificate, &name.to_str()) => {}
            other => other?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// Looks in the subject for the DER of that attribute, as a UTF8String or a PrintableString.
fn has_common_name(certificate: &CertificateDer, name: &str) -> bool {
    const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
    let (Ok(certificate), Ok(length)) = (webpki::EndEntityCert::try_from(certificate), u8::try_from(name.len())) else {
        return false;
    };
    [0x0c, 0x13].into_iter().any(|tag| {
        let attribute = [&COMMON_NAME[..], &[tag, length], name.as_bytes()].concat();
        certificate.subject().windows(attribute.len()).any(|window| window.eq_ignore_ascii_case(&attribute))
    })
}
