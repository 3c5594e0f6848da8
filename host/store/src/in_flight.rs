//! What a change asks about proposals that are under way.
//!
//! One that policy allows is most often claimed in the same transaction, so its row is left unwritten
//! until then, or until the commit. The lookups here find it meanwhile; lists and searches do not.

use std::sync::Arc;

use actiond_core::digest::Digest;
use actiond_core::proposal::Proposal;
use actiond_core::units::Timestamp;

use crate::sql::params;
use crate::{Reader, Result, Tx, corrupt};

/// One agent's approved proposals for one version of one action.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    pub agent: String,
    pub digest: Digest,
}

impl Queue {
    fn holds(&self, proposal: &Proposal) -> bool {
        proposal.intent.agent == self.agent && proposal.action_digest() == Some(self.digest)
    }
}

impl Tx<'_> {
    pub fn proposal(&mut self, id: &str) -> Result<Option<Proposal>> {
        self.find(|it| it.id == id, |stored| stored.proposal(id))
    }

    pub fn proposal_with_key(&mut self, agent: &str, user: Option<&str>, key: &str) -> Result<Option<Proposal>> {
        let condition = "WHERE agent = ?1 AND acting_for = ?2 AND idempotency_key = ?3";
        let user = user.unwrap_or("");
        let has_key = |it: &Proposal| {
            it.origin.idempotency_key.as_deref() == Some(key)
                && it.intent.agent == agent
                && it.intent.user.as_deref().unwrap_or("") == user
        };
        self.find(has_key, |stored| Ok(stored.select(condition, params![agent, user, key])?.pop()))
    }

    /// A proposal with this intent, as proposed or as edited, that has yet to run or may have run.
    pub fn open_proposal_with_intent(&mut self, hash: Digest) -> Result<Option<Proposal>> {
        let condition = "WHERE proposed_hash = ?1 AND state IN ('pending', 'approved', 'running', 'unknown')
            UNION ALL SELECT record FROM proposals WHERE intent_hash = ?1
            AND state IN ('pending', 'approved', 'running', 'unknown') AND intent_hash <> proposed_hash LIMIT 1";
        let look_up = |stored: &mut Reader| Ok(stored.select(condition, params![&String::from(hash)])?.pop());
        self.find(|it| it.intent_hash == hash, look_up)
    }

    fn find(
        &mut self,
        is_wanted: impl Fn(&Proposal) -> bool,
        look_up: impl FnOnce(&mut Reader) -> Result<Option<Proposal>>,
    ) -> Result<Option<Proposal>> {
        let unwritten = self.unwritten().find(|it| is_wanted(it)).cloned();
        if unwritten.is_some() { Ok(unwritten) } else { look_up(self) }
    }

    pub fn pending_count(&mut self, agent: &str) -> Result<usize> {
        self.count("SELECT count(*) FROM proposals WHERE state = 'pending' AND agent = ?1", agent)
    }

    pub fn approved_count(&mut self, agent: &str) -> Result<usize> {
        let stored = self.count("SELECT count(*) FROM proposals WHERE state = 'approved' AND agent = ?1", agent)?;
        Ok(stored + self.unwritten().filter(|it| it.intent.agent == agent).count())
    }

    fn count(&mut self, query: &str, agent: &str) -> Result<usize> {
        Ok(self.sql.query(query, params![agent])?.first().map_or(Ok(0), |row| row.int(0))? as usize)
    }

    /// The queues in which proposals wait for an executor.
    pub fn queues(&mut self) -> Result<Vec<Queue>> {
        let mut queues = Vec::new();
        for row in
            self.sql.query("SELECT DISTINCT agent, action_digest FROM proposals WHERE state = 'approved'", &[])?
        {
            queues.push(Queue { agent: row.text(0)?.into(), digest: row.text(1)?.parse().map_err(corrupt)? });
        }
        for proposal in self.unwritten() {
            if let Some(digest) = proposal.action_digest().filter(|_| !queues.iter().any(|it| it.holds(proposal))) {
                queues.push(Queue { agent: proposal.intent.agent.clone(), digest });
            }
        }
        Ok(queues)
    }

    /// Oldest first.
    pub fn approved(&mut self, queue: &Queue, ready_by: Timestamp, limit: usize) -> Result<Vec<Proposal>> {
        let condition =
            "WHERE state = 'approved' AND agent = ?1 AND action_digest = ?2 AND not_before <= ?3 ORDER BY id LIMIT ?4";
        let mut found =
            self.select_many(condition, params![&queue.agent, &queue.digest.to_string(), ready_by, limit])?;
        let is_ready =
            |it: &&Proposal| queue.holds(it) && it.grant.as_ref().is_some_and(|it| it.not_before <= ready_by);
        found.extend(self.unwritten().filter(is_ready).take(limit - found.len()).cloned());
        Ok(found)
    }

    fn unwritten(&self) -> impl Iterator<Item = &Proposal> {
        self.carried.unwritten.iter().map(Arc::as_ref)
    }

    pub(crate) fn take_unwritten(&mut self, id: &str) -> Option<Arc<Proposal>> {
        let place = self.unwritten().position(|it| it.id == id)?;
        Some(self.carried.unwritten.remove(place))
    }
}
