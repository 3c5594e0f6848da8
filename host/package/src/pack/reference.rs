//! `oci://HOST/NAME:TAG@DIGEST`.

use std::fmt;
use std::str::FromStr;

use actiond_core::manifest::OciDigest;
use actiond_core::text::is_name;
use url::Url;

use super::PackError;

pub(super) const SCHEME: &str = "oci://";

/// It has a tag, a digest or both. With both, the digest decides.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub host: String,
    pub name: String,
    pub tag: Option<String>,
    pub digest: Option<OciDigest>,
}

impl FromStr for Reference {
    type Err = PackError;

    fn from_str(text: &str) -> Result<Self, PackError> {
        let bad = PackError::BadReference;
        let (host, rest) =
            text.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/')).ok_or(bad("a part is missing"))?;
        let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c));
        if !is_plain || Url::parse(&format!("https://{host}")).is_err() {
            return Err(bad("the host is only a name and a port"));
        }
        let (rest, digest) = rest.split_once('@').map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let digest = digest.map(str::parse).transpose().map_err(|_| bad("a digest has 64 hex digits"))?;
        let (name, tag) = rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        if !name.split('/').all(is_name) || name != name.to_lowercase() {
            return Err(bad("a name has small letters, digits and `._-/`"));
        }
        match tag {
            None if digest.is_none() => Err(bad("it has neither a tag nor a digest")),
            Some(tag) if !is_name(tag) => Err(bad("a tag has letters, digits and `._-`")),
            _ => Ok(Self { host: host.to_lowercase(), name: name.into(), tag: tag.map(Into::into), digest }),
        }
    }
}

/// The digest is left out, since an origin holds it apart.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.host, self.name)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_parses_stays_on_its_own_host_and_path() {
        let pieces = ["a", "b.c", "/", "/", ":", "5", "@", "..", "?", "#", "%2e", "\\", "A", "-"];
        let mut random = fastrand::Rng::with_seed(19);
        let mut parsed = 0;
        for _ in 0..50_000 {
            let text: String = (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let Ok(reference) = format!("oci://{text}:v1").parse::<Reference>() else { continue };
            let path = format!("/v2/{}/manifests/v1", reference.name);
            let url = Url::parse(&format!("https://{}{path}", reference.host)).unwrap();
            assert_eq!(url.path(), path);
            assert_eq!(url.username(), "");
            assert_eq!(reference.to_string().parse::<Reference>().unwrap(), reference);
            parsed += 1;
        }
        assert!(parsed > 100, "{parsed}");
    }
}
