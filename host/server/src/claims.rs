//! What the claims of a verified token mean. Each provider has its own spelling for most of it.

use std::collections::BTreeSet;

use actiond_config::settings::{OauthSettings, Settings, is_person};
use serde_json::Value;

/// The standard claim, then Auth0's and Entra's, Okta's, and that of Entra's version 1.
const CLIENT_CLAIMS: [&str; 4] = ["client_id", "azp", "cid", "appid"];
/// Entra sends only the second.
pub(crate) const EMAIL_PROOFS: [&str; 2] = ["email_verified", "xms_edov"];

/// Dots in `name` reach into nested claims.
pub(crate) fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |within, key| within.get(key)))
}

pub(crate) fn client<'a>(claims: &'a Value, agent_claim: Option<&str>) -> Option<&'a str> {
    match agent_claim {
        Some(name) => claims[name].as_str(),
        None => CLIENT_CLAIMS.into_iter().find_map(|name| claims[name].as_str()),
    }
}

pub(crate) fn has_scope(claims: &Value, wanted: &str) -> bool {
    // Entra is asked for `api://APP/propose`, and grants `propose`. An application gets a role instead,
    // which Entra does not readily let have the same name.
    let short = wanted.rsplit_once('/').filter(|_| wanted.starts_with("api://")).map_or(wanted, |(_, last)| last);
    let roles = is_entra_application(claims).then_some("roles");
    let granted = ["scope", "scp"].into_iter().chain(roles).map(|name| &claims[name]).find(|it| !it.is_null());
    let is_wanted = |scope: &str| {
        scope == wanted || scope == short || (roles.is_some() && scope.strip_suffix(".all") == Some(short))
    };
    match granted {
        Some(Value::String(scopes)) => scopes.split(' ').any(is_wanted),
        Some(Value::Array(scopes)) => scopes.iter().filter_map(Value::as_str).any(is_wanted),
        _ => false,
    }
}

/// Whether the token was issued to the client itself, for no user.
pub(crate) fn is_a_machines(claims: &Value, client: &str) -> bool {
    let is_auth0s = claims["sub"] == format!("{client}@clients") || claims["gty"] == "client-credentials";
    // A person may be able to choose such a name, but a person has an address.
    let is_keycloaks = claims["email"].is_null()
        && claims["client_id"] == client
        && claims["preferred_username"] == format!("service-account-{}", client.to_lowercase());
    is_auth0s || is_keycloaks || is_entra_application(claims)
}

/// A person's `sub` is never their `oid`.
fn is_entra_application(claims: &Value) -> bool {
    claims["idtyp"] == "app" || (claims["oid"].is_string() && claims["oid"] == claims["sub"] && claims["scp"].is_null())
}

/// `None` if the provider does not say.
pub(crate) fn is_email_verified(claims: &Value) -> Option<bool> {
    let proof = EMAIL_PROOFS.into_iter().map(|name| &claims[name]).find(|it| !it.is_null())?;
    Some(*proof == true || *proof == "true" || *proof == "1")
}

/// A claim of groups is a name, a list of them, or an object whose keys they are, as Zitadel's is.
pub(crate) fn names_group(groups: &Value, group: &str) -> bool {
    match groups {
        Value::Array(names) => names.iter().any(|name| name == group),
        Value::Object(by_name) => by_name.get(group).is_some_and(Value::is_object),
        name => name == group,
    }
}

/// Every name in these claims by which the other side might know the same person. An alias only ever
/// bars an approval, so it need not be verified.
pub(crate) fn aliases(settings: &Settings, claims: &Value) -> Vec<String> {
    let user_claim = settings.oauth.as_ref().map(OauthSettings::user_claim);
    let name_claim = settings.sso.as_ref().map(|sso| sso.name_claim.as_str());
    // Entra gives a person another `sub` for each application, and one `oid`.
    let names = ["sub", "email", "oid"].into_iter().chain(user_claim).chain(name_claim);
    let found: BTreeSet<_> =
        names.filter_map(|name| claim(claims, name)?.as_str()).filter(|alias| is_person(alias)).collect();
    found.into_iter().map(Into::into).collect()
}
