//! Refuses a `[[notify]]` route that could not work, and warns of one that would leave someone untold.

use std::collections::BTreeMap;
use std::path::Path;

use actiond_core::address::{check_url, is_loopback};
use actiond_core::source::{Fault, Place, Source};
use actiond_core::text::{NAME_RULE, is_name, suggestion};
use url::Url;

use crate::notify::{Email, Route, Slack};
use crate::settings::Settings;

/// Validates the routes and Slack users, and makes paths relative to `root`.
pub(crate) fn prepare(settings: &mut Settings, source: &Source, root: &Path) -> Result<(), Fault> {
    for (at, route) in settings.notify.iter().enumerate() {
        check_route(route, settings, |key| source.place(&["notify", &at.to_string(), key]))?;
    }
    let mut taken = BTreeMap::new();
    for (name, user) in settings.approvers.iter().filter_map(|(name, it)| Some((name, it.slack_user.as_ref()?))) {
        let fault = |why: String| source.fault(&["approvers", name, "slack_user"], why);
        if !user.starts_with(['U', 'W']) || !user.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit()) {
            return Err(fault("write a member id such as \"U0123456789\": in Slack, Profile, Copy member ID".into()));
        }
        if let Some(other) = taken.insert(user, name) {
            return Err(fault(format!("`{other}` has the same Slack user; each needs its own")));
        }
    }
    let ca_files = settings.notify.iter_mut().filter_map(|route| route.ca_file.as_mut());
    ca_files.for_each(|path| *path = root.join(&*path));
    Ok(())
}

/// What loads, but would leave someone untold or unable to answer.
pub(crate) fn warnings(settings: &Settings, source: &Source) -> Vec<Fault> {
    let mut warnings = Vec::new();
    let people = settings.approvers.iter().flat_map(|(name, approver)| approver.groups.iter().chain([name]));
    let named = people.chain(settings.sso.iter().flat_map(|sso| &sso.groups)).map(String::as_str);
    let known: Vec<_> = named.chain([actiond_core::policy::THE_USER]).collect();
    let has_slack_users = settings.approvers.values().any(|approver| approver.slack_user.is_some());
    for (at, route) in settings.notify.iter().enumerate() {
        let mut warn = |key, why: String| warnings.push(source.fault(&["notify", &at.to_string(), key], why));
        for group in route.groups.iter().flatten().filter(|group| !known.contains(&group.as_str())) {
            warn("groups", format!("there is no group or approver `{group}`{}", suggestion(group, known.clone())));
        }
        if route.slack.as_ref().is_some_and(|slack| slack.app_secret.is_some()) && !has_slack_users {
            warn("slack", "no approver has a `slack_user`, so nobody can use the buttons".into());
        }
        if route.webhook.is_none() && settings.gate.public_url.is_none() {
            warn("name", "without `public_url` under [gate], links lead to the review listener's own address".into());
        }
    }
    warnings
}

fn require(holds: bool, place: &Place, why: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(place.fault(why)) }
}

/// `at` gives the place of one of the route's keys.
fn check_route(route: &Route, settings: &Settings, at: impl Fn(&str) -> Place) -> Result<(), Fault> {
    let name = &route.name;
    require(is_name(name), &at("name"), &format!("this cannot name a route; {NAME_RULE}"))?;
    let namesakes = settings.notify.iter().filter(|other| other.name == *name).count();
    require(namesakes == 1, &at("name"), &format!("two routes are named `{name}`; each needs its own name"))?;
    let channels = [route.slack.is_some(), route.email.is_some(), route.webhook.is_some()];
    let channels = channels.into_iter().filter(|given| *given).count();
    require(channels == 1, &at("name"), "a route takes exactly one of `slack`, `email` and `webhook`")?;
    let empty = "an empty list would match nothing; leave the key out to match all";
    require(route.events.as_ref().is_none_or(|topics| !topics.is_empty()), &at("events"), empty)?;
    require(route.groups.as_ref().is_none_or(|groups| !groups.is_empty()), &at("groups"), empty)?;
    if let Some(proxy) = &route.proxy {
        // The proxy then carries only the request for a token.
        require(
            route.email.as_ref().is_none_or(|email| email.oauth.is_some()),
            &at("proxy"),
            "email cannot go through an HTTP proxy",
        )?;
        check_url(proxy, true).map_err(|why| at("proxy").fault(why))?;
    }
    let channel = at(route.kind());
    if let Some(slack) = &route.slack {
        check_slack(slack, &channel)?;
    }
    if let Some(email) = &route.email {
        check_email(email, &channel)?;
    }
    if let Some(webhook) = &route.webhook {
        check_web_url(&webhook.url, webhook.plaintext, &channel, "use `https`, or set `plaintext = true`")?;
    }
    route.secret_names().try_for_each(|name| check_secret(name, settings, &channel))
}

