//! What the operator is asked to agree to before a handler is installed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use actiond_config::files;
use actiond_core::action::Action;
use actiond_core::facts::Fact;
use actiond_core::manifest::{Effect, Manifest};
use actiond_core::scope::{Permit, is_read_method};
use actiond_core::upstream::Upstream;
use serde::Serialize;
use serde_json::Value;

use crate::installed::Installed;
use crate::upgrade;

#[derive(Default, Serialize)]
pub struct Plan {
    pub action: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<actiond_core::manifest::Origin>,
    /// The file of the trusted key that has signed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_by: Option<PathBuf>,
    pub permits: Vec<Permit>,
    pub sensitive: Vec<String>,
    /// Each fact, with who sees it.
    pub facts: Vec<String>,
    /// The action that takes it back, with what the agent can learn from that.
    pub undo: Option<String>,
    /// For each upstream, in words.
    pub credentials: Vec<String>,
    /// Upstreams that the settings gain.
    pub new_upstreams: Vec<String>,
    pub upgrade: bool,
    /// Whether pending proposals of the installed version will expire.
    pub voids_pending: bool,
    pub widens: Vec<String>,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// The manifest's path, once it is there.
    pub installed: Option<PathBuf>,
    pub next: Vec<String>,
}

impl Plan {
    pub fn of(action: &Action, new_upstreams: Vec<String>) -> Self {
        let credential = |(name, upstream): (&String, &Upstream)| {
            let of_auth = upstream
                .auth
                .iter()
                .flat_map(|auth| auth.secrets().map(|it| format!("the secret {it} ({})", auth.kind())));
            let of_certificate =
                upstream.client_key.iter().map(|key| format!("a client certificate, with the secret {key}"));
            let secrets: Vec<_> = of_auth.chain(of_certificate).collect();
            let secrets = if secrets.is_empty() { "no credential".into() } else { secrets.join(" and ") };
            let new = if new_upstreams.contains(name) { "; this upstream is added to the settings" } else { "" };
            format!("{name}: {} gets {secrets}{new}", upstream.base_url())
        };
        let permits = Permit::of_action(action);
        let mut warnings: Vec<_> = action.warnings().iter().map(ToString::to_string).collect();
        for permit in permits.iter().filter(|permit| permit.writes && !permit.wildcards.is_empty()) {
            let open = permit.wildcards.join(", ");
            warnings.push(format!("an approval does not bind all of {} {}: {open}", permit.method, permit.url));
        }
        for permit in permits.iter().filter(|it| !it.writes && !is_read_method(&it.method)) {
            warnings.push(format!("only the manifest says that {} {} changes nothing", permit.method, permit.url));
        }
        if action.manifest.keeps_answers {
            warnings.push("with `keep_answers`, the upstream's answers are stored, and reviewers can read them".into());
        }
        if action.manifest.effect == Effect::Read {
            warnings.push("a `read` action runs without review unless a rule says otherwise".into());
        }
        let credentials = action.upstreams.iter().map(credential).collect();
        let sensitive = action.manifest.sensitive.names();
        Self {
            action: action.name().into(),
            origin: action.manifest.origin.clone(),
            permits,
            sensitive,
            facts: action.manifest.facts.iter().map(|fact| fact_in_words(fact, &action.manifest)).collect(),
            undo: undo_in_words(&action.manifest),
            credentials,
            new_upstreams,
            warnings,
            ..Self::default()
        }
    }

    pub fn compare(
        &mut self,
        earlier: &Installed,
        action: &Action,
        written: &Value,
        upstreams: &BTreeMap<String, Upstream>,
    ) {
        let manifest = files::read_source(&earlier.path).and_then(|source| Manifest::parse(&source));
        self.upgrade = true;
        let bound = |manifest: &Value| {
            let mut keys = manifest.as_object().cloned().unwrap_or_default();
            keys.retain(|key, _| !["component", "description", "origin", "version"].contains(&key.as_str()));
            keys
        };
        self.voids_pending = bound(&earlier.written) != bound(written);
        match manifest.and_then(|manifest| Action::new(Arc::new(manifest), upstreams)) {
            Ok(before) => {
                self.widens = upgrade::widenings((&before, &earlier.written), (action, written));
                self.changes = upgrade::changes(&earlier.written, written);
            }
            Err(fault) => {
                self.widens.push(format!("the installed version does not load, so all of this is new: {fault}"))
            }
        }
    }
}

fn fact_in_words(fact: &Fact, manifest: &Manifest) -> String {
    let notes = [
        (!fact.is_held, "free to change"),
        (fact.is_sensitive, "sensitive"),
        (fact.is_revealed, "given to the agent"),
        (!manifest.has_no_code() && manifest.gives_handler(&fact.name), "given to the handler"),
    ];
    let notes: Vec<_> = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect();
    if notes.is_empty() { fact.name.clone() } else { format!("{} ({})", fact.name, notes.join(", ")) }
}

fn undo_in_words(manifest: &Manifest) -> Option<String> {
    let undo = manifest.undo.as_ref()?;
    let facts = manifest.facts.iter().filter(|fact| undo.reveals(&fact.name));
    let mut revealed: Vec<_> = facts.map(|fact| format!("the fact {}", fact.name)).collect();
    revealed.extend(undo.reads_response().then(|| "part of the answer to the write".into()));
    if revealed.is_empty() {
        return Some(undo.action.clone());
    }
    Some(format!("{}, whose parameters show the agent {}", undo.action, revealed.join(", ")))
}
