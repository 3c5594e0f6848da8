//! Where a pack comes from: a file, a URL or a registry.

use std::fmt;
use std::path::{Path, PathBuf};

use actiond_config::files;
use actiond_core::digest::Digest;
use actiond_core::manifest::OciDigest;
use actiond_core::units::Size;
use bytes::Bytes;
use url::{Position, Url};

use super::reference::SCHEME;
use super::{LARGEST_PACK, Network, Pack, PackError, Reference, Registry};
use crate::error::{Result, cannot};
use crate::installed::Installed;

/// The headers and the documents come on top of the layers.
const LARGEST_FILE: Size = Size(LARGEST_PACK.0 + (4 << 20));

pub enum PackSource {
    File { path: PathBuf, sha256: Option<Digest> },
    Url { url: Url, sha256: Option<Digest> },
    Registry(Reference),
}

/// Whatever its name, a pack's file starts with this entry.
fn is_pack_file(path: &Path) -> bool {
    const FIRST_ENTRY: &[u8; 11] = b"oci-layout\0";
    let mut start = [0; FIRST_ENTRY.len()];
    let read = |mut file: std::fs::File| std::io::Read::read_exact(&mut file, &mut start);
    path.is_file()
        && (path.extension().is_some_and(|it| it == "pack")
            || (std::fs::File::open(path).and_then(read).is_ok() && start == *FIRST_ENTRY))
}

impl PackSource {
    /// `None` if `name` is not a pack's. A URL may carry its hash as `#sha256=HEX`.
    pub fn parse(name: &str, sha256: Option<&str>) -> Result<Option<Self>> {
        let hash = |text: Option<&str>| {
            text.map(|text| text.trim_start_matches("sha256:").to_lowercase().parse().map_err(|_| PackError::BadHash))
                .transpose()
        };
        if name.starts_with("https://") || name.starts_with("http://") {
            let url = Url::parse(name).map_err(PackError::from)?;
            let sha256 = hash(sha256.or(url.fragment().and_then(|it| it.strip_prefix("sha256="))))?;
            return Ok(Some(Self::Url { url, sha256 }));
        }
        if is_pack_file(Path::new(name)) {
            let path = std::fs::canonicalize(name).map_err(cannot("find", name))?;
            return Ok(Some(Self::File { path, sha256: hash(sha256)? }));
        }
        if sha256.is_some() {
            return Err(PackError::BadHash.into());
        }
        Ok(name.starts_with(SCHEME).then(|| name.parse().map(Self::Registry)).transpose()?)
    }

    /// Where an installed action came from. `None` if nothing there can move: it was added by its digest alone,
    /// or from a file that has gone.
    pub fn of_origin(source: &str) -> Result<Option<Self>> {
        let path = source.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/')).map(|(_, path)| path);
        if path.is_some_and(|path| !path.contains(':')) { Ok(None) } else { Self::parse(source, None) }
    }

    pub async fn fetch(&self, network: &Network) -> Result<Pack> {
        match self {
            Self::Registry(reference) => Ok(Registry::new(reference, network)?.pull().await?),
            Self::Url { sha256: None, .. } => Err(PackError::NoHash.into()),
            Self::Url { url, sha256 } => open(download(url, network).await?, *sha256),
            Self::File { path, sha256 } => {
                open(files::read_bytes(path, LARGEST_FILE).map_err(cannot("read", path))?.into(), *sha256)
            }
        }
    }

    /// The digest of what is there now. Nothing of it is verified, or installed.
    pub async fn digest_now(&self, network: &Network) -> Result<OciDigest> {
        Ok(match self {
            Self::Registry(reference) => Registry::new(reference, network)?.resolve().await?.digest(),
            Self::Url { url, .. } => open(download(url, network).await?, None)?.digest(),
            Self::File { .. } => self.fetch(network).await?.digest(),
        })
    }

    /// Whoever can move a tag could otherwise bring in other code, or an older version that is also signed.
    pub fn check_tag(&self, now: OciDigest, installed: &[Installed]) -> Result<(), PackError> {
        let Self::Registry(reference @ Reference { digest: None, .. }) = self else { return Ok(()) };
        let reference = reference.to_string();
        let of_tag: Vec<_> = installed
            .iter()
            .filter_map(|it| Some((it, it.origin().filter(|origin| origin.source == reference)?)))
            .collect();
        let has_been_followed = of_tag.iter().any(|(_, origin)| origin.digest == now);
        match of_tag.iter().find(|(_, origin)| origin.digest != now) {
            Some((older, _)) if has_been_followed => {
                Err(PackError::LeftBehind { reference, action: older.action.clone() })
            }
            Some((_, origin)) => Err(PackError::MovedTag { reference, was: origin.digest, now }),
            None => Ok(()),
        }
    }

    /// A pack must not take over an action that came from someone else.
    pub fn check_replacing(&self, earlier: &Installed) -> Result<(), PackError> {
        let from = earlier.origin().map(|origin| origin.source);
        if from.as_deref().is_some_and(|from| publisher(from) == publisher(&self.to_string())) {
            return Ok(());
        }
        Err(PackError::FromElsewhere { action: earlier.action.clone(), from: from.unwrap_or("no pack".into()) })
    }
}

/// A registry's repository, or a URL's host. All files count as one, since the operator has put them there.
fn publisher(source: &str) -> Option<String> {
    let url = Url::parse(source).ok()?;
    let repository = url.path().split(':').next().filter(|_| source.starts_with(SCHEME));
    Some(format!("{}{}", &url[..Position::AfterPort], repository.unwrap_or_default()))
}

async fn download(url: &Url, network: &Network) -> Result<Bytes, PackError> {
    network.read(network.send(network.client.get(url.clone())).await?, LARGEST_FILE, Some("the pack")).await
}

fn open(bytes: Bytes, sha256: Option<Digest>) -> Result<Pack> {
    if let Some((wanted, found)) =
        sha256.map(|wanted| (wanted, Digest::of(&bytes))).filter(|(wanted, found)| wanted != found)
    {
        return Err(PackError::WrongHash { wanted, found }.into());
    }
    Ok(Pack::from_archive(&bytes)?)
}

/// As it is recorded. A URL's login and query are left out, since either may be a credential.
impl fmt::Display for PackSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { path, .. } => path.display().fmt(f),
            Self::Url { url, .. } => {
                write!(f, "{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
            }
            Self::Registry(reference) => reference.fmt(f),
        }
    }
}
