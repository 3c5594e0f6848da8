//! Reads the settings, and refuses what could not work or would be unsafe.

use std::collections::BTreeSet;
use std::path::Path;

use actiond_core::address::check_url;
use actiond_core::json;
use actiond_core::source::{Fault, Source};
use actiond_core::text::{NAME_RULE, is_name};
use actiond_core::units::Span;

use crate::listeners::ListenerSettings;
use crate::notify_checks;
use crate::roles::is_cleartext;
use crate::settings::{Settings, is_person};

const LONGEST_GRANT: Span = Span::seconds(15 * 60);

const PERSON_RULE: &str = "a person's name is 1 to 255 characters, none of them hidden";

impl Settings {
    /// Paths in the file are taken as relative to `root`.
    pub fn parse(source: &Source, root: &Path) -> Result<Self, Fault> {
        let mut settings: Self = source.parse()?;
        settings.check_gate(source)?;
        settings.gate.check_store(source)?;
        settings.index_tokens(source)?;
        if let Some(sso) = &settings.sso {
            sso.check(source)?;
        }
        settings.check_agents(source)?;
        settings.check_roles(source)?;
        for (name, upstream) in &mut settings.upstreams {
            check_name(source, "upstreams", name)?;
            upstream.check(source, name)?;
            for path in upstream.ca_file.iter_mut().chain(&mut upstream.client_cert) {
                *path = root.join(&*path);
            }
        }
        notify_checks::prepare(&mut settings, source, root)?;
        settings.prepare_secrets(source, root)?;
        settings.people = settings.gather_people();
        Ok(settings)
    }

    fn check_gate(&self, source: &Source) -> Result<(), Fault> {
        if self.gate.grant_ttl > LONGEST_GRANT {
            return Err(source.fault(&["gate", "grant_ttl"], format!("`grant_ttl` is at most {LONGEST_GRANT}")));
        }
        // Removal cannot be undone, and "6m" is easily meant as months.
        if self.gate.retention.is_some_and(|retention| retention < Span::seconds(86_400)) {
            return Err(
                source.fault(&["gate", "retention"], "`retention` is at least 1d; write it in days, as \"90d\"")
            );
        }
        let mut addresses = BTreeSet::new();
        let is_repeat = |it: &ListenerSettings| it.listen.0.port() != 0 && !addresses.insert(it.listen.0);
        if let Some(ListenerSettings { name, .. }) = self.gate.listeners().find(is_repeat) {
            let why = "another listener has this address; each needs a port of its own";
            return Err(source.fault(&["gate", &format!("{name}_listen")], why));
        }
        if self.gate.shut_out.iter().any(|name| !is_person(name)) {
            return Err(source.fault(&["gate", "shut_out"], PERSON_RULE));
        }
        if self.gate.lease < Span::seconds(1) {
            return Err(source.fault(&["gate", "lease"], "`lease` is at least 1s"));
        }
        if !(2..=json::MAX_DEPTH).contains(&self.limits.nesting) {
            return Err(source.fault(&["limits", "nesting"], format!("`nesting` is from 2 to {}", json::MAX_DEPTH)));
        }
        if let Some(url) = &self.gate.public_url
            && (!matches!(url.scheme(), "http" | "https") || url.query().or(url.fragment()).is_some())
        {
            return Err(source.fault(&["gate", "public_url"], "write an http(s) URL with no query or fragment"));
        }
        Ok(())
    }

    fn index_tokens(&mut self, source: &Source) -> Result<(), Fault> {
        let agents = self.agents.iter().filter_map(|(name, agent)| Some(("agents", name, agent.token_sha256?)));
        let approvers = self.approvers.iter().map(|(name, approver)| ("approvers", name, approver.token_sha256));
        let executors = self.executors.iter().map(|(name, executor)| ("executors", name, executor.token_sha256));
        for (table, name, token) in agents.chain(approvers).chain(executors) {
            check_name(source, table, name)?;
            // With one token for both, an agent could approve its own proposals.
            if let Some((_, other)) = self.token_holders.insert(token, (table, name.clone())) {
                let why = format!("`{other}` has the same token; each needs its own");
                return Err(source.fault(&[table, name, "token_sha256"], why));
            }
        }
        if let Some((name, _)) = self.approvers.iter().find(|(_, it)| it.own_only && !it.groups.is_empty()) {
            let why = "someone with `own_only` counts toward no group's demand; remove one of the two keys";
            return Err(source.fault(&["approvers", name, "groups"], why));
        }
        match self.agents.iter().find(|(_, agent)| agent.user.as_deref().is_some_and(|user| !is_person(user))) {
            Some((name, _)) => Err(source.fault(&["agents", name, "user"], PERSON_RULE)),
            None => Ok(()),
        }
    }