fn check_secret(name: &str, settings: &Settings, place: &Place) -> Result<(), Fault> {
    // The value is not repeated, since a common slip is to paste the token itself here.
    if !is_name(name) || ["xoxb-", "xapp-", "whsec_", "grant_"].iter().any(|start| name.starts_with(start)) {
        return Err(place.fault("write the name of a file in the secrets folder; `actiond secret set NAME` makes one"));
    }
    match settings.upstreams.iter().find(|(_, upstream)| upstream.secrets().any(|secret| secret == name)) {
        // An agent that could post as the approval bot could also rewrite its cards.
        Some((upstream, _)) => {
            Err(place.fault(format!("`{name}` belongs to upstream `{upstream}`; a route needs its own secret")))
        }
        None => Ok(()),
    }
}

fn check_slack(slack: &Slack, place: &Place) -> Result<(), Fault> {
    let is_channel = !slack.channel.is_empty() && !slack.channel.contains(char::is_whitespace);
    let advice = r##"`channel` is a channel's id, such as "C0123456789", or its name, such as "#approvals""##;
    require(is_channel, place, advice)?;
    slack.api_url.as_ref().map_or(Ok(()), |url| check_web_url(url, false, place, "use `https`"))
}

fn check_email(email: &Email, place: &Place) -> Result<(), Fault> {
    let server = &email.server;
    let is_server = matches!(server.scheme(), "smtp" | "smtps") && server.has_host();
    require(is_server, place, r#"write `server` as "smtp://HOST:587" for STARTTLS, or "smtps://HOST:465""#)?;
    let is_bare = server.username().is_empty() && server.password().is_none() && server.query().is_none();
    require(is_bare, place, "`server` takes only a host and port; sign in with `username` and `secret`")?;
    require(!email.plaintext || server.scheme() == "smtp", place, "`plaintext` needs an `smtp://` server")?;
    require(!email.to.is_empty(), place, "`to` needs at least one address")?;
    require(email.username.is_some() == email.secret.is_some(), place, "`username` and `secret` go together")?;
    let is_domain =
        |name: &String| matches!(url::Host::parse(name), Ok(url::Host::Domain(it)) if it.eq_ignore_ascii_case(name));
    require(
        email.hello_name.iter().all(is_domain),
        place,
        r#"`hello_name` is a host's name, such as "gate.example.com""#,
    )?;
    if let Some(oauth) = &email.oauth {
        require(email.secret.is_some(), place, "`oauth` needs `username`, and the client's `secret`")?;
        check_web_url(&oauth.token_url, false, place, "use `https`")?;
    }
    // The host of an `smtp` URL is never parsed as an address.
    let is_local = matches!(server.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let is_safe = email.secret.is_none() || !email.plaintext || is_local;
    require(is_safe, place, "a password is never sent without TLS; remove `plaintext`")
}

fn check_web_url(url: &Url, plaintext: bool, place: &Place, advice: &str) -> Result<(), Fault> {
    let is_safe = url.scheme() != "http" || plaintext || is_loopback(url);
    require(is_safe, place, &format!("plain `http` is only for loopback; {advice}"))?;
    check_url(url, true).map_err(|why| place.fault(why))
}
