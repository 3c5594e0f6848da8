//! A pack: one or more actions with their components, as an OCI artifact. It is untrusted, and never unpacked to disk.

mod archive;
mod cosign;
mod error;
mod http;
mod login;
mod reference;
mod registry;
mod source;

use std::collections::{BTreeMap, BTreeSet};

use actiond_config::edit;
use actiond_config::trust::{Receipt, SIGNED_DIGEST_ANNOTATION};
use actiond_core::manifest::{Component, Manifest, OciDigest, Origin};
use actiond_core::source::Source;
use actiond_core::units::Size;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::error::PackError;
pub use self::http::Network;
pub use self::reference::Reference;
pub use self::registry::Registry;
pub use self::source::PackSource;
use crate::error::Result;
use crate::package::{Location, Package};

const LARGEST_PACK: Size = Size::mib(256);
/// For a pack's own manifest, an action's, and each document about signatures.
const LARGEST_DOCUMENT: Size = Size::mib(1);
const MOST_ACTIONS: usize = 256;

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const PACK_TYPE: &str = "application/vnd.actiond.pack.v1";
const CONFIG_TYPE: &str = "application/vnd.actiond.pack.config.v1+json";
const ACTION_TYPE: &str = "application/vnd.actiond.action.v1+toml";
const UPSTREAMS_TYPE: &str = "application/vnd.actiond.upstreams.v1+toml";
const COMPONENT_TYPE: &str = "application/wasm";
const TITLE_ANNOTATION: &str = "org.opencontainers.image.title";

#[derive(Default)]
pub struct Pack {
    pub receipt: Receipt,
    blobs: BTreeMap<OciDigest, Bytes>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OciManifest {
    schema_version: u8,
    #[serde(default)]
    media_type: String,
    #[serde(default)]
    artifact_type: String,
    config: Descriptor,
    layers: Vec<Descriptor>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: OciDigest,
    size: usize,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
}

impl Descriptor {
    /// A layer is only ever called by its title, and never written to it.
    fn title(&self) -> String {
        self.annotations.get(TITLE_ANNOTATION).cloned().unwrap_or_else(|| self.digest.to_string())
    }

    fn check(&self, bytes: &[u8]) -> Result<(), PackError> {
        if bytes.len() == self.size && OciDigest::of(bytes) == self.digest {
            Ok(())
        } else {
            Err(PackError::SwappedLayer(self.title()))
        }
    }
}

impl OciManifest {
    /// Holds it to the limits, before any layer is fetched.
    fn of_pack(text: &str) -> Result<Self, PackError> {
        let manifest: Self = serde_json::from_str(text).map_err(|_| PackError::NotAPack)?;
        if manifest.config.media_type != CONFIG_TYPE {
            return Err(PackError::NotAPack);
        }
        let actions = manifest.layers_of(ACTION_TYPE).count();
        if !(1..=MOST_ACTIONS).contains(&actions) || manifest.layers.len() > 3 * actions {
            return Err(PackError::Count(MOST_ACTIONS));
        }
        let distinct: BTreeSet<_> = manifest.layers_of(ACTION_TYPE).map(|layer| layer.digest).collect();
        if distinct.len() < actions {
            return Err(PackError::Repeated("alike".into()));
        }
        let mut room = LARGEST_PACK.0;
        for blob in manifest.blobs() {
            if ![CONFIG_TYPE, ACTION_TYPE, UPSTREAMS_TYPE, COMPONENT_TYPE].contains(&blob.media_type.as_str()) {
                return Err(PackError::UnknownLayer(blob.title()));
            }
            if blob.media_type != COMPONENT_TYPE && blob.size > LARGEST_DOCUMENT.0 {
                return Err(PackError::TooLarge(blob.title(), LARGEST_DOCUMENT));
            }
            room = room.checked_sub(blob.size).ok_or_else(|| PackError::TooLarge("the pack".into(), LARGEST_PACK))?;
        }
        Ok(manifest)
    }

    fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        [&self.config].into_iter().chain(&self.layers)
    }

    fn layers_of(&self, media_type: &str) -> impl Iterator<Item = &Descriptor> {
        self.layers.iter().filter(move |layer| layer.media_type == media_type)
    }
}

