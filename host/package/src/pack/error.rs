//! Why a pack cannot be fetched, published or believed.

use actiond_config::trust::Distrust;
use actiond_core::digest::Digest;
use actiond_core::manifest::OciDigest;
use actiond_core::text::Inert;
use actiond_core::units::Size;
use actiond_net::NetError;
use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error("this is not a whole pack of actions, as `actiond handler pack` makes them")]
    NotAPack,
    #[error("a pack holds from 1 to {0} actions, and only their own files")]
    Count(usize),
    #[error("{} is larger than the limit of {}", Inert(.0), .1)]
    TooLarge(String, Size),
    #[error("the component of {0} is larger than the `component` limit of {1}")]
    LargeComponent(String, Size),
    #[error("the layer {} is of an unknown kind; the pack may need a newer actiond", Inert(.0))]
    UnknownLayer(String),
    #[error("the pack lacks {}", Inert(.0))]
    Missing(String),
    #[error("the pack has two actions {0}")]
    Repeated(String),
    #[error("the layer {} does not match its digest, so it has been swapped or damaged", Inert(.0))]
    SwappedLayer(String),
    #[error("the registry gave {found} when asked for {wanted}, so the pack has been swapped or damaged")]
    SwappedManifest { wanted: OciDigest, found: OciDigest },
    #[error(
        "the tag of {reference} has moved from {was}, which is installed, to {now}; if you expected that, add {reference}@{now}"
    )]
    MovedTag { reference: String, was: OciDigest, now: OciDigest },
    #[error(
        "the tag of {reference} has moved since {action} was installed from it; add it by its digest, or remove {action} if the pack no longer has it"
    )]
    LeftBehind { reference: String, action: String },
    #[error("{action} is installed from {}, and this pack is from elsewhere; to put it in its place, add --replace", Inert(.from))]
    FromElsewhere { action: String, from: String },
    #[error("{action} is refused: {why}")]
    Distrusted { action: String, why: Distrust },
    #[error("write oci://HOST/NAME:TAG, or oci://HOST/NAME@sha256:DIGEST; {0}")]
    BadReference(&'static str),
    #[error("this is not a URL: {0}")]
    BadUrl(#[from] url::ParseError),
    #[error("a URL needs the SHA-256 of its file, which `actiond handler pack` prints; add --sha256 HASH")]
    NoHash,
    #[error("--sha256 takes the 64 hex digits of a pack's file or URL; a reference is pinned by `@sha256:…`")]
    BadHash,
    #[error("the file has SHA-256 {found}, and not {wanted}, so it has been swapped or damaged")]
    WrongHash { wanted: Digest, found: Digest },
    #[error("{0} would be reached in clear; plain http is only for loopback, unless you add --allow-http")]
    Cleartext(String),
    #[error("{host} cannot be read: {cause}")]
    Unreachable { host: String, cause: NetError },
    #[error("{0} redirects too often, or to somewhere that is not followed")]
    Redirected(String),
    #[error("{host} answered {status}{}{}", Inert(.words), advice(*.status, .host))]
    Refused { host: String, status: StatusCode, words: String },
    #[error("the login for {0} cannot be had from its credential helper; run `docker login {0}`")]
    NoLogin(String),
}

fn advice(status: StatusCode, host: &str) -> String {
    match status.as_u16() {
        401 | 403 => format!("; if it is a registry, log in with `docker login {host}`, or with podman or oras"),
        404 => "; check the name and the tag".into(),
        _ => String::new(),
    }
}
