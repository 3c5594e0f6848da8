//! Encrypts what the gate must store for a while and nobody else may read or forge.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::binary;
use crate::digest::Digest;
use crate::keys::SigningKey;

/// Each purpose has a key of its own, so that what was sealed for one opens for no other.
fn cipher(secret: Digest, purpose: &str) -> Option<RandomizedNonceKey> {
    RandomizedNonceKey::new(&AES_256_GCM, Digest::of_json(&("actiond.seal.1", secret, purpose)).bytes()).ok()
}

impl SigningKey {
    pub fn seal(&self, purpose: &str, value: &impl Serialize) -> Option<String> {
        let mut bytes = serde_json::to_vec(value).ok()?;
        let nonce = cipher(self.sealing_keys()[0], purpose)?.seal_in_place_append_tag(Aad::empty(), &mut bytes).ok()?;
        bytes.extend(nonce.as_ref());
        Some(binary::to_base64(&bytes))
    }

    /// `None` unless one of the keys sealed it for this purpose.
    pub fn open<T: DeserializeOwned>(&self, purpose: &str, sealed: &str) -> Option<T> {
        let bytes = binary::from_base64(sealed)?;
        let (text, nonce) = bytes.split_last_chunk::<NONCE_LEN>()?;
        self.sealing_keys().into_iter().find_map(|secret| {
            let mut text = text.to_vec();
            let plain = cipher(secret, purpose)?.open_in_place(Nonce::from(nonce), Aad::empty(), &mut text).ok()?;
            serde_json::from_slice(plain).ok()
        })
    }
}
