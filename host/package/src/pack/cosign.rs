//! Finds the signatures that cosign has stored beside a pack. It verifies none of them.

use actiond_config::signature::{Format, Signature};
use actiond_core::manifest::OciDigest;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::{Descriptor, OciManifest, Pack, PackError, Registry};

const LEGACY_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
/// Of each format. The newest are taken.
const MOST_FETCHED: usize = 16;
pub(super) const MOST_SIGNATURES: usize = 2 * MOST_FETCHED;
/// A larger layer is a report of some kind.
const LARGEST_SIGNATURE: usize = 24 << 10;

#[derive(Default, Deserialize)]
struct Index {
    manifests: Vec<Descriptor>,
}

impl Registry<'_> {
    /// The pack, with whatever signatures of it the registry has.
    pub async fn pull(&mut self) -> Result<Pack, PackError> {
        let mut pack = self.pull_layers().await?;
        pack.receipt.signatures = signatures(self, pack.digest()).await?;
        Ok(pack)
    }
}

async fn signatures(registry: &mut Registry<'_>, pack: OciDigest) -> Result<Vec<Signature>, PackError> {
    let mut found = Vec::new();
    let tag = format!("manifests/sha256-{}", pack.0);
    for layer in small_layers(registry, &format!("{tag}.sig")).await?.iter().rev().take(MOST_FETCHED) {
        if let Some(signature) = layer.annotations.get(LEGACY_ANNOTATION).filter(|it| it.len() < 1024) {
            let payload = String::from_utf8_lossy(&registry.blob(layer, None).await?).into();
            found.push(Signature { format: Format::Legacy, payload, signature: signature.clone() });
        }
    }

    // A registry with no API for referrers has their index under a tag.
    let index = match registry.document(&format!("referrers/{pack}")).await? {
        None => registry.document(&tag).await?,
        index => index,
    };
    let index: Index = index.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    // cosign gives its entries there the wrong type, so each manifest is fetched.
    for referrer in index.manifests.iter().rev().take(MOST_FETCHED) {
        let layers = small_layers(registry, &format!("manifests/{}", referrer.digest)).await?;
        if let Some(layer) = layers.iter().find(|layer| layer.media_type.starts_with(BUNDLE_TYPE)) {
            found.extend(in_bundle(&registry.blob(layer, None).await?));
        }
    }
    Ok(found)
}

async fn small_layers(registry: &mut Registry<'_>, path: &str) -> Result<Vec<Descriptor>, PackError> {
    let manifest = registry.document(path).await?.and_then(|bytes| serde_json::from_slice::<OciManifest>(&bytes).ok());
    Ok(manifest.into_iter().flat_map(|it| it.layers).filter(|layer| layer.size <= LARGEST_SIGNATURE).collect())
}

fn in_bundle(bytes: &[u8]) -> Option<Signature> {
    let bundle: Value = serde_json::from_slice(bytes).ok()?;
    let envelope = &bundle["dsseEnvelope"];
    Some(Signature {
        format: Format::Bundle,
        payload: String::from_utf8(STANDARD.decode(envelope["payload"].as_str()?).ok()?).ok()?,
        signature: envelope["signatures"][0]["sig"].as_str()?.into(),
    })
}
