//! cosign's signatures by a key pair, in both of its formats.

use actiond_core::manifest::OciDigest;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// Any other statement about a pack, such as a scanner's report, is no approval of it.
const SIGNING_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const LEGACY_TYPE: &str = "cosign container image signature";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub format: Format,
    /// The JSON that names the pack.
    pub payload: String,
    /// DER, in base64.
    pub signature: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Legacy,
    Bundle,
}

#[derive(Clone, Debug)]
pub struct PublicKey(ParsedPublicKey);

impl PublicKey {
    /// Every key in a PEM file, or `None` if it holds anything else.
    pub fn all_in(text: &str) -> Option<Vec<Self>> {
        let parse = |block: &pem::Pem| ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, block.contents()).ok().map(Self);
        pem::parse_many(text).ok().filter(|blocks| !blocks.is_empty())?.iter().map(parse).collect()
    }
}

impl Signature {
    /// Whether this key has signed this very pack.
    pub fn is_by(&self, key: &PublicKey, pack: OciDigest) -> bool {
        let Ok(signature) = STANDARD.decode(&self.signature) else { return false };
        key.0.verify_sig(self.signed_text().as_bytes(), &signature).is_ok() && self.names(pack)
    }

    fn signed_text(&self) -> String {
        let payload = &self.payload;
        match self.format {
            Format::Legacy => payload.clone(),
            Format::Bundle => format!("DSSEv1 {} {STATEMENT_TYPE} {} {payload}", STATEMENT_TYPE.len(), payload.len()),
        }
    }

    fn names(&self, pack: OciDigest) -> bool {
        let payload: Value = serde_json::from_str(&self.payload).unwrap_or_default();
        match self.format {
            Format::Legacy => {
                let critical = &payload["critical"];
                critical["type"] == LEGACY_TYPE && critical["image"]["docker-manifest-digest"] == pack.to_string()
            }
            Format::Bundle => {
                let mut subjects = payload["subject"].as_array().into_iter().flatten();
                payload["predicateType"] == SIGNING_PREDICATE
                    && subjects.any(|it| it["digest"]["sha256"] == pack.0.to_string())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::encoding::AsDer;
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    fn signed(format: Format, payload: &Value) -> (Signature, PublicKey) {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
        let mut signature = Signature { format, payload: payload.to_string(), signature: String::new() };
        let bytes = pair.sign(&aws_lc_rs::rand::SystemRandom::new(), signature.signed_text().as_bytes()).unwrap();
        signature.signature = STANDARD.encode(bytes);
        let text = pem::encode(&pem::Pem::new("PUBLIC KEY", pair.public_key().as_der().unwrap().as_ref()));
        (signature, PublicKey::all_in(&text).unwrap().remove(0))
    }

    #[test]
    fn a_signature_counts_only_for_its_own_pack_key_and_format() {
        let pack = OciDigest::of("pack");
        let payload = json!({
            "critical": { "type": LEGACY_TYPE, "image": { "docker-manifest-digest": pack } },
            "predicateType": SIGNING_PREDICATE,
            "subject": [{ "digest": { "sha256": pack.0 } }],
        });
        for (format, other_format) in [(Format::Legacy, Format::Bundle), (Format::Bundle, Format::Legacy)] {
            let (signature, key) = signed(format, &payload);
            assert!(signature.is_by(&key, pack));
            assert!(!signature.is_by(&key, OciDigest::of("another")));
            assert!(!signature.is_by(&signed(format, &payload).1, pack));
            assert!(!Signature { format: other_format, ..signature }.is_by(&key, pack));
        }
    }

    #[test]
    fn an_attestation_is_no_signature() {
        let pack = OciDigest::of("pack");
        let report =
            json!({ "predicateType": "https://spdx.dev/Document", "subject": [{ "digest": { "sha256": pack.0 } }] });
        let (signature, key) = signed(Format::Bundle, &report);
        assert!(!signature.is_by(&key, pack));
    }
}
