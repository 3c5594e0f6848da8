//! `[sso]`: logging in to the inbox through an OpenID Connect provider.

use std::collections::BTreeMap;
use std::path::PathBuf;

use actiond_core::address::check_url;
use actiond_core::source::{Fault, Source};
use actiond_core::text::{NAME_RULE, is_name, is_person};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sso {
    /// Exactly as the provider spells it in its tokens.
    pub issuer: String,
    pub client_id: String,
    /// The name of the secret that holds the client secret. Leave it out for a public client.
    pub secret: Option<String>,
    /// Asked for beside `openid`.
    #[serde(default = "usual_scopes")]
    pub scopes: Vec<String>,
    /// The claim that names a person. `email` counts only if the provider has verified it.
    #[serde(default = "usual_name_claim")]
    pub name_claim: String,
    /// The claim that lists a person's groups. Dots reach into nested claims.
    #[serde(default = "usual_groups_claim")]
    pub groups_claim: String,
    /// The provider's groups whose members may decide. Policy can name them as `approvers`.
    #[serde(default)]
    pub groups: Vec<String>,
    /// The provider's groups whose members see everything and decide nothing.
    #[serde(default)]
    pub read_only_groups: Vec<String>,
    /// For a provider that sends no groups: the people in each, by name. These groups are never read from a claim.
    #[serde(default)]
    pub members: BTreeMap<String, Vec<String>>,
    /// Claims that must have just these values, such as Google's `hd`.
    #[serde(default)]
    pub required_claims: BTreeMap<String, String>,
    /// Certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
}

fn usual_scopes() -> Vec<String> {
    vec!["email".into(), "profile".into()]
}

fn usual_name_claim() -> String {
    "email".into()
}

fn usual_groups_claim() -> String {
    "groups".into()
}

impl Sso {
    /// Whether any group is for the provider to give.
    pub fn reads_groups(&self) -> bool {
        self.groups.iter().chain(&self.read_only_groups).any(|group| !self.members.contains_key(group))
    }

    pub(crate) fn check(&self, source: &Source) -> Result<(), Fault> {
        let fault = |key, why: &str| source.fault(&["sso", key], why);
        let issuer = self.issuer.parse().map_err(|_| fault("issuer", "write the provider's issuer URL"))?;
        check_url(&issuer, false)
            .map_err(|_| fault("issuer", "write an https URL; plain http is only for loopback"))?;
        if self.secret.as_deref().is_some_and(|name| !is_name(name)) {
            return Err(fault("secret", &format!("write the name of a secret, not its value; {NAME_RULE}")));
        }
        for (group, names) in &self.members {
            let fault = |why: String| source.fault(&["sso", "members", group], why);
            if !self.groups.contains(group) && !self.read_only_groups.contains(group) {
                return Err(fault(format!("`{group}` is in neither `groups` nor `read_only_groups`; add it to one")));
            }
            if !names.iter().all(|name| is_person(name)) {
                return Err(fault("list people by the names that `name_claim` gives them".into()));
            }
        }
        Ok(())
    }
}
