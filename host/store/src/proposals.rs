//! Reading and writing proposals.

use std::sync::Arc;

use actiond_core::proposal::{Proposal, State};
use actiond_core::units::Timestamp;

use crate::changes::Saved;
use crate::sql::{Param, params};
use crate::{Reader, Result, Tx, corrupt};

/// Which proposals to list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Empty for all.
    pub states: Vec<State>,
    pub agent: Option<String>,
    pub action: Option<String>,
    /// The id of the last proposal of the page before.
    pub after: Option<String>,
    pub newest_first: bool,
    pub limit: usize,
}

impl Reader<'_> {
    pub fn proposal(&mut self, id: &str) -> Result<Option<Proposal>> {
        Ok(self.select("WHERE id = ?1", params![id])?.pop())
    }

    /// Proposals whose present state has run out.
    pub fn overdue(&mut self, now: Timestamp, limit: usize) -> Result<Vec<Proposal>> {
        self.select_many("WHERE due_at <= ?1 ORDER BY due_at LIMIT ?2", params![now, limit])
    }

    pub fn proposals(&mut self, filter: &Filter) -> Result<Vec<Proposal>> {
        let (beyond, order) = if filter.newest_first { ("id <", "DESC") } else { ("id >", "ASC") };
        let mut conditions = vec!["1 = 1".to_owned()];
        let mut values = vec![Param::from(filter.limit)];
        for (test, value) in [("agent =", &filter.agent), ("action =", &filter.action), (beyond, &filter.after)] {
            if let Some(value) = value {
                values.push(value.into());
                conditions.push(format!("{test} ?{}", values.len()));
            }
        }
        if !filter.states.is_empty() {
            let states: Vec<_> = filter.states.iter().map(|state| format!("'{state}'")).collect();
            conditions.push(format!("state IN ({})", states.join(", ")));
        }
        self.select_many(&format!("WHERE {} ORDER BY id {order} LIMIT ?1", conditions.join(" AND ")), &values)
    }

    /// Leaves out a record that cannot be read, so that one bad row does not stop all the others.
    pub(crate) fn select_many(&mut self, rest: &str, params: &[Param]) -> Result<Vec<Proposal>> {
        let rows = self.sql.query(&format!("SELECT record, id FROM proposals {rest}"), params)?;
        let read = |row: &crate::sql::Row| {
            let unreadable =
                |error| tracing::error!(proposal_id = row.optional_text(1), %error, "a record cannot be read");
            serde_json::from_str(row.optional_text(0)?).map_err(unreadable).ok()
        };
        Ok(rows.iter().filter_map(read).collect())
    }

    pub(crate) fn select(&mut self, rest: &str, params: &[Param]) -> Result<Vec<Proposal>> {
        let rows = self.sql.query(&format!("SELECT record FROM proposals {rest}"), params)?;
        rows.iter().map(|row| serde_json::from_str(row.text(0)?).map_err(corrupt)).collect()
    }
}

impl Tx<'_> {
    pub(crate) fn insert(&mut self, proposal: &Proposal) -> Result<()> {
        match proposal.state {
            State::Approved => self.carried.unwritten.push(Arc::new(proposal.clone())),
            _ => self.write_new(proposal)?,
        }
        self.note_saved(proposal);
        Ok(())
    }

    pub(crate) fn write_new(&mut self, proposal: &Proposal) -> Result<()> {
        let record = record(proposal)?;
        self.sql.defer(
            "INSERT INTO proposals (id, state, agent, acting_for, action, action_digest, intent_hash, proposed_hash,
                idempotency_key, created_at, not_before, due_at, record)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)",
            params![
                &proposal.id,
                proposal.state.as_str(),
                &proposal.intent.agent,
                proposal.intent.user.as_deref().unwrap_or_default(),
                &proposal.intent.action,
                proposal.action_digest().map(String::from).as_deref(),
                &proposal.intent_hash.to_string(),
                &proposal.origin.intent_hash.to_string(),
                proposal.origin.idempotency_key.as_deref(),
                proposal.created_at,
                proposal.grant.as_ref().map(|grant| grant.not_before),
                proposal.due_at,
                &record,
            ],
        )?;
        self.list(proposal)
    }

    pub(crate) fn update(&mut self, proposal: &Proposal) -> Result<()> {
        match self.take_unwritten(&proposal.id) {
            Some(_) if proposal.state == State::Running => self.write_new(proposal)?,
            // It is tallied as it was first decided.
            Some(first) => self.write_new(&first).and_then(|()| self.rewrite(proposal))?,
            None => self.rewrite(proposal)?,
        }
        self.note_saved(proposal);
        Ok(())
    }

    /// Tells nobody who waits on it, which suits retention.
    pub(crate) fn rewrite(&mut self, proposal: &Proposal) -> Result<()> {
        self.overwrite(proposal)?;
        self.relist(proposal)
    }

    fn note_saved(&mut self, proposal: &Proposal) {
        let ended = proposal.state.has_ended().then(|| Arc::new(proposal.clone()));
        self.effects.saved.insert(proposal.id.clone(), Saved { state: proposal.state, ended });
    }

    fn overwrite(&mut self, proposal: &Proposal) -> Result<()> {
        let record = record(proposal)?;
        let changed = self.sql.execute(
            "UPDATE proposals SET state = ?2, intent_hash = ?3, not_before = ?4, due_at = ?5, record = ?6 WHERE id = ?1",
            params![
                &proposal.id,
                proposal.state.as_str(),
                &proposal.intent_hash.to_string(),
                proposal.grant.as_ref().map(|grant| grant.not_before),
                proposal.due_at,
                &record,
            ],
        )?;
        if changed == 1 { Ok(()) } else { Err(corrupt(format_args!("proposal {} has no row", proposal.id))) }
    }
}

fn record(proposal: &Proposal) -> Result<String> {
    let mut record = Vec::with_capacity(4096);
    serde_json::to_writer(&mut record, proposal).map_err(corrupt)?;
    String::from_utf8(record).map_err(corrupt)
}
