//! `[trust]`: whose signature a handler's code needs.
//!
//! A signature names a pack's digest, which is that of its OCI manifest. That manifest lists the signed digest of
//! each action's own manifest, which pins the component.

use std::path::{Path, PathBuf};

use actiond_core::digest::Digest;
use actiond_core::manifest::{Component, Manifest, OciDigest};
use actiond_core::source::Fault;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files;
use crate::signature::{PublicKey, Signature};

/// On each action's layer in a pack.
pub const SIGNED_DIGEST_ANNOTATION: &str = "dev.actiond.signed-digest";

/// The components of the bundled actions, in this release and in earlier ones.
const BUNDLED_PINS: [&str; 3] = [
    include_str!("../../../handlers-wasm/pins/current"),
    include_str!("../../../handlers-wasm/pins/0.1.0"),
    include_str!("../../../handlers-wasm/pins/0.2.0"),
];

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    /// Files of cosign public keys. A signature by any one of them is enough, and with none no pack is trusted.
    pub keys: Vec<PathBuf>,
}

/// A pack's OCI manifest, and the signatures of it. It is kept beside the pack's actions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub oci_manifest: String,
    pub signatures: Vec<Signature>,
}

/// What a receipt says of one action. None of it has been verified.
#[derive(Clone, Debug)]
pub struct Provenance {
    pack: OciDigest,
    lists_the_action: bool,
    signatures: Vec<Signature>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Distrust {
    #[error("it is unsigned, and [trust] wants a signature; install it from a signed pack with `actiond handler add`")]
    NotFromAPack,
    #[error("its signatures cannot be read: {0}; install it again with `actiond handler add`")]
    NoReceipt(Fault),
    #[error("the pack {0} is unsigned, and [trust] wants a signature; have its author run `cosign sign`")]
    Unsigned(OciDigest),
    #[error("the pack {0} is signed by no key in [trust]")]
    WrongKey(OciDigest),
    #[error("the manifest has been edited since it was signed, and only its [settings] may change; install it again")]
    Edited,
}

#[derive(Clone, Debug)]
pub struct TrustedKeys(Vec<(PathBuf, PublicKey)>);

impl Receipt {
    pub fn file_name(pack: OciDigest) -> String {
        format!("{}.pack.json", pack.0)
    }

    pub fn read(path: &Path) -> Result<Self, Distrust> {
        let text = files::read_text(path).map_err(Distrust::NoReceipt)?;
        serde_json::from_str(&text).map_err(|why| Distrust::NoReceipt(Fault::in_file(path.display(), why)))
    }

    pub fn digest(&self) -> OciDigest {
        OciDigest::of(&self.oci_manifest)
    }

    pub fn provenance_of(&self, manifest: &Manifest) -> Provenance {
        let listed: Value = serde_json::from_str(&self.oci_manifest).unwrap_or_default();
        let signed_digest = manifest.signed_digest().to_string();
        let mut layers = listed["layers"].as_array().into_iter().flatten();
        Provenance {
            pack: self.digest(),
            lists_the_action: layers.any(|layer| layer["annotations"][SIGNED_DIGEST_ANNOTATION] == signed_digest),
            signatures: self.signatures.clone(),
        }
    }
}

impl Trust {
    pub fn load(&self, root: &Path) -> Result<TrustedKeys, Fault> {
        let mut keys = Vec::new();
        for file in &self.keys {
            let path = root.join(file);
            let why = "this is not a cosign public key; name the .pub file that `cosign generate-key-pair` wrote";
            let found =
                PublicKey::all_in(&files::read_text(&path)?).ok_or_else(|| Fault::in_file(path.display(), why))?;
            keys.extend(found.into_iter().map(|key| (file.clone(), key)));
        }
        Ok(TrustedKeys(keys))
    }
}

impl TrustedKeys {
    /// The file of the key that has signed the action.
    pub fn signer(&self, provenance: &Provenance) -> Result<&Path, Distrust> {
        let signer = self.signer_of_pack(provenance.pack, &provenance.signatures)?;
        if provenance.lists_the_action { Ok(signer) } else { Err(Distrust::Edited) }
    }

    pub fn signer_of_pack(&self, pack: OciDigest, signatures: &[Signature]) -> Result<&Path, Distrust> {
        match self.0.iter().find(|(_, key)| signatures.iter().any(|signature| signature.is_by(key, pack))) {
            Some((file, _)) => Ok(file),
            None if signatures.is_empty() => Err(Distrust::Unsigned(pack)),
            None => Err(Distrust::WrongKey(pack)),
        }
    }
}

/// Unless it is from a pack, a manifest with no code is the operator's own, and a bundled component comes with actiond.
pub fn needs_a_signature(manifest: &Manifest) -> bool {
    let is_bundled =
        |sha256: Digest| BUNDLED_PINS.iter().flat_map(|pins| pins.lines()).any(|pin| pin == sha256.to_string());
    manifest.origin.is_some() || matches!(manifest.component, Component::File { sha256, .. } if !is_bundled(sha256))
}
