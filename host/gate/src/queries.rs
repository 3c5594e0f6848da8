//! Reading proposals and actions. Whoever calls these must have checked that a reviewer is asking.

use actiond_core::audit::{Content, Entry};
use actiond_core::authority::{Progress, progress};
use actiond_core::proposal::Proposal;
pub use actiond_store::{Backlog, Filter, Found, Measure, Search};

use crate::views::{ActionStatusList, ProposalDetail};
use crate::{Gate, Refusal};

impl Gate {
    pub async fn find(&self, id: &str) -> Result<Proposal, Refusal> {
        let id = uuid::Uuid::try_parse(id).map_err(|_| Refusal::no_such_proposal())?.to_string();
        self.store.read(move |reader| reader.proposal(&id)).await?.ok_or_else(Refusal::no_such_proposal)
    }

    pub async fn list(&self, filter: Filter) -> Result<Vec<Proposal>, Refusal> {
        Ok(self.store.read(move |reader| reader.proposals(&filter)).await?)
    }

    pub async fn search(&self, search: Search) -> Result<Found, Refusal> {
        Ok(self.store.read(move |reader| reader.search(&search)).await?)
    }

    /// The proposal's entries in the audit chain. Content that retention has removed is empty.
    pub async fn timeline(&self, id: String) -> Result<Vec<(Entry, Content)>, Refusal> {
        let links = self.store.read(move |reader| reader.audit_of(&id)).await?;
        links.iter().map(|link| Ok((link.parse()?, link.parse_content()))).collect()
    }

    pub fn detail(&self, proposal: Proposal) -> ProposalDetail {
        ProposalDetail::of(proposal, &self.snapshot(), &self.verifying_key())
    }

    pub fn progress(&self, proposal: &Proposal) -> Vec<Progress> {
        progress(proposal, self.snapshot().rules(), &self.verifying_key())
    }

    pub fn action_statuses(&self) -> ActionStatusList {
        ActionStatusList::of(&self.snapshot().catalog, |action| self.executors.readiness(action))
    }
}
