//! Reads an answer's body. What cannot be decoded cannot be scrubbed, so it is not passed on.

use std::io::Read;

use actiond_core::units::Size;
use actiond_net::{NetError, read_body};
use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error(transparent)]
    Network(NetError),
    #[error("the answer is over the `answer` limit of {0}")]
    TooLarge(Size),
    #[error("the answer's encoding is neither gzip nor deflate")]
    UnknownEncoding,
    #[error("the answer cannot be decoded: {0}")]
    Damaged(#[from] std::io::Error),
}

pub(crate) async fn body(response: reqwest::Response, limit: Size) -> Result<Bytes, BodyError> {
    let codings: Vec<String> = ([CONTENT_ENCODING, TRANSFER_ENCODING].iter())
        .flat_map(|name| response.headers().get_all(name))
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .map(|coding| String::from_utf8_lossy(coding).trim().to_ascii_lowercase())
        .filter(|coding| !matches!(coding.as_str(), "" | "identity" | "chunked"))
        .collect();
    let raw = read_body(response, limit.0).await.map_err(|error| match error {
        NetError::TooLarge(_) => BodyError::TooLarge(limit),
        error => BodyError::Network(error),
    })?;
    let decoder: Box<dyn Read> = match codings.as_slice() {
        _ if raw.is_empty() || codings.is_empty() => return Ok(raw),
        [coding] if coding == "gzip" || coding == "x-gzip" => Box::new(MultiGzDecoder::new(&*raw)),
        [coding] if coding == "deflate" => Box::new(ZlibDecoder::new(&*raw)),
        _ => return Err(BodyError::UnknownEncoding),
    };
    let mut decoded = Vec::new();
    if decoder.take(limit.0 as u64 + 1).read_to_end(&mut decoded)? > limit.0 {
        return Err(BodyError::TooLarge(limit));
    }
    Ok(decoded.into())
}
