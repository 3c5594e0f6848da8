//! Who may propose and who may decide, under one configuration.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::digest::Digest;
use crate::glob;
use crate::intent::ConnectionIds;
use crate::policy::THE_USER;

/// The one spelling by which people's names are compared.
pub fn folded(name: &str) -> String {
    name.to_lowercase()
}

/// The Kelvin sign folds to a plain `k`, so a name that holds it would pass for someone else's.
pub fn passes_for_another_name(name: &str) -> bool {
    name.chars().any(|letter| {
        let lower = letter.to_lowercase().to_string();
        lower.chars().count() == 1 && !lower.contains(letter) && !lower.to_uppercase().contains(letter)
    })
}

#[derive(Clone, Debug, Default)]
pub struct People {
    /// For each agent, the names or globs of what it may propose. `None` is everything.
    pub agents: BTreeMap<String, Option<Vec<String>>>,
    pub approvers: BTreeMap<String, NamedApprover>,
    pub sign_on: Option<SignOn>,
    /// Folded names of people who are let in by no route.
    pub shut_out: BTreeSet<String>,
}

/// An `[approvers.NAME]` of the settings.
#[derive(Clone, Debug)]
pub struct NamedApprover {
    pub token_sha256: Digest,
    pub groups: Vec<String>,
    pub read_only: bool,
    pub own_only: bool,
}

#[derive(Clone, Debug)]
pub struct SignOn {
    /// The settings that a login rests on. It ends when one of them changes.
    pub provider: Vec<String>,
    pub groups: Vec<String>,
    pub read_only_groups: Vec<String>,
    /// The folded names in each group that the settings list, rather than the provider.
    pub members: BTreeMap<String, BTreeSet<String>>,
    /// Whether someone in none of those groups is let in, for their own proposals.
    pub admits_users: bool,
}

impl SignOn {
    /// Whether the settings put the person in the group. `None` if that is for the provider to say.
    pub fn lists(&self, group: &str, name: &str) -> Option<bool> {
        self.members.get(group).map(|members| members.contains(&folded(name)))
    }
}

/// An authenticated agent.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub agent: String,
    pub user: Option<String>,
    /// Other names that the agent's token gives its user, such as an email address.
    pub user_aliases: Vec<String>,
    /// Those of its token's claims that policy sees.
    pub claims: Map<String, Value>,
    /// Names or globs of all that it can see or propose; `None` for everything.
    pub actions: Option<Vec<String>>,
    /// Its user's connections. The gate reads them when a proposal needs any.
    pub connections: ConnectionIds,
    /// The `traceparent` of its request, if that is being traced.
    pub trace: Option<String>,
}

impl Caller {
    pub fn may_use(&self, action: &str) -> bool {
        glob::any_or_unset(self.actions.as_deref(), action)
    }
}

/// Someone who has shown a token or signed on. [`People::reviewer`] says what they may do now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    /// Present if they came through single sign-on.
    pub sso_groups: Option<Vec<String>>,
    /// Other names that the provider gives them, by which an agent's token may name its user.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
}

impl Person {
    /// One who has shown the token of an entry in the settings.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), sso_groups: None, aliases: Vec::new() }
    }
}

/// A person, with what the present settings let them do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reviewer {
    pub name: String,
    pub aliases: Vec<String>,
    pub groups: Vec<String>,
    pub read_only: bool,
    /// They see only what agents propose for them, and can only confirm or deny that.
    pub own_only: bool,
    /// They came through single sign-on, rather than with a token.
    pub sso: bool,
}

impl Reviewer {
    /// All that a policy's `approvers` could call this person.
    pub fn known_as(&self) -> Vec<String> {
        self.groups.iter().cloned().chain([self.name.clone(), as_user(&self.name)]).collect()
    }
}

/// How a list of those who may decide names the user whom `$user` stands for.
pub fn as_user(name: &str) -> String {
    format!("{THE_USER} {}", folded(name))
}

impl People {
    pub fn agent_may_use(&self, agent: &str, action: &str) -> bool {
        self.agents.get(agent).is_some_and(|actions| glob::any_or_unset(actions.as_deref(), action))
    }

    pub fn is_shut_out(&self, name: &str) -> bool {
        self.shut_out.contains(&folded(name))
    }

    /// `None` if the settings no longer let this person in.
    pub fn reviewer(&self, person: &Person) -> Option<Reviewer> {
        if self.is_shut_out(&person.name) {
            return None;
        }
        let (groups, read_only, own_only) = match &person.sso_groups {
            None => self.approvers.get(&person.name).map(|it| (it.groups.clone(), it.read_only, it.own_only))?,
            Some(claimed) => {
                let sign_on = self.sign_on.as_ref()?;
                let is_still_in = |group: &&String| sign_on.lists(group, &person.name) != Some(false);
                let claimed: Vec<_> = claimed.iter().filter(is_still_in).cloned().collect();
                let deciding: Vec<_> = claimed.iter().filter(|group| sign_on.groups.contains(group)).cloned().collect();
                let only_reads = deciding.is_empty() && claimed.iter().any(|it| sign_on.read_only_groups.contains(it));
                let has_no_group = deciding.is_empty() && !only_reads;
                if has_no_group && !sign_on.admits_users {
                    return None;
                }
                let read_only = only_reads || self.entries_of(&person.name).any(|entry| entry.read_only);
                let own_only = has_no_group || self.entries_of(&person.name).any(|entry| entry.own_only);
                (deciding, read_only, own_only)
            }
        };
        let sso = person.sso_groups.is_some();
        Some(Reviewer { name: person.name.clone(), aliases: person.aliases.clone(), groups, read_only, own_only, sso })
    }

    /// What lets this person in: their entry's token, or the provider and any entry that they have.
    /// Logins and approvals are signed together with it, so they lapse when it changes.
    pub(crate) fn admitted_by(&self, name: &str, sso: bool) -> Value {
        let token = |entry: &NamedApprover| entry.token_sha256.to_string();
        match self.sign_on.as_ref().filter(|_| sso) {
            Some(sign_on) => sign_on.provider.iter().cloned().chain(self.entries_of(name).map(token)).collect(),
            None => json!(self.approvers.get(name).map(token)),
        }
    }

    /// Someone who signs on is the person of any entry whose name differs from theirs only in case.
    fn entries_of(&self, name: &str) -> impl Iterator<Item = &NamedApprover> {
        let name = folded(name);
        self.approvers.iter().filter(move |(known, _)| folded(known) == name).map(|(_, entry)| entry)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_signs_that_pass_for_letters_are_refused() {
        assert!(
            "\u{212a}\u{212b}\u{2126}\u{3f4}\u{1e9e}".chars().all(|it| super::passes_for_another_name(&it.to_string()))
        );
        assert!(!super::passes_for_another_name("Kk\u{c5}\u{3a9}ßİıΣς张@."));
    }
}
