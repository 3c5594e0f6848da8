//! What is shown of a standing approval.

use std::collections::BTreeMap;

use actiond_core::authority::{Rules, shared_with};
use actiond_core::proposal::{Proposal, State};
use actiond_core::standing::{Shared, StandingOffer};
use actiond_core::text::excerpt;
use actiond_core::units::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LONGEST_SUMMARY: usize = 400;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StandingView {
    pub standing_id: String,
    /// Why it no longer covers anything. It is null while it stands.
    pub ended: Option<String>,
    pub given_by: Vec<String>,
    pub agent: String,
    pub user: Option<String>,
    pub action: String,
    /// It meets this rule's demand, and no other.
    pub rule: String,
    /// What else a proposal must share with the first. It is null once that can no longer be told.
    pub same: Option<Vec<Shared>>,
    pub given_on: BriefProposal,
    pub given_at: Timestamp,
    pub expires_at: Timestamp,
    pub max_uses: Option<u32>,
    pub uses: u32,
    /// The newest 50 proposals that it has covered.
    pub used_for: Vec<BriefProposal>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BriefProposal {
    pub proposal_id: String,
    pub state: State,
    pub summary: String,
    pub created_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct StandingPage {
    pub standing: Vec<StandingView>,
    /// Pass as `after` for the next page.
    pub next: Option<String>,
}

/// The standing approval that could be given with an approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StandingOfferView {
    #[serde(flatten)]
    pub offer: StandingOffer,
    /// By rule: what a later proposal must share with this one, beside its agent, user and action.
    pub same: BTreeMap<String, Vec<Shared>>,
}

impl BriefProposal {
    pub(crate) fn of(Proposal { id, state, summary, created_at, .. }: Proposal) -> Self {
        Self { proposal_id: id, state, summary: excerpt(&summary, LONGEST_SUMMARY).into(), created_at }
    }
}

impl StandingOfferView {
    pub(crate) fn of(proposal: &Proposal, shows_facts: bool, rules: Rules) -> Option<Self> {
        let offer = StandingOffer::of(&proposal.escalations)
            .filter(|_| proposal.state == State::Pending && proposal.plan.is_none())?;
        let offering = proposal.escalations.iter().filter(|it| it.standing.is_some()).filter_map(|it| it.rule.clone());
        Some(Self {
            offer,
            same: offering.map(|rule| (rule.clone(), shared_with(proposal, &rule, shows_facts, rules))).collect(),
        })
    }

    /// One line for each rule. The lines are not yet inert.
    pub fn in_words(&self) -> Vec<String> {
        let line = |(rule, same): (_, &Vec<Shared>)| {
            format!("Rule {rule}: this agent, user and action, with {}", same_in_words(same))
        };
        std::iter::once(format!("For at most {}", self.offer.in_words())).chain(self.same.iter().map(line)).collect()
    }
}

/// Such as `the same params.repo ("acme/web")`. It is not yet inert.
pub fn same_in_words(same: &[Shared]) -> String {
    let one = |Shared { expression, value }: &Shared| match value {
        _ if expression == "params" => "the very same parameters".into(),
        Some(value) => format!("the same {expression} ({})", excerpt(&value.to_string(), 200)),
        None => format!("the same {expression}"),
    };
    let mut parts: Vec<String> = same.iter().map(one).collect();
    if same.iter().all(|it| it.expression != "params") {
        parts.push(if parts.is_empty() { "any parameters" } else { "anything else free to differ" }.into());
    }
    parts.join(", and ")
}
