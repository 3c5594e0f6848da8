//! `[origin]`: the pack that an action was installed from.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// `actiond handler add` writes it. It is no part of what an approval binds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    /// The pack's file, URL or `oci://` reference.
    pub source: String,
    #[schemars(with = "String")]
    pub digest: OciDigest,
}

/// A digest as registries write it: `sha256:` and 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct OciDigest(pub Digest);

#[derive(Debug, thiserror::Error)]
#[error("a digest is `sha256:` and 64 hex digits")]
pub struct NotAnOciDigest;

impl OciDigest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Digest::of(bytes))
    }
}

impl FromStr for OciDigest {
    type Err = NotAnOciDigest;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.strip_prefix("sha256:").and_then(|hex| hex.parse().ok()).map(Self).ok_or(NotAnOciDigest)
    }
}

impl TryFrom<String> for OciDigest {
    type Error = NotAnOciDigest;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<OciDigest> for String {
    fn from(digest: OciDigest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for OciDigest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}
