//! The keys behind grants. With HMAC, whoever can verify can also sign; with Ed25519 an executor
//! holds only the public half, and cannot mint a grant.
//!
//! A key file has one key on each line. The first signs and all verify, which is what lets a key be
//! replaced without losing a grant or an approval.

use std::sync::Arc;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::RwLock;
use serde_json::Value;
use sha2::Sha256;

use crate::digest::Digest;
use crate::json::canonical;

pub const ED25519_PREFIX: &str = "ed25519:";
const PUBLIC_PREFIX: &str = "ed25519-public:";

/// Held by the gate. Clones share their keys, so [`SigningKey::replace`] reaches them all.
#[derive(Clone)]
pub struct SigningKey(Arc<RwLock<Keys>>);

#[derive(Clone)]
struct Keys {
    signer: Signer,
    verifiers: VerifyingKey,
    /// For sensitive parameters, one made from each key. The first encrypts, and all decrypt.
    sealing: Vec<Digest>,
}

fn sealing_key(line: &str) -> Digest {
    Digest::of_json(&("actiond.sealing.1", line.to_ascii_lowercase()))
}

#[derive(Clone)]
enum Signer {
    Hmac(Arc<Hmac<Sha256>>),
    Ed25519(Arc<Ed25519KeyPair>),
}

/// Held by executors.
#[derive(Clone)]
pub struct VerifyingKey(Arc<[Verifier]>);

#[derive(Clone)]
enum Verifier {
    Hmac(Arc<Hmac<Sha256>>),
    Ed25519(Vec<u8>),
}

/// The keys in a file, without blank lines and comments.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn bytes(text: &str) -> Option<[u8; 32]> {
    let mut bytes = [0; 32];
    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
}

fn mac(key: &Hmac<Sha256>, text: &str) -> Hmac<Sha256> {
    key.clone().chain_update(text)
}

impl Signer {
    fn hmac(key: &[u8; 32]) -> Self {
        #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
        Self::Hmac(Hmac::new_from_slice(key).expect("a key").into())
    }

    fn parse(line: &str) -> Option<Self> {
        Some(match line.strip_prefix(ED25519_PREFIX) {
            Some(seed) => Self::Ed25519(Ed25519KeyPair::from_seed_unchecked(&bytes(seed)?).ok()?.into()),
            None => Self::hmac(&bytes(line)?),
        })
    }

    fn verifier(&self) -> Verifier {
        match self {
            Self::Hmac(key) => Verifier::Hmac(key.clone()),
            Self::Ed25519(pair) => Verifier::Ed25519(pair.public_key().as_ref().into()),
        }
    }
}

impl SigningKey {
    pub fn hmac(key: &[u8; 32]) -> Self {
        let signer = Signer::hmac(key);
        let verifiers = VerifyingKey([signer.verifier()].into());
        Self(Arc::new(Keys { signer, verifiers, sealing: vec![sealing_key(&hex::encode(key))] }.into()))
    }

    /// Each line is 64 hex digits (HMAC-SHA256), or those after `ed25519:`.
    pub fn parse(text: &str) -> Option<Self> {
        let signers: Vec<_> = lines(text).map(Signer::parse).collect::<Option<_>>()?;
        let verifiers = VerifyingKey(signers.iter().map(Signer::verifier).collect());
        let sealing = lines(text).map(sealing_key).collect();
        Some(Self(Arc::new(Keys { signer: signers.first()?.clone(), verifiers, sealing }.into())))
    }

    pub fn replace(&self, newer: &Self) {
        let keys = newer.0.read().clone();
        *self.0.write() = keys;
    }

    pub fn verifying_key(&self) -> VerifyingKey {
        self.0.read().verifiers.clone()
    }

    /// There is at least one.
    pub(crate) fn sealing_keys(&self) -> Vec<Digest> {
        self.0.read().sealing.clone()
    }

    /// Names the key that signs, and tells nothing about it.
    pub fn id(&self) -> String {
        self.0.read().signer.verifier().id()
    }

    /// Signs a statement. Each kind has its own `v` tag, so that none can pass for another. Only this crate
    /// can call it, so no other code can sign a grant or an approval of its own making.
    pub(crate) fn sign(&self, statement: &Value) -> String {
        self.sign_text(&canonical(statement))
    }

    pub(crate) fn sign_text(&self, text: &str) -> String {
        match &self.0.read().signer {
            Signer::Hmac(key) => hex::encode(mac(key, text).finalize().into_bytes()),
            Signer::Ed25519(pair) => hex::encode(pair.sign(text.as_bytes())),
        }
    }
}

impl Verifier {
    fn id(&self) -> String {
        hex::encode(match self {
            Self::Hmac(key) => Digest::of(mac(key, "actiond.key-id.1").finalize().into_bytes()).prefix(),
            Self::Ed25519(public) => Digest::of(public).prefix(),
        })
    }
}

impl VerifyingKey {
    /// Each line is 64 hex digits after `ed25519-public:`.
    pub fn parse_public(text: &str) -> Option<Self> {
        let parse = |line: &str| Some(Verifier::Ed25519(bytes(line.strip_prefix(PUBLIC_PREFIX)?)?.into()));
        Some(Self(lines(text).map(parse).collect::<Option<_>>()?)).filter(|keys| !keys.0.is_empty())
    }

    /// The file that [`Self::parse_public`] reads. HMAC keys have no public half, and are left out.
    pub fn public_text(&self) -> String {
        let line = |key: &Verifier| match key {
            Verifier::Ed25519(public) => format!("{PUBLIC_PREFIX}{}\n", hex::encode(public)),
            Verifier::Hmac(_) => String::new(),
        };
        self.0.iter().map(line).collect()
    }

    pub fn and(&self, more: &Self) -> Self {
        Self(self.0.iter().chain(&*more.0).cloned().collect())
    }

    pub fn ids(&self) -> Vec<String> {
        self.0.iter().map(Verifier::id).collect()
    }

    pub(crate) fn has_signed(&self, statement: &Value, signature: &str) -> bool {
        self.has_signed_text(&canonical(statement), signature)
    }

    pub(crate) fn has_signed_text(&self, text: &str, signature: &str) -> bool {
        let Ok(signature) = hex::decode(signature) else { return false };
        self.0.iter().any(|key| match key {
            Verifier::Hmac(key) => mac(key, text).verify_slice(&signature).is_ok(),
            Verifier::Ed25519(public) => {
                UnparsedPublicKey::new(&ED25519, public).verify(text.as_bytes(), &signature).is_ok()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_public_half_verifies_and_is_no_use_for_signing() {
        let key = SigningKey::parse(&format!("ed25519:{}", "01".repeat(32))).unwrap();
        let text = key.verifying_key().public_text();
        let public = VerifyingKey::parse_public(&text).unwrap();
        assert!(
            public.has_signed(&json!(1), &key.sign(&json!(1))) && !public.has_signed(&json!(2), &key.sign(&json!(1)))
        );
        assert!(SigningKey::parse(&text).is_none());
        let as_hmac = SigningKey::parse(text.trim_start_matches(PUBLIC_PREFIX)).unwrap();
        assert!(!public.has_signed(&json!(1), &as_hmac.sign(&json!(1))));
    }
}