    fn check_agents(&self, source: &Source) -> Result<(), Fault> {
        for (name, agent) in &self.agents {
            check_name(source, "agents", name)?;
            let fault = |why: &str| Err(source.fault(&["agents", name, "oauth_clients"], why));
            let shared = |client| self.agents.values().filter(|other| other.oauth_clients.contains(client)).count() > 1;
            match (agent.token_sha256, agent.oauth_clients.is_empty(), &self.oauth) {
                (None, true, _) => return fault("an agent needs `token_sha256` or `oauth_clients`"),
                (_, false, None) => return fault("`oauth_clients` needs an [oauth] table"),
                _ if agent.oauth_clients.iter().any(shared) => return fault("another agent lists the same client"),
                _ => {}
            }
        }
        if let Some(oauth) = &self.oauth {
            oauth.check(source)?;
        }
        let Some(advisor) = &self.advisor else { return Ok(()) };
        if advisor.secret.as_ref().is_some_and(|name| !is_name(name) || name.starts_with("grant_")) {
            return Err(source.fault(&["advisor", "secret"], "`secret` names a file of its own in the secrets folder"));
        }
        check_url(&advisor.url, advisor.allow_private).map_err(|why| source.fault(&["advisor", "url"], why))
    }

    /// Nobody may approve what an agent proposes for them, which takes a name that both sides give alike.
    pub(crate) fn unmatched_names(&self, source: &Source) -> Option<Fault> {
        let oauth = self.oauth.as_ref()?;
        let user_claim = oauth.user_claim();
        let has_deciding_entry = self.approvers.values().any(|approver| !approver.read_only && !approver.own_only);
        let why = match &self.sso {
            // Two issuers give one person two subjects.
            Some(sso) if sso.name_claim == user_claim && (user_claim != "sub" || sso.issuer == oauth.issuer) => return None,
            Some(sso) => format!(
                "[oauth] names users by `{user_claim}` and [sso] by `{}`, so people could approve their own proposals unless both tokens carry the same `sub` or `email`; set `user_claim` and `name_claim` to one claim, such as `email`",
                sso.name_claim
            ),
            None if oauth.user_claim.is_none() && has_deciding_entry => {
                "[oauth] names users by `sub`, so people could approve their own proposals unless their [approvers] entry is named after that or the token's `email`; set `user_claim` to the claim that the entries are named by".into()
            }
            None => return None,
        };
        Some(source.fault(&["oauth"], why))
    }

    fn check_roles(&self, source: &Source) -> Result<(), Fault> {
        let exposed =
            |it: &ListenerSettings| it.tls.is_none() && !it.listen.0.ip().is_loopback() && !self.gate.allow_cleartext;
        if let Some(ListenerSettings { name, .. }) = self.gate.listeners().find(exposed) {
            let why = format!(
                "tokens would cross the network in clear; set `{name}_tls`, or `allow_cleartext = true` behind a proxy that does TLS"
            );
            return Err(source.fault(&["gate", &format!("{name}_listen")], why));
        }
        if self.executors.contains_key("local") {
            return Err(source
                .fault(&["executors", "local"], "`local` names the executor inside the gate; choose another name"));
        }
        let why = match &self.executor.gate_url {
            Some(url) if !matches!(url.scheme(), "http" | "https") => "`gate_url` must start with `https://`",
            Some(url) if is_cleartext(url) && !self.executor.allow_cleartext => {
                "the token would cross the network in clear; use `https`, or set `allow_cleartext = true`"
            }
            _ => return Ok(()),
        };
        Err(source.fault(&["executor", "gate_url"], why))
    }
}

fn check_name(source: &Source, table: &str, name: &str) -> Result<(), Fault> {
    let (usable, rule) = if table == "approvers" { (is_person(name), PERSON_RULE) } else { (is_name(name), NAME_RULE) };
    if usable { Ok(()) } else { Err(source.fault(&[table, name], format!("`{name}` cannot be a name; {rule}"))) }
}
