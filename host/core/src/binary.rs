//! Bytes, as JSON carries them and as people read them.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use crate::digest::Digest;

pub fn to_base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

/// Takes either alphabet, with or without padding and line breaks.
pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    let standard = text.replace(['\r', '\n'], "").replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(standard.trim_end_matches('=')).ok()
}

/// `None` unless the bytes are UTF-8 with no NUL.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// The text that the bytes are, or else what identifies them.
pub fn in_words(bytes: &[u8]) -> String {
    as_text(bytes).map_or_else(|| format!("(binary, {} bytes, SHA-256 {})", bytes.len(), Digest::of(bytes)), Into::into)
}

/// What stands for `bytes` inside a longer base64 text, at each of the three offsets where they can start. The
/// characters at each end also depend on the neighbours, so they are left out.
pub fn within_base64(bytes: &[u8]) -> impl Iterator<Item = String> {
    (0..3).map(move |offset: usize| {
        let padded = [&[0; 2][..offset], bytes].concat();
        let encoded = STANDARD_NO_PAD.encode(&padded);
        encoded.get((offset * 8).div_ceil(6)..padded.len() * 8 / 6).unwrap_or_default().into()
    })
}
