//! AWS Signature Version 4. It covers the body, so it is the last thing put on a request.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;

use super::outgoing::Outgoing;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SigningError {
    #[error(transparent)]
    Settings(#[from] aws_sigv4::sign::v4::signing_params::BuildError),
    #[error(transparent)]
    Request(#[from] aws_sigv4::http_request::SigningError),
}

pub(super) struct Signer<'a> {
    pub access_key_id: &'a str,
    pub secret: &'a str,
    pub session_token: Option<&'a str>,
    pub region: &'a str,
    pub service: &'a str,
}

pub(super) fn sign(request: &mut Outgoing, signer: &Signer) -> Result<(), SigningError> {
    let mut settings = SigningSettings::default();
    // S3, Glacier and OpenSearch Serverless need the header, and every other service allows it.
    settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    if matches!(signer.service, "s3" | "s3express" | "s3-outposts" | "s3-object-lambda") {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    let session_token = signer.session_token.map(String::from);
    let identity = Credentials::new(signer.access_key_id, signer.secret, session_token, None, "actiond").into();
    let params = SigningParams::builder().identity(&identity).region(signer.region).name(signer.service);
    let params = params.time(SystemTime::now()).settings(settings).build()?;
    let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let signable = SignableRequest::new(request.method, request.url(), headers, SignableBody::Bytes(request.body));
    let signed = signable.and_then(|signable| aws_sigv4::http_request::sign(signable, &params.into()));
    let (instructions, _) = signed?.into_parts();
    request.headers.extend(instructions.headers().map(|(name, value)| (name.into(), value.into())));
    Ok(())
}
