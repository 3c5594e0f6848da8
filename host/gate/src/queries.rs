//! Reading proposals and actions. Whoever calls the public methods must have checked that a reviewer is asking.

use std::sync::Arc;

use actiond_core::action::Action;
use actiond_core::audit::{Content, Entry};
use actiond_core::authority::{Progress, progress};
use actiond_core::proposal::Proposal;
use actiond_core::weight::Weight;
use actiond_core::work::Readiness;
use actiond_store::Stored;
pub use actiond_store::{Backlog, Filter, Found, Measure, Search};

use crate::computing::Payer;
use crate::views::{ActionStatusList, ProposalDetail};
use crate::{Gate, Refusal, Reviewer};

impl Gate {
    pub async fn find(&self, id: &str) -> Result<Proposal, Refusal> {
        Ok(self.complete(Payer::People, self.outline(id).await?).await?.proposal)
    }

    /// One that this person may not see is refused as though it did not exist.
    pub async fn find_for(&self, reviewer: &Reviewer, id: &str) -> Result<Proposal, Refusal> {
        Ok(self.complete_for_person(reviewer, id).await?.proposal)
    }

    pub(crate) async fn complete_for_person(&self, reviewer: &Reviewer, id: &str) -> Result<Stored, Refusal> {
        let outline = Some(self.outline(id).await?).filter(|it| reviewer.may_see(&it.proposal.intent));
        self.complete(Payer::People, outline.ok_or_else(Refusal::no_such_proposal)?).await
    }

    /// A [`crate::views::ProposalPage`], as JSON. It is written one proposal at a time, since a parsed value takes
    /// many times the memory of its text. With `brief`, large values are left unread, and stand-ins are shown.
    pub async fn list(self: &Arc<Self>, reviewer: &Reviewer, filter: Filter, brief: bool) -> Result<Vec<u8>, Refusal> {
        let limit = filter.limit;
        let user = reviewer.own_only.then(|| reviewer.name.clone());
        let mut outlines = self.store.proposals(&Filter { limit: limit + 1, user, ..filter }).await?;
        let has_more = outlines.len() > limit;
        outlines.truncate(limit);
        let next = outlines.last().filter(|_| has_more).map(|last| last.proposal.id.clone());
        outlines.retain(|outline| reviewer.may_see(&outline.proposal.intent));
        let mut page = br#"{"proposals":["#.to_vec();
        for (at, mut stored) in outlines.into_iter().enumerate() {
            if !brief {
                stored = self.complete(Payer::People, stored).await?;
            }
            if at > 0 {
                page.push(b',');
            }
            let gate = self.clone();
            let is_large = stored.basis.has_large_values() && !brief;
            let reviewer = reviewer.clone();
            let write =
                move || serde_json::to_writer(&mut page, &gate.detail_for(&reviewer, stored.proposal)).map(|()| page);
            page = self.turns.compute(Payer::People, is_large, write).await?.map_err(Refusal::internal)?;
        }
        page.extend(format!(r#"],"next":{}}}"#, serde_json::json!(next)).bytes());
        Ok(page)
    }

    pub async fn search(&self, search: Search) -> Result<Found, Refusal> {
        Ok(self.store.search(&search).await?)
    }

    pub async fn agents_with_history(&self) -> Result<Vec<String>, Refusal> {
        Ok(self.store.agents_with_history().await?)
    }

    pub fn readiness(&self, action: &Action) -> Readiness {
        self.executors.readiness(action)
    }

    /// The proposal's entries in the audit chain. Their content lacks large values, and what retention has removed.
    pub async fn timeline(&self, id: String) -> Result<Vec<(Entry, Content)>, Refusal> {
        self.store.audit_of(&id).await?.iter().map(|link| Ok((link.parse()?, link.parse_content()))).collect()
    }

    pub fn detail(&self, proposal: Proposal) -> ProposalDetail {
        ProposalDetail::of(proposal, &self.snapshot(), &self.key)
    }

    /// With no more than this person may see.
    pub fn detail_for(&self, reviewer: &Reviewer, proposal: Proposal) -> ProposalDetail {
        ProposalDetail::for_person(proposal, reviewer, &self.snapshot(), &self.key)
    }

    pub fn progress(&self, proposal: &Proposal) -> Vec<Progress> {
        progress(proposal, self.snapshot().rules(), &self.verifying_key())
    }

    pub fn action_statuses(&self) -> ActionStatusList {
        ActionStatusList::of(&self.snapshot().catalog, |action| self.executors.readiness(action))
    }

    /// The proposal without its large values.
    pub(crate) async fn outline(&self, id: &str) -> Result<Stored, Refusal> {
        let id = uuid::Uuid::try_parse(id).map_err(|_| Refusal::no_such_proposal())?.to_string();
        self.store.proposal(&id).await?.ok_or_else(Refusal::no_such_proposal)
    }

    /// Gives an outline its large values.
    pub(crate) async fn complete(&self, payer: Payer<'_>, outline: Stored) -> Result<Stored, Refusal> {
        self.complete_and_weigh(payer, outline, drop).await
    }

    /// As [`Gate::complete`], for an agent that asked to see it, and whose rate therefore counts its bytes.
    pub(crate) async fn complete_for_agent(&self, outline: Stored) -> Result<Stored, Refusal> {
        if !outline.basis.is_outline() {
            return Ok(outline);
        }
        let agent = outline.proposal.intent.agent.clone();
        // Thousands of waits can end together, so each is held to the rate only once the one before has been counted.
        let _reading = self.turns.start_reading(&agent).await;
        self.admit_bytes(&agent)?;
        self.complete_and_weigh(Payer::Agent(&agent), outline, |weight| self.charge(&agent, weight)).await
    }

    pub(crate) async fn complete_and_weigh(
        &self,
        payer: Payer<'_>,
        outline: Stored,
        note: impl FnOnce(Weight),
    ) -> Result<Stored, Refusal> {
        if !outline.basis.is_outline() {
            return Ok(outline);
        }
        let unparsed = self.store.large_values(outline).await?;
        let weight = Weight::of_bytes(unparsed.size());
        note(weight);
        if !weight.is_large() {
            return Ok(unparsed.parse()?);
        }
        Ok(self.turns.compute(payer, true, move || unparsed.parse()).await??)
    }
}
