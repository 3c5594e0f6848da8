//! What is shown of a plan.

use actiond_config::Snapshot;
use actiond_core::authority::Progress;
use actiond_core::digest::Digest;
use actiond_core::facts::{ShownFact, ShownFacts};
use actiond_core::keys::SigningKey;
use actiond_core::plan::{Foresight, OnFailure, Total, foresee, progress_of, totals};
use actiond_core::proposal::{Proposal, State};
use actiond_core::scope::Permit;
use actiond_core::units::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ONLY_ADVISES, ProposalDetail, ProposalView, facts};
use crate::{Reviewer, WholePlan};

/// A plan without its steps.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanHead {
    pub plan_id: String,
    /// Once it has ended: `succeeded` if every step that was not left out did, and otherwise the state of the
    /// step that stopped it. Earlier steps may have run all the same.
    pub state: State,
    /// Give it with an approval.
    pub plan_hash: Digest,
    /// The agent's own words. Untrusted.
    pub title: String,
    pub on_failure: OnFailure,
    pub agent: String,
    pub user: Option<String>,
    pub created_at: Timestamp,
    /// While it is pending: when it expires.
    pub expires_at: Option<Timestamp>,
    /// What the agent can repeat to its user without lying.
    pub message: String,
}

/// A plan, as its agent sees it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanView {
    #[serde(flatten)]
    pub head: PlanHead,
    pub steps: Vec<ProposalView>,
}

/// A plan, as reviewers see it. Its reason and evidence are on its first step.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanDetail {
    #[serde(flatten)]
    pub head: PlanHead,
    pub steps: Vec<StepDetail>,
    /// Each distinct demand of its steps.
    pub approvals: Vec<Progress>,
    pub totals: Vec<Total>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepDetail {
    #[serde(flatten)]
    pub detail: ProposalDetail,
    pub left_out_by: Option<String>,
    /// Its facts as the steps before it are to leave them, if those change any.
    pub foreseen_facts: Option<ShownFacts>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanPage {
    pub plans: Vec<PlanHead>,
    /// Pass as `after` for the next page. It can follow a page that is short or empty.
    pub next: Option<String>,
}

impl PlanHead {
    pub(crate) fn of(whole: &WholePlan, plan_hash: Digest) -> Self {
        let WholePlan { plan, steps } = whole;
        let state = whole.state();
        Self {
            plan_id: plan.id.clone(),
            state,
            plan_hash,
            title: steps.iter().find_map(|step| Some(step.plan.as_ref()?.title.clone())).unwrap_or_default(),
            on_failure: plan.on_failure,
            agent: plan.agent.clone(),
            user: plan.user.clone(),
            created_at: plan.created_at,
            expires_at: steps.iter().filter_map(|step| step.due_at).min().filter(|_| state == State::Pending),
            message: super::plan_message::message(whole),
        }
    }
}

impl PlanView {
    pub(crate) fn of(whole: &WholePlan) -> Self {
        Self { head: PlanHead::of(whole, whole.plan.hash), steps: whole.steps.iter().map(ProposalView::of).collect() }
    }
}

impl PlanDetail {
    pub(crate) fn of(whole: WholePlan, reviewer: Option<&Reviewer>, snapshot: &Snapshot, key: &SigningKey) -> Self {
        let rules = snapshot.rules();
        // An approval names this hash, so it is of the values on the page and not what an edited row says it is.
        let hash = if whole.state() == State::Pending { whole.plan.hash_of(&whole.steps) } else { whole.plan.hash };
        let head = PlanHead::of(&whole, hash);
        let steps: Vec<_> = whole.steps.iter().collect();
        let approvals = progress_of(steps.iter().copied(), rules, &key.verifying_key());
        let totals = totals(&steps, rules);
        // One step's `to` can be made from a fact that this person may not see.
        let shows_facts = reviewer.is_none_or(|reviewer| steps.iter().all(|step| step.shows_facts_to(reviewer, rules)));
        let foresight = foresee(&steps, rules, key);
        let step = |(step, foresight): (Proposal, Foresight)| {
            let foreseen_facts =
                foresight.values.filter(|_| shows_facts && head.state == State::Pending).map(|values| {
                    let mut later = step.clone();
                    later.facts.iter_mut().zip([values]).for_each(|(facts, values)| facts.values = values);
                    later.facts_for_people(rules.action_of(&step).map(|action| &*action.manifest))
                });
            let left_out_by = step.left_out_by().map(Into::into);
            let detail = match reviewer {
                Some(reviewer) => ProposalDetail::for_person(step, reviewer, snapshot, key),
                None => ProposalDetail::of(step, snapshot, key),
            };
            StepDetail { detail, left_out_by, foreseen_facts }
        };
        let steps = whole.steps.into_iter().zip(foresight).map(step).collect();
        Self { head, steps, approvals, totals }
    }

    /// Such as "3 × stripe.refund (irreversible): $75.00". The lines are not yet inert.
    pub fn totals_in_words(&self) -> Vec<String> {
        let line = |Total { action, effect, count, amounts }: &Total| {
            let effect = effect.map(|effect| format!(" ({})", effect.as_str())).unwrap_or_default();
            format!("{count} × {action}{effect}{}{}", if amounts.is_empty() { "" } else { ": " }, amounts.join(" + "))
        };
        self.totals.iter().map(line).collect()
    }

    pub fn on_failure_in_words(&self) -> &'static str {
        match self.head.on_failure {
            OnFailure::Stop => "The first step that does not succeed cancels the rest.",
            OnFailure::Continue => "If a step fails, the rest still run. An unknown outcome stops them.",
        }
    }
}

