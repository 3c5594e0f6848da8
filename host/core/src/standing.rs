//! Standing approvals: one decision that also covers later proposals like the one that it was given on.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::intent::Intent;
use crate::people::Person;
use crate::policy::{Escalation, StandingTerms};
use crate::refusal::Refused;
use crate::units::{Span, Timestamp};

/// The most that an approval of one proposal can give.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StandingOffer {
    pub max_for: Span,
    pub max_uses: Option<u32>,
    /// Names the rules that make the offer, as they now are.
    pub terms_hash: Digest,
}

/// What an approver asks for. Whatever is left out is the most that is offered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StandingWish {
    #[serde(rename = "for")]
    pub span: Option<Span>,
    /// How many later proposals it may cover.
    pub uses: Option<NonZeroU32>,
    /// That of the offer which the person saw. If given, the approval is refused once the rules have changed.
    pub terms_hash: Option<Digest>,
}

/// One person's part in a standing approval. It is signed with their approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StandingConsent {
    pub span: Span,
    pub uses: Option<u32>,
    /// The digests of the rules that offered it.
    pub rules: Vec<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StandingApproval {
    pub claims: StandingClaims,
    pub(crate) signature: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StandingClaims {
    pub id: String,
    /// The proposal that it was given on.
    pub proposal_id: String,
    pub agent: String,
    pub user: Option<String>,
    pub action: String,
    pub action_digest: Digest,
    pub accounts: Option<Digest>,
    pub rule: String,
    pub terms: StandingTerms,
    /// The hash of all that a proposal must share with the first.
    pub likeness: Digest,
    pub givers: Vec<Person>,
    pub given_at: Timestamp,
    pub expires_at: Timestamp,
    pub max_uses: Option<u32>,
}

/// Only `approval` is signed, so whoever can write to the store can reset the rest.
#[derive(Clone, Debug)]
pub struct StoredStanding {
    pub approval: StandingApproval,
    pub uses: u32,
    /// When and why, if it was ended before its time.
    pub ended: Option<(Timestamp, String)>,
}

/// A demand of one proposal that a standing approval meets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cover {
    pub standing_id: String,
    pub rule: String,
    pub given_by: Vec<String>,
    /// Whether the proposal has been granted under it, which counts as one use.
    pub is_used: bool,
}

/// Something that a covered proposal shares with the first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shared {
    pub expression: String,
    /// Absent if it cannot be shown.
    pub value: Option<Value>,
}

impl StandingOffer {
    /// The least that any of the demands offers, if one does.
    pub fn of(escalations: &[Escalation]) -> Option<Self> {
        let terms = || escalations.iter().filter_map(|escalation| escalation.standing.as_ref());
        Some(Self {
            max_for: terms().map(|terms| terms.max_for).min()?,
            max_uses: terms().filter_map(|terms| terms.max_uses).min(),
            terms_hash: Digest::of_json(&rule_digests(escalations)),
        })
    }

    /// Such as "8h or 50 uses".
    pub fn in_words(&self) -> String {
        limits_in_words(self.max_for, self.max_uses)
    }
}

fn limits_in_words(span: Span, uses: Option<u32>) -> String {
    match uses {
        None => span.to_string(),
        Some(1) => format!("{span} or 1 use"),
        Some(uses) => format!("{span} or {uses} uses"),
    }
}

fn rule_digests(escalations: &[Escalation]) -> Vec<Digest> {
    escalations.iter().filter_map(|escalation| Some(escalation.standing.as_ref()?.rule_digest)).collect()
}

impl StandingWish {
    /// Holds it to what the demands offer.
    pub(crate) fn within(&self, escalations: &[Escalation]) -> Result<StandingConsent, Refused> {
        let offer = StandingOffer::of(escalations).ok_or(Refused::NoStandingOffer)?;
        if self.terms_hash.is_some_and(|seen| seen != offer.terms_hash) {
            return Err(Refused::StandingTermsChanged);
        }
        let span = self.span.unwrap_or(offer.max_for);
        let uses = self.uses.map(u32::from).or(offer.max_uses);
        if span > offer.max_for || uses.zip(offer.max_uses).is_some_and(|(uses, most)| uses > most) {
            return Err(Refused::StandingTooWide(offer.in_words()));
        }
        Ok(StandingConsent { span, uses, rules: rule_digests(escalations) })
    }
}

impl StandingConsent {
    pub fn in_words(&self) -> String {
        limits_in_words(self.span, self.uses)
    }
}

impl StandingClaims {
    pub fn giver_names(&self) -> Vec<String> {
        self.givers.iter().map(|giver| giver.name.clone()).collect()
    }

    /// Enough of an intent to say whose it is.
    pub fn owner(&self) -> Intent {
        Intent { agent: self.agent.clone(), user: self.user.clone(), ..Intent::default() }
    }
}

impl StoredStanding {
    pub fn is_used_up(&self) -> bool {
        self.approval.claims.max_uses.is_some_and(|most| self.uses >= most)
    }
}
