//! Plans. A step's own change marks its plan as due, and the gate then does what follows from it.

use actiond_core::digest::Digest;
use actiond_core::people::folded;
use actiond_core::plan::{MOST_STEPS, Plan};
use actiond_core::proposal::{Proposal, State};

use crate::change::Change;
use crate::rows::is_open;
use crate::search::AFTER_EVERY_ID;
use crate::sql::{Row, Statement, statement};
use crate::stored::{Stored, select};
use crate::{Result, Store, corrupt};

const INSERT: &str = "INSERT INTO plans VALUES ($1, 1, $2, $5, $6, $7, $3, 0, $4) ON CONFLICT DO NOTHING";
const UPDATE: &str = "UPDATE plans SET version = version + 1, state = $2, open_hash = $3, is_due = 0, record = $4
    WHERE id = $1 AND version = $5";

/// How an earlier plan is recognised.
pub enum Repeat<'a> {
    Key(&'a str),
    /// Only while that plan has yet to run, or may have run.
    Intent(Digest),
}

#[derive(Clone, Debug)]
pub struct StoredPlan {
    pub plan: Plan,
    /// Zero for one that has no row yet.
    pub version: i64,
    /// Outlines, in order.
    pub steps: Vec<Stored>,
}

pub(crate) fn mark_due(id: &str) -> Statement {
    statement!("UPDATE plans SET version = version + 1, is_due = 1 WHERE id = $1", id)
}

impl Change {
    /// The change conflicts if the plan is no longer at `version`, or is new and repeats another.
    pub fn save_plan(&mut self, plan: &Plan, version: i64, state: State) -> Result<()> {
        let record = serde_json::to_string(plan).map_err(corrupt)?;
        let is_known_by_intent = plan.idempotency_key.is_none() || plan.match_intent;
        let open_hash = (is_known_by_intent && is_open(state)).then_some(plan.request_hash);
        let user = plan.user.as_deref().unwrap_or_default();
        self.guards.push(match version {
            0 => statement!(
                INSERT,
                &plan.id,
                state.as_str(),
                open_hash,
                record,
                &plan.agent,
                user,
                plan.idempotency_key.as_deref()
            ),
            _ => statement!(UPDATE, &plan.id, state.as_str(), open_hash, record, version),
        });
        self.news.ended.extend((state.has_ended() && version > 0).then(|| (plan.id.clone(), None)));
        Ok(())
    }
}

impl Store {
    /// The plan is read before its steps, so a step that changes in between makes a change to it conflict.
    pub async fn plan(&self, id: &str) -> Result<Option<StoredPlan>> {
        let rows = self.look_up(statement!("SELECT version, record FROM plans WHERE id = $1", id)).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let plan: Plan = serde_json::from_str(row.text(1)?).map_err(corrupt)?;
        if plan.id != id || !(1..=MOST_STEPS).contains(&plan.steps.len()) {
            return Err(corrupt("a row holds another plan, or one with no steps"));
        }
        let queries: Vec<_> = plan.steps.iter().map(|id| statement!(select("WHERE id = $1"), id)).collect();
        let read = |(position, rows): (usize, &Vec<Row>)| {
            let step = Stored::read(rows.first().ok_or_else(|| corrupt("a plan's step is missing"))?)?;
            let Proposal { intent, plan: place, .. } = &step.proposal;
            let is_in_place = place.as_ref().is_some_and(|place| place.id == id && place.position == position);
            let belongs = is_in_place && intent.agent == plan.agent && intent.user == plan.user;
            if belongs { Ok(step) } else { Err(corrupt("a plan names a proposal that is not its step")) }
        };
        let steps = self.database.look_up(&queries).await?.iter().enumerate().map(read).collect::<Result<_>>()?;
        Ok(Some(StoredPlan { plan, version: row.int(0)?, steps }))
    }

    /// The id of the plan that has this key or, with no key, of an open one with this request's hash.
    pub async fn repeated_plan(&self, agent: &str, user: Option<&str>, repeat: Repeat<'_>) -> Result<Option<String>> {
        let by_key = "SELECT id FROM plans WHERE agent = $1 AND acting_for = $2 AND idempotency_key = $3";
        let query = match repeat {
            Repeat::Key(key) => statement!(by_key, agent, user.unwrap_or_default(), key),
            Repeat::Intent(hash) => statement!("SELECT id FROM plans WHERE open_hash = $1", hash),
        };
        Ok(ids(&self.look_up(query).await?)?.pop())
    }

    pub async fn due_plans(&self, limit: usize) -> Result<Vec<String>> {
        ids(&self.look_up(statement!("SELECT id FROM plans WHERE is_due = 1 ORDER BY id LIMIT $1", limit)).await?)
    }

    /// Ids, newest first. With no states, plans in any state are listed.
    pub async fn plan_ids(
        &self,
        states: &[State],
        user: Option<&str>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>> {
        let states: Vec<_> = states.iter().map(|state| format!("'{state}'")).collect();
        let in_state = if states.is_empty() { String::new() } else { format!("AND state IN ({})", states.join(", ")) };
        let for_user = "(CAST($3 AS TEXT) IS NULL OR acting_for = $3 OR lower(acting_for) = $4)";
        let query = format!("SELECT id FROM plans WHERE id < $1 {in_state} AND {for_user} ORDER BY id DESC LIMIT $2");
        ids(&self
            .database
            .scan(statement!(query, after.unwrap_or(AFTER_EVERY_ID), limit, user, user.map(folded)))
            .await?)
    }
}

fn ids(rows: &[Row]) -> Result<Vec<String>> {
    rows.iter().map(|row| Ok(row.text(0)?.into())).collect()
}
