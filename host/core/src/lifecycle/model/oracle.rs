//! What really happened in one world, kept apart from its store, and the promises that are held to it.

use std::collections::{BTreeMap, BTreeSet};

use super::configuration::Configuration;
use crate::audit::Event;
use crate::digest::Digest;
use crate::grant::Grant;
use crate::keys::VerifyingKey;
use crate::lifecycle::{Command, Effect, Reply, Transition};
use crate::proposal::State::{self, *};

#[derive(Default)]
pub struct Oracle {
    pub seed: u64,
    /// Which cases this world has reached.
    pub seen: BTreeSet<&'static str>,
    /// Who really approved, by proposal, intent, accounts and level.
    approvals: BTreeMap<(String, Digest, Option<Digest>, i64), BTreeSet<String>>,
    /// The level that was judged for each first grant.
    judged: BTreeMap<String, i64>,
    /// The first grants for which an executor has since seen that level.
    confirmed: BTreeSet<String>,
    /// Each grant that was stored, with the id of the first grant of its approval.
    grants: Vec<(Grant, String)>,
    /// The writes that took effect, by the first grant of their approval.
    writes: BTreeMap<String, Vec<String>>,
    written_for: BTreeSet<String>,
}

impl Oracle {
    pub fn check_states(&mut self, mut state: State, transition: &Transition) {
        for (_, next) in transition.records.iter().filter_map(|record| record.proposal.as_ref()) {
            let legal: &[State] = match state {
                Pending => &[Approved, Denied, Blocked, Expired, Cancelled],
                Approved => &[Running, Pending, Blocked, Expired, Cancelled, Unknown],
                Running => &[Succeeded, Failed, Unknown, Approved, Pending, Blocked],
                Unknown => &[Succeeded, Failed],
                _ => &[],
            };
            assert!(*next == state || legal.contains(next), "seed {}: {state} became {next}", self.seed);
            self.seen.extend((state == Running && *next == Pending).then_some("asked again"));
            state = *next;
        }
        assert_eq!(transition.proposal.state, state, "seed {}: a change is not on record", self.seed);
        self.seen.insert(state.as_str());
        if transition.records.iter().any(|record| matches!(record.event, Event::GrantRefused { .. })) {
            self.seen.insert("grant refused by the gate");
        }
    }

    /// Holds only while nobody edits the rows. A person who resolves an outcome may say what they like.
    pub fn check_ending(&self, transition: &Transition) {
        let proposal = &transition.proposal;
        let says_nothing_was_done = proposal.state.has_ended() && !matches!(proposal.state, Succeeded | Unknown);
        if says_nothing_was_done && proposal.resolution().is_none() {
            assert!(
                !self.written_for.contains(&proposal.id),
                "seed {}: a write was called {}",
                self.seed,
                proposal.state
            );
        }
    }

    pub fn check_grants(
        &mut self,
        command: &Command,
        transition: &Transition,
        configuration: &Configuration,
        key: &VerifyingKey,
    ) {
        let proposal = &transition.proposal;
        let accounts = configuration.actions[&proposal.intent.action].accounts;
        let level = proposal.facts.as_ref().map_or(0, |facts| facts.values["level"].as_i64().unwrap());
        let approvers =
            self.approvals.entry((proposal.id.clone(), proposal.intent.hash(), accounts, level)).or_default();
        if let (Command::Approve { reviewer, .. }, Ok(Reply::Done)) = (command, &transition.outcome) {
            approvers.insert(reviewer.name.clone());
        }
        let approvals = approvers.iter().filter(|name| configuration.people.approvers.contains_key(*name)).count();
        let needed = configuration.approvals_needed(proposal.intent.params["amount"].as_i64().unwrap(), level);
        for effect in &transition.effects {
            let Effect::IssueGrant(signed) = effect else { continue };
            let grant = key.verify(&signed.token).unwrap().claims().clone();
            assert_eq!(grant.intent_hash, proposal.intent.hash(), "seed {}", self.seed);
            let first_grant = match command {
                Command::Submit { .. } => {
                    assert_eq!(needed, Some(0), "seed {}: policy did not allow this", self.seed);
                    self.seen.insert("grant by policy");
                    grant.id.clone()
                }
                Command::Approve { .. } if transition.outcome.is_ok() => {
                    assert!(
                        needed.is_some_and(|needed| approvals >= needed),
                        "seed {}: {approvals} approved, of {needed:?}",
                        self.seed
                    );
                    self.seen.extend((needed > Some(1)).then_some("grant by a quorum"));
                    grant.id.clone()
                }
                Command::Report { .. } if grant.try_number() == 1 => {
                    assert_eq!(needed, Some(0), "seed {}: policy did not allow the new facts", self.seed);
                    self.seen.insert("grant on new facts");
                    grant.id.clone()
                }
                _ => self.first_grant_before(&grant),
            };
            self.judged.entry(first_grant.clone()).or_insert(level);
            self.grants.push((grant, first_grant));
        }
    }

    /// A retry needs a real grant for the attempt before, and may change nothing else about it.
    fn first_grant_before(&mut self, retry: &Grant) -> String {
        let terms = |grant: &Grant| {
            (
                grant.proposal_id.clone(),
                grant.intent_hash,
                grant.facts_hash,
                grant.action_digest,
                grant.accounts,
                grant.expires_at,
            )
        };
        let before =
            self.grants.iter().find(|(grant, _)| terms(grant) == terms(retry) && grant.attempt + 1 == retry.attempt);
        assert!(before.is_some() && retry.try_number() <= 3, "seed {}: nothing authorises {retry:?}", self.seed);
        self.seen.insert("retry");
        before.unwrap().1.clone()
    }

    /// An executor has just read this level from the target.
    pub fn note_reading(&mut self, grant: &Grant, level: i64) {
        let first_grant = &self.grants.iter().find(|(issued, _)| issued == grant).unwrap().1;
        if self.judged[first_grant] == level {
            self.confirmed.insert(first_grant.clone());
        }
    }

    /// An upstream that knows idempotency keys takes the same request under the same key as one write.
    pub fn note_write(&mut self, grant: &Grant, request: String, is_repeatable: bool) {
        let issued = self.grants.iter().find(|(issued, _)| issued == grant);
        assert!(issued.is_some(), "seed {}: {grant:?} ran, and was never issued", self.seed);
        if grant.facts_hash.is_some() {
            assert!(self.confirmed.contains(&issued.unwrap().1), "seed {}: {grant:?} wrote on other facts", self.seed);
            self.seen.insert("write on facts");
        }
        let writes = self.writes.entry(issued.unwrap().1.clone()).or_default();
        if is_repeatable && writes.contains(&request) {
            self.seen.insert("repeated write");
            return;
        }
        assert!(writes.is_empty(), "seed {}: {request} came after {writes:?}", self.seed);
        writes.push(request);
        self.written_for.insert(grant.proposal_id.clone());
    }
}
