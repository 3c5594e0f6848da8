//! Who a provider's claims say someone is.

use actiond_config::settings::{Settings, is_person};
use actiond_config::sso::Sso;
use actiond_core::people::{Person, folded, passes_for_another_name};
use serde_json::Value;

use crate::claims::{aliases, claim, is_email_verified, names_group};
use crate::sign_on_error::SsoError;

pub(super) fn person(settings: &Settings, sso: &Sso, claims: &Value) -> Result<Person, SsoError> {
    let name = name(settings, sso, claims)?;
    let lacks = |(required, value): &(&String, &String)| claim(claims, required).is_none_or(|it| it != *value);
    if let Some((claim, value)) = sso.required_claims.iter().find(lacks) {
        return Err(SsoError::Outsider { name, claim: claim.clone(), value: value.clone() });
    }
    if settings.people.is_shut_out(&name) {
        return Err(SsoError::ShutOut(name));
    }
    // Policy lists people and groups together, so this name would pass for membership.
    if settings.approvers.values().flat_map(|it| &it.groups).chain(&sso.groups).any(|group| *group == name) {
        return Err(SsoError::NamedLikeAGroup(name));
    }
    let claimed = claim(claims, &sso.groups_claim).unwrap_or(&Value::Null);
    if claimed.is_null() && claims["_claim_names"].get(&sso.groups_claim).is_some() && sso.reads_groups() {
        return Err(SsoError::TooManyGroups(name));
    }
    let sign_on = settings.people.sign_on.as_ref();
    let is_in = |group: &&String| sign_on.and_then(|it| it.lists(group, &name)).unwrap_or(names_group(claimed, group));
    let groups: Vec<_> = sso.groups.iter().chain(&sso.read_only_groups).filter(is_in).cloned().collect();
    if groups.is_empty() && !sign_on.is_some_and(|it| it.admits_users) {
        return Err(match sso.reads_groups() {
            true => SsoError::NoGroup { claim: sso.groups_claim.clone(), name },
            false => SsoError::NotListed(name),
        });
    }
    // Agents' tokens may name this person by another claim, and they must not approve for themselves.
    let aliases = if settings.oauth.is_some() { aliases(settings, claims) } else { Vec::new() };
    Ok(Person { name, sso_groups: Some(groups), aliases })
}

fn name(settings: &Settings, sso: &Sso, claims: &Value) -> Result<String, SsoError> {
    let name = claim(claims, &sso.name_claim).and_then(Value::as_str);
    let name = name.filter(|name| is_person(name) && !passes_for_another_name(name));
    let name = name.ok_or_else(|| SsoError::NoName(sso.name_claim.clone()))?;
    match is_email_verified(claims) {
        _ if sso.name_claim != "email" => {}
        Some(true) => {}
        Some(false) => return Err(SsoError::Unverified(name.into())),
        None => return Err(SsoError::NoProof(name.into())),
    }
    // Each person has one spelling, or else one person could fill two places in a quorum.
    let name = folded(name);
    Ok(settings.approvers.keys().find(|known| folded(known) == name).cloned().unwrap_or(name))
}
