//! A multipart body on the wire. The host always writes the framing itself.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};

use crate::digest::Digest;

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub name: String,
    pub filename: Option<String>,
    pub media_type: Option<String>,
    pub content: Bytes,
}

/// `None` unless `body` is a whole multipart body, with the boundary that `content_type` gives.
pub fn parse(content_type: &str, body: Bytes) -> Option<Vec<Part>> {
    let content_type: mime::Mime = content_type.parse().ok()?;
    let boundary = content_type.get_param(mime::BOUNDARY)?.as_str();
    let mut reader = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let read = async {
        let mut parts = Vec::new();
        while let Some(field) = reader.next_field().await.ok()? {
            let media_type = field.headers().get("content-type").map(|value| value.to_str().map(String::from));
            parts.push(Part {
                name: field.name()?.into(),
                filename: field.file_name().map(Into::into),
                media_type: media_type.transpose().ok()?,
                content: field.bytes().await.ok()?,
            });
        }
        Some(parts)
    };
    // All of the body is at hand, so nothing is waited for.
    read.now_or_never()?
}

/// Whether every server reads this name or file name alike between quotes.
pub(super) fn is_quotable(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_control() || matches!(c, '"' | '\\'))
}

/// Gives the boundary and the body. The boundary is a hash of the parts, so that none of them can hold it, and
/// so that another attempt sends the same bytes.
pub(super) fn serialise(parts: &[Part]) -> (String, Bytes) {
    let heads: Vec<_> = parts.iter().map(head).collect();
    let hashes: Vec<_> = parts.iter().map(|part| Digest::of(&part.content)).collect();
    let boundary = format!("actiond-{}", &Digest::of_json(&(&heads, hashes)).to_string()[..40]);
    let mut body = Vec::new();
    for (part, head) in parts.iter().zip(heads) {
        body.extend(format!("--{boundary}\r\n{head}\r\n").bytes());
        body.extend(&part.content);
        body.extend(b"\r\n");
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    (boundary, body.into())
}

fn head(part: &Part) -> String {
    let filename = part.filename.as_ref().map(|name| format!("; filename=\"{name}\"")).unwrap_or_default();
    let media_type = part.media_type.as_ref().map(|it| format!("Content-Type: {it}\r\n")).unwrap_or_default();
    format!("Content-Disposition: form-data; name=\"{}\"{filename}\r\n{media_type}", part.name)
}
