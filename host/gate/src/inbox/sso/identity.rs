//! Who a provider's claims say someone is, and what they may do.

use actiond_config::settings::{Settings, folded, is_person};
use actiond_config::sso::Sso;
use serde_json::Value;

use super::error::SsoError;
use crate::Reviewer;
use crate::inbox::visitor::Person;

/// What someone in `groups` at the provider may do, if anything.
pub(in crate::inbox) fn reviewer(settings: &Settings, sso: &Sso, name: &str, groups: &[String]) -> Option<Reviewer> {
    let deciding: Vec<_> = groups.iter().filter(|group| sso.groups.contains(group)).cloned().collect();
    let may_read = !deciding.is_empty() || groups.iter().any(|group| sso.read_only_groups.contains(group));
    let read_only = deciding.is_empty() || settings.approvers.get(name).is_some_and(|approver| approver.read_only);
    may_read.then(|| Reviewer { name: name.into(), groups: deciding, read_only, sso: true })
}

pub(super) fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |within, key| within.get(key)))
}

pub(super) fn person(settings: &Settings, sso: &Sso, claims: &Value) -> Result<Person, SsoError> {
    let name = claim(claims, &sso.name_claim).and_then(Value::as_str).filter(|name| is_person(name));
    let name = name.ok_or_else(|| SsoError::NoName(sso.name_claim.clone()))?;
    if sso.name_claim == "email" && claims["email_verified"] != true && claims["email_verified"] != "true" {
        return Err(SsoError::Unverified(name.into()));
    }
    // One spelling for each person, or one person could fill two places in a quorum.
    let name = folded(name);
    let name = settings.approvers.keys().find(|known| folded(known) == name).cloned().unwrap_or(name);
    // Policy lists people and groups together, so this name would pass for membership.
    if settings.approvers.values().flat_map(|it| &it.groups).chain(&sso.groups).any(|group| *group == name) {
        return Err(SsoError::NamedLikeAGroup(name));
    }
    let claimed = claim(claims, &sso.groups_claim).unwrap_or(&Value::Null);
    let claimed = claimed.as_array().map_or(std::slice::from_ref(claimed), Vec::as_slice);
    let known = sso.groups.iter().chain(&sso.read_only_groups);
    let groups: Vec<_> = known.filter(|group| claimed.iter().any(|it| it == *group)).cloned().collect();
    if groups.is_empty() {
        return Err(SsoError::NoGroup { claim: sso.groups_claim.clone(), name });
    }
    Ok(Person { name, sso_groups: Some(groups) })
}