impl StepDetail {
    /// Its facts as they will be when its turn comes.
    pub fn expected_facts(&self) -> &ShownFacts {
        self.foreseen_facts.as_ref().unwrap_or(&self.detail.proposal.facts)
    }

    /// Its summary and, while people have yet to decide, what they must know. The lines are not yet inert.
    pub fn in_words(&self, number: usize, plan_state: State) -> Vec<String> {
        let proposal = &self.detail.proposal;
        let state = match &self.left_out_by {
            Some(name) => format!("[left out by {name}] "),
            None if proposal.state == plan_state && plan_state == State::Pending => String::new(),
            None => format!("[{}] ", proposal.state),
        };
        let more = if proposal.state == State::Pending { self.terms_in_words() } else { Vec::new() };
        std::iter::once(format!("{number}. {state}{}", proposal.summary))
            .chain(more.iter().map(|line| format!("    {line}")))
            .collect()
    }

    /// Each fact that the steps before it are to change, with its value as `value` now and as `to` after them.
    pub fn changes_by_earlier_steps(&self) -> ShownFacts {
        let change = |(name, later): (&String, &ShownFact)| {
            let now = self.detail.proposal.facts.get(name).filter(|now| now.value != later.value)?;
            let words = [("value", now), ("to", later)]
                .into_iter()
                .filter_map(|(key, it)| Some((key.into(), it.shown.get("value")?.clone())));
            Some((name.clone(), ShownFact { to: Some(later.value.clone()), shown: words.collect(), ..now.clone() }))
        };
        self.foreseen_facts.iter().flatten().filter_map(change).collect()
    }

    /// All that an approval of it binds.
    fn terms_in_words(&self) -> Vec<String> {
        let after = |start: &str, lines: Vec<String>| lines.into_iter().map(|line| format!("{start}{line}")).collect();
        let detail = &self.detail;
        let parts: [Vec<String>; 8] = [
            after("Changed since it was shown. ", facts::moved(&detail.proposal.facts)),
            after("Earlier steps first change ", facts::changes(&self.changes_by_earlier_steps())),
            facts::changes(self.expected_facts()),
            facts::unchanged(self.expected_facts()),
            detail.params_in_words(),
            detail.permits.iter().flat_map(Permit::in_words).collect(),
            detail.advisory.then(|| ONLY_ADVISES.into()).into_iter().collect(),
            after("The advisor says (untrusted): ", detail.advice.iter().map(|advice| format!("{advice:?}")).collect()),
        ];
        parts.concat()
    }
}
