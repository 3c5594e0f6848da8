//! A manifest joined to the upstreams that it names: the whole of what an approval binds.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::digest::Digest;
use crate::manifest::Manifest;
use crate::scope::Rule;
use crate::source::Fault;
use crate::text::suggestion;
use crate::upstream::Upstream;

#[derive(Debug)]
pub struct Action {
    pub manifest: Arc<Manifest>,
    /// Only those that the manifest names.
    pub upstreams: BTreeMap<String, Upstream>,
    pub digest: Digest,
    /// Of the accounts that it uses at its upstreams. It stands beside `digest`, whose form is fixed.
    pub accounts: Option<Digest>,
}

impl Action {
    pub fn new(manifest: Arc<Manifest>, known: &BTreeMap<String, Upstream>) -> Result<Self, Fault> {
        let mut upstreams = BTreeMap::new();
        for rule in manifest.rules() {
            let name = &rule.upstream;
            let upstream = known.get(name).ok_or_else(|| {
                let hint = suggestion(name, known.keys().map(String::as_str));
                rule.place.fault(format!("the settings have no [upstreams.{name}]{hint}"))
            })?;
            rule.check_against(upstream)?;
            upstreams.insert(name.clone(), upstream.clone());
        }
        let accounts: BTreeMap<_, _> = upstreams.iter().filter_map(|(name, it)| Some((name, it.account()?))).collect();
        let accounts = (!accounts.is_empty()).then(|| Digest::of_json(&("actiond.accounts.1", accounts)));
        Ok(Self { digest: manifest.digest(&upstreams), accounts, manifest, upstreams })
    }

    pub fn name(&self) -> &str {
        &self.manifest.action
    }

    /// Whether a write that may have happened can safely be sent again. A POST is safe only where
    /// the upstream recognises the repeat.
    pub fn is_repeatable(&self) -> bool {
        let mut posts = self
            .manifest
            .egress
            .iter()
            .filter(|rule| rule.writes && !matches!(rule.method.as_str(), "PUT" | "PATCH" | "DELETE" | "OPTIONS"));
        // An item's key comes from its place in the list, and an upstream's list can change between attempts.
        let is_keyed =
            |rule: &Rule| self.upstreams[&rule.upstream].idempotency_header.is_some() && !rule.lists_from_answers();
        self.manifest.idempotent && posts.all(is_keyed)
    }

    /// Whether the parameters settle every write, so that any two attempts can only send the same ones.
    pub fn has_fixed_writes(&self) -> bool {
        let writes = self.manifest.egress.iter().filter(|rule| rule.writes);
        let is_a_choice =
            |rule: &Rule| rule.group.is_some() && writes.clone().filter(|it| it.group == rule.group).count() > 1;
        writes.clone().all(|rule| rule.has_fixed_requests() && !is_a_choice(rule))
    }

    /// Whether this is the version that was proposed or granted. A record from 0.1.0 names no accounts.
    pub fn is_version(&self, digest: Digest, accounts: Option<Digest>) -> bool {
        self.digest == digest && (accounts.is_none() || accounts == self.accounts)
    }

    /// The upstreams at which it acts through the user's own connection.
    pub fn connected_upstreams(&self) -> impl Iterator<Item = &String> {
        self.upstreams.iter().filter(|(_, upstream)| upstream.user_oauth().is_some()).map(|(name, _)| name)
    }

    pub fn can_write(&self) -> bool {
        self.manifest.egress.iter().any(|rule| rule.writes)
    }

    /// Why its undo could never be proposed among these actions, if that is so.
    pub fn undo_warning(&self, actions: &BTreeMap<String, Arc<Self>>) -> Option<Fault> {
        let undo = self.manifest.undo.as_ref()?;
        let Some(other) = actions.get(&undo.action) else {
            let hint = suggestion(&undo.action, actions.keys().map(String::as_str));
            return Some(
                undo.place.fault(format!("there is no action `{}`, so every undo is blocked{hint}", undo.action)),
            );
        };
        let schema = other.manifest.params.as_json();
        let names: Vec<_> = undo.param_names().collect();
        let takes_others = schema["additionalProperties"] != false || schema.get("patternProperties").is_some();
        let unknown = names.iter().find(|name| !takes_others && schema["properties"].get(name).is_none());
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
        let is_missing = |name: &&str| !names.contains(name) && schema["properties"][name].get("default").is_none();
        let why = match (unknown, required.find(is_missing).filter(|_| !names.is_empty())) {
            (Some(name), _) => format!("`{}` has no parameter `{name}`", undo.action),
            (_, Some(name)) => format!("`{}` needs the parameter `{name}`", undo.action),
            _ => return None,
        };
        Some(undo.place.fault(why).sure_to_fail())
    }

    /// What is allowed but probably not meant.
    pub fn warnings(&self) -> Vec<Fault> {
        let mut warnings = self.manifest.warnings.clone();
        if self.manifest.idempotent && !self.is_repeatable() {
            let why = "`idempotent` has no effect: a POST is repeated only with `idempotency_header`, and no `for_each` over `responses`";
            warnings.push(self.manifest.place.fault(why));
        }
        warnings
    }
}