impl Pack {
    /// The same actions always give the same bytes. `version` replaces that of each manifest.
    pub fn of(mut packages: Vec<Package>, version: Option<&str>) -> Result<Self> {
        packages.sort_by(|one, other| one.manifest.action.cmp(&other.manifest.action));
        let mut pack = Self::default();
        let config = pack.add(CONFIG_TYPE, None, "{}".into());
        let mut layers = Vec::new();
        for package in &packages {
            let action = &package.manifest.action;
            let mut document = edit::parse(&package.text)?;
            document.remove("origin");
            if let Some(version) = version {
                edit::set(&mut document["version"], version);
            }
            if let Component::File { sha256, .. } = package.manifest.component {
                let name = crate::install::component_name(sha256);
                edit::set(&mut document["component"], &name);
                if !pack.blobs.contains_key(&OciDigest(sha256)) {
                    layers.push(pack.add(COMPONENT_TYPE, Some(name), package.component.clone()));
                }
            }
            let text = document.to_string().replace("\r\n", "\n");
            let signed_digest = Manifest::parse(&Source::new(action, &text)?)?.signed_digest();
            let mut layer = pack.add(ACTION_TYPE, Some(format!("{action}.toml")), text.into());
            layer.annotations.insert(SIGNED_DIGEST_ANNOTATION.into(), signed_digest.to_string());
            layers.push(layer);

            let (upstreams, _) = package.suggested_upstreams()?;
            if !upstreams.is_empty() {
                layers.push(pack.add(
                    UPSTREAMS_TYPE,
                    Some(upstreams_title(action)),
                    upstreams.replace("\r\n", "\n").into(),
                ));
            }
        }
        let manifest = OciManifest {
            schema_version: 2,
            media_type: MANIFEST_TYPE.into(),
            artifact_type: PACK_TYPE.into(),
            config,
            layers,
        };
        pack.receipt.oci_manifest = serde_json::json!(manifest).to_string();
        // Nothing is packed that could not be installed.
        pack.packages("the pack", LARGEST_PACK)?;
        Ok(pack)
    }

    pub fn digest(&self) -> OciDigest {
        self.receipt.digest()
    }

    /// Its actions, each with `source` as its origin. `limit` is for one component.
    pub fn packages(&self, source: &str, limit: Size) -> Result<Vec<Package>> {
        let listed = OciManifest::of_pack(&self.receipt.oci_manifest)?;
        for blob in listed.blobs() {
            blob.check(self.blob(blob)?)?;
        }
        let origin = Origin { source: source.into(), digest: self.digest() };
        let packages = listed.layers_of(ACTION_TYPE).map(|layer| self.package(&listed, layer, &origin, limit));
        let packages: Vec<_> = packages.collect::<Result<_>>()?;
        let mut names = BTreeSet::new();
        // On some file systems, two names that differ only by case are one file.
        match packages.iter().find(|package| !names.insert(package.manifest.action.to_lowercase())) {
            Some(repeat) => Err(PackError::Repeated(format!("named {}", repeat.manifest.action)).into()),
            None => Ok(packages),
        }
    }

    fn package(&self, listed: &OciManifest, layer: &Descriptor, origin: &Origin, limit: Size) -> Result<Package> {
        let mut document = edit::parse(self.text(layer)?)?;
        document.remove("origin");
        let mut table = toml_edit::Table::new();
        table["source"] = toml_edit::value(&origin.source);
        table["digest"] = toml_edit::value(origin.digest.to_string());
        document["origin"] = table.into();
        let text = document.to_string();
        let manifest = Manifest::parse(&Source::new(layer.title(), &text)?)?;
        if layer.annotations.get(SIGNED_DIGEST_ANNOTATION) != Some(&manifest.signed_digest().to_string()) {
            return Err(PackError::SwappedLayer(layer.title()).into());
        }

        let component = match manifest.component {
            Component::BuiltinRequest => Bytes::new(),
            Component::File { sha256, .. } => {
                let found = listed.layers_of(COMPONENT_TYPE).find(|it| it.digest.0 == sha256);
                self.blob(found.ok_or_else(|| PackError::Missing(format!("the component of {}", manifest.action)))?)?
                    .clone()
            }
        };
        if component.len() > limit.0 {
            return Err(PackError::LargeComponent(manifest.action, limit).into());
        }
        let upstreams = listed.layers_of(UPSTREAMS_TYPE).find(|it| it.title() == upstreams_title(&manifest.action));
        let upstreams = upstreams.map(|layer| self.text(layer)).transpose()?.map(Into::into);
        Ok(Package { manifest: manifest.into(), text, component, location: Location::Pack { upstreams } })
    }

    fn add(&mut self, media_type: &str, title: Option<String>, bytes: Bytes) -> Descriptor {
        let annotations = title.map(|title| (TITLE_ANNOTATION.into(), title)).into_iter().collect();
        let descriptor =
            Descriptor { media_type: media_type.into(), digest: OciDigest::of(&bytes), size: bytes.len(), annotations };
        self.blobs.insert(descriptor.digest, bytes);
        descriptor
    }

    fn blob(&self, layer: &Descriptor) -> Result<&Bytes, PackError> {
        self.blobs.get(&layer.digest).ok_or_else(|| PackError::Missing(layer.title()))
    }

    fn text(&self, layer: &Descriptor) -> Result<&str, PackError> {
        str::from_utf8(self.blob(layer)?).map_err(|_| PackError::NotAPack)
    }
}

fn upstreams_title(action: &str) -> String {
    format!("upstreams/{action}.toml")
}
