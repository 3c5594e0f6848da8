//! Who a provider's claims say someone is.

use actiond_config::settings::{Settings, is_person};
use actiond_config::sso::Sso;
use actiond_core::people::{Person, folded};
use serde_json::Value;

use crate::oauth::{aliases, claim};
use crate::sign_on_error::SsoError;

/// The Kelvin sign folds to a plain `k`, so a name that holds it would pass for someone else's.
fn folds_to_another_letter(letter: char) -> bool {
    let lower = letter.to_lowercase().to_string();
    lower.chars().count() == 1 && !lower.contains(letter) && !lower.to_uppercase().contains(letter)
}

pub(super) fn person(settings: &Settings, sso: &Sso, claims: &Value) -> Result<Person, SsoError> {
    let name = claim(claims, &sso.name_claim).and_then(Value::as_str).filter(|name| is_person(name));
    let name = name.ok_or_else(|| SsoError::NoName(sso.name_claim.clone()))?;
    if sso.name_claim == "email" && claims["email_verified"] != true && claims["email_verified"] != "true" {
        return Err(SsoError::Unverified(name.into()));
    }
    if name.chars().any(folds_to_another_letter) {
        return Err(SsoError::NoName(sso.name_claim.clone()));
    }
    // Each person has one spelling, or else one person could fill two places in a quorum.
    let name = folded(name);
    let name = settings.approvers.keys().find(|known| folded(known) == name).cloned().unwrap_or(name);
    if settings.people.is_shut_out(&name) {
        return Err(SsoError::ShutOut(name));
    }
    // Policy lists people and groups together, so this name would pass for membership.
    if settings.approvers.values().flat_map(|it| &it.groups).chain(&sso.groups).any(|group| *group == name) {
        return Err(SsoError::NamedLikeAGroup(name));
    }
    let claimed = claim(claims, &sso.groups_claim).unwrap_or(&Value::Null);
    let claimed = claimed.as_array().map_or(std::slice::from_ref(claimed), Vec::as_slice);
    let known = sso.groups.iter().chain(&sso.read_only_groups);
    let groups: Vec<_> = known.filter(|group| claimed.iter().any(|it| it == *group)).cloned().collect();
    if groups.is_empty() && !settings.people.sign_on.as_ref().is_some_and(|it| it.admits_users) {
        return Err(SsoError::NoGroup { claim: sso.groups_claim.clone(), name });
    }
    // Agents' tokens may name this person by another claim, and they must not approve for themselves.
    let aliases = if settings.oauth.is_some() { aliases(settings, claims) } else { Vec::new() };
    Ok(Person { name, sso_groups: Some(groups), aliases })
}

#[cfg(test)]
mod tests {
    use super::folds_to_another_letter;

    #[test]
    fn only_signs_that_pass_for_letters_are_refused() {
        assert!("\u{212a}\u{212b}\u{2126}\u{3f4}\u{1e9e}".chars().all(folds_to_another_letter));
        assert!(!"Kk\u{c5}\u{3a9}ßİıΣς张@.".chars().any(folds_to_another_letter));
    }
}
