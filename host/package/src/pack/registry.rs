//! One repository in an OCI registry. It has a client of its own, since every answer must be read within a limit.

use std::collections::btree_map::Entry;

use actiond_config::trust::Receipt;
use actiond_core::address::is_loopback;
use actiond_core::manifest::OciDigest;
use actiond_core::units::Size;
use bytes::Bytes;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::http::{Network, location, success};
use super::login::Login;
use super::{Descriptor, LARGEST_DOCUMENT, MANIFEST_TYPE, OciManifest, Pack, PackError, Reference};

const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json";

pub struct Registry<'a> {
    network: &'a Network,
    reference: &'a Reference,
    /// It ends in `/v2/NAME/`.
    base: Url,
    rights: &'static str,
    login: Login,
}

/// The host that serves a registry, and the name under which its login is stored. Only Docker Hub's differ.
fn addresses(host: &str) -> (&str, &str) {
    if host == "docker.io" { ("registry-1.docker.io", "https://index.docker.io/v1/") } else { (host, host) }
}

impl<'a> Registry<'a> {
    pub fn new(reference: &'a Reference, network: &'a Network) -> Result<Self, PackError> {
        let mut base = Url::parse(&format!("https://{}/v2/{}/", addresses(&reference.host).0, reference.name))?;
        if network.allow_http || is_loopback(&base) {
            _ = base.set_scheme("http");
        }
        Ok(Self { network, reference, base, rights: "pull", login: Login::Anonymous })
    }

    /// The pack's OCI manifest, with no layers or signatures.
    pub async fn resolve(&mut self) -> Result<Receipt, PackError> {
        let Reference { tag, digest, .. } = self.reference;
        let name = digest.map(|digest| digest.to_string()).or(tag.clone()).unwrap_or_default();
        let response = self.get(&format!("manifests/{name}")).await?;
        let bytes = self.network.read(response, LARGEST_DOCUMENT, None).await?;
        let found = OciDigest::of(&bytes);
        if let Some(wanted) = digest.filter(|wanted| *wanted != found) {
            return Err(PackError::SwappedManifest { wanted, found });
        }
        Ok(Receipt {
            oci_manifest: String::from_utf8(bytes.into()).map_err(|_| PackError::NotAPack)?,
            signatures: Vec::new(),
        })
    }

    pub(super) async fn pull_layers(&mut self) -> Result<Pack, PackError> {
        let mut pack = Pack { receipt: self.resolve().await?, ..Pack::default() };
        for blob in OciManifest::of_pack(&pack.receipt.oci_manifest)?.blobs() {
            if let Entry::Vacant(place) = pack.blobs.entry(blob.digest) {
                place.insert(self.blob(blob, Some(&blob.title())).await?);
            }
        }
        Ok(pack)
    }

    /// The tag is set last, so it never names a pack that is only partly there.
    pub async fn push(&mut self, pack: &Pack) -> Result<(), PackError> {
        let (Some(tag), None) = (&self.reference.tag, self.reference.digest) else {
            return Err(PackError::BadReference("`push` takes a tag, and prints the digest"));
        };
        self.rights = "pull,push";
        for blob in OciManifest::of_pack(&pack.receipt.oci_manifest)?.blobs() {
            let known = self.send(Method::HEAD, self.base.join(&format!("blobs/{}", blob.digest))?, None).await?;
            if !known.status().is_success() {
                (self.network.progress)(&blob.title(), 0, Some(blob.size));
                let begun = self
                    .send(
                        Method::POST,
                        self.base.join("blobs/uploads/")?,
                        Some(("application/octet-stream", Bytes::new())),
                    )
                    .await?;
                let mut url = location(&success(begun).await?)?;
                url.query_pairs_mut().append_pair("digest", &blob.digest.to_string());
                success(
                    self.send(Method::PUT, url, Some(("application/octet-stream", pack.blob(blob)?.clone()))).await?,
                )
                .await?;
            }
            (self.network.progress)(&blob.title(), blob.size, Some(blob.size));
        }
        let manifest = Some((MANIFEST_TYPE, pack.receipt.oci_manifest.clone().into()));
        success(self.send(Method::PUT, self.base.join(&format!("manifests/{tag}"))?, manifest).await?).await.map(drop)
    }

    /// `None` if the registry has nothing at `path`. Registries say that in many ways.
    pub(super) async fn document(&mut self, path: &str) -> Result<Option<Bytes>, PackError> {
        let response = self.get(path).await?;
        if response.status().is_client_error() && response.status() != StatusCode::TOO_MANY_REQUESTS {
            return Ok(None);
        }
        self.network.read(response, LARGEST_DOCUMENT, None).await.map(Some)
    }

    pub(super) async fn blob(&mut self, blob: &Descriptor, title: Option<&str>) -> Result<Bytes, PackError> {
        let response = self.get(&format!("blobs/{}", blob.digest)).await?;
        let bytes = match self.network.read(response, Size(blob.size), title).await {
            Err(PackError::TooLarge(..)) => return Err(PackError::SwappedLayer(blob.title())),
            bytes => bytes?,
        };
        blob.check(&bytes).map(|()| bytes)
    }

    async fn get(&mut self, path: &str) -> Result<Response, PackError> {
        self.send(Method::GET, self.base.join(path)?, None).await
    }

    /// After a 401 it logs in, and sends the request once more.
    async fn send(&mut self, method: Method, url: Url, body: Option<(&str, Bytes)>) -> Result<Response, PackError> {
        let network = self.network;
        let origin = self.base.origin();
        let request = |login: &Login| {
            let mut request = network.client.request(method.clone(), url.clone()).header(ACCEPT, ACCEPTED);
            if let Some((media_type, bytes)) = &body {
                request =
                    request.header(CONTENT_TYPE, *media_type).header(CONTENT_LENGTH, bytes.len()).body(bytes.clone());
            }
            if url.origin() == origin { login.add_to(request) } else { request }
        };
        if is_loopback(&url) && !is_loopback(&self.base) {
            return Err(PackError::Redirected(self.reference.host.clone()));
        }
        let response = network.send(request(&self.login)).await?;
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != origin {
            return Ok(response);
        }
        let scope = format!("repository:{}:{}", self.reference.name, self.rights);
        self.login = Login::answering(&response, addresses(&self.reference.host).1, &scope, network).await?;
        network.send(request(&self.login)).await
    }
}
