//! A pack as one file: an OCI image layout in a tar archive.

use std::collections::BTreeMap;
use std::io;

use actiond_config::trust::Receipt;
use actiond_core::manifest::OciDigest;
use bytes::Bytes;
use serde_json::{Value, json};

use super::cosign::MOST_SIGNATURES;
use super::{LARGEST_DOCUMENT, MANIFEST_TYPE, MOST_ACTIONS, OciManifest, Pack, PackError};

const INDEX: &str = "index.json";
const SIGNATURES: &str = "signatures.json";
const MOST_ENTRIES: usize = 4 * MOST_ACTIONS;

fn path_of(digest: OciDigest) -> String {
    format!("blobs/sha256/{}", digest.0)
}

/// Each plain file by its name, without copying it. Links and whatever else are passed over.
fn files_in(bytes: &Bytes) -> Option<BTreeMap<String, Bytes>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(&bytes[..]).entries().ok()?.raw(true).take(MOST_ENTRIES) {
        let entry = entry.ok()?;
        if entry.header().entry_type().is_file() {
            let start = usize::try_from(entry.raw_file_position()).ok()?;
            let content = bytes.get(start..)?.get(..usize::try_from(entry.size()).ok()?)?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            files.insert(name, bytes.slice_ref(content));
        }
    }
    Some(files)
}

fn receipt_in(files: &BTreeMap<String, Bytes>) -> Option<(OciDigest, Receipt)> {
    let document = |name: &str| files.get(name).filter(|bytes| bytes.len() <= LARGEST_DOCUMENT.0);
    let index: Value = serde_json::from_slice(document(INDEX)?).ok()?;
    let digest = index["manifests"][0]["digest"].as_str()?.parse().ok()?;
    let oci_manifest = String::from_utf8(document(&path_of(digest))?.to_vec()).ok()?;
    let signatures: Vec<_> =
        document(SIGNATURES).map_or(Some(Vec::new()), |bytes| serde_json::from_slice(bytes).ok())?;
    (signatures.len() <= MOST_SIGNATURES).then_some((digest, Receipt { oci_manifest, signatures }))
}

impl Pack {
    pub fn from_archive(bytes: &Bytes) -> Result<Self, PackError> {
        let files = files_in(bytes).ok_or(PackError::NotAPack)?;
        let (digest, receipt) = receipt_in(&files).ok_or(PackError::NotAPack)?;
        if receipt.digest() != digest {
            return Err(PackError::SwappedLayer("that lists the others".into()));
        }
        let listed = OciManifest::of_pack(&receipt.oci_manifest)?;
        let blobs = listed.blobs().filter_map(|blob| Some((blob.digest, files.get(&path_of(blob.digest))?.clone())));
        Ok(Self { blobs: blobs.collect(), receipt })
    }

    pub fn to_archive(&self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        let mut add = |path: &str, bytes: &[u8]| {
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            archive.append_data(&mut header, path, bytes)
        };
        let Receipt { oci_manifest, signatures } = &self.receipt;
        let listed = json!({ "mediaType": MANIFEST_TYPE, "digest": self.digest(), "size": oci_manifest.len() });
        add("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        add(INDEX, json!({ "schemaVersion": 2, "manifests": [listed] }).to_string().as_bytes())?;
        if !signatures.is_empty() {
            add(SIGNATURES, json!(signatures).to_string().as_bytes())?;
        }
        add(&path_of(self.digest()), oci_manifest.as_bytes())?;
        for (digest, bytes) in &self.blobs {
            add(&path_of(*digest), bytes)?;
        }
        archive.into_inner()
    }
}

#[cfg(test)]
mod tests {
    use super::super::LARGEST_PACK;
    use super::*;
    use crate::{Package, bundled};

    fn pack_of(actions: &[&'static bundled::Bundled]) -> crate::Result<Pack> {
        Pack::of(actions.iter().map(|it| Package::bundled(it).unwrap()).collect(), Some("1"))
    }

    #[test]
    fn a_damaged_archive_is_refused_or_gives_the_same_actions() {
        let no_code: Vec<_> = bundled::ALL.iter().filter(|it| it.component.is_empty()).collect();
        let whole = pack_of(&no_code).unwrap().to_archive().unwrap();
        let texts = |bytes: Vec<u8>| {
            let packages = Pack::from_archive(&bytes.into()).ok()?.packages("file", LARGEST_PACK).ok()?;
            Some(Vec::from_iter(packages.into_iter().map(|package| package.text)))
        };
        let expected = texts(whole.clone()).unwrap();
        let mut random = fastrand::Rng::with_seed(19);
        let mut refused = 0;
        for round in 0..300 {
            let mut damaged = whole.clone();
            let at = random.usize(..damaged.len());
            if round % 3 == 0 {
                damaged.truncate(at)
            } else {
                damaged[at] ^= random.u8(1..)
            }
            match texts(damaged) {
                Some(found) => assert_eq!(found, expected),
                None => refused += 1,
            }
        }
        assert!(refused > 100, "{refused}");
    }

    #[test]
    fn the_order_of_actions_does_not_change_a_pack_and_none_may_come_twice() {
        let [first, second, ..] = bundled::ALL else { unreachable!() };
        let bytes = |actions| pack_of(actions).unwrap().to_archive().unwrap();
        let (forwards, backwards) = ([first, second], [second, first]);
        assert!(bytes(&forwards) == bytes(&backwards));
        assert!(pack_of(&[first, first]).err().unwrap().to_string().contains("two actions"));
    }

    #[test]
    fn a_manifest_that_claims_too_much_is_refused_before_anything_is_fetched() {
        let listed: Value = serde_json::from_str(&pack_of(&[&bundled::REFUND]).unwrap().receipt.oci_manifest).unwrap();
        for (layer, key, value, expected) in [
            (0, "size", json!(usize::MAX), "the pack is larger"),
            (1, "size", json!(2 << 20), "billing.refund.issue.toml is larger"),
            (2, "mediaType", json!("application/x-sh"), "unknown kind"),
            (0, "digest", json!("sha256:../../x"), "not a whole pack"),
        ] {
            let mut listed = listed.clone();
            listed["layers"][layer][key] = value;
            let why = OciManifest::of_pack(&listed.to_string()).err().unwrap().to_string();
            assert!(why.contains(expected), "{why}");
        }
    }
}
