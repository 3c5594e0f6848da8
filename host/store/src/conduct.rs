//! What agents have lately done, and which of them are paused.

use std::time::Duration;

use actiond_core::audit::{Actor, Content, Event, Record};
use actiond_core::digest::Digest;
use actiond_core::intent::Intent;
use actiond_core::pause::{BREAKER, Pause, PauseScope};
use actiond_core::policy::{Amount, Breaker};
use actiond_core::proposal::Proposal;
use actiond_core::units::Timestamp;

use crate::sql::{Row, params};
use crate::{Reader, Result, Tx, corrupt};

const DAY: Duration = Duration::from_hours(24);
const PAUSES: &str = "SELECT scope, paused_by, note, paused_at FROM pauses";

fn pause(row: &Row) -> Result<Pause> {
    let scope = PauseScope::try_from(row.text(0)?.to_owned()).map_err(corrupt)?;
    Ok(Pause { scope, by: row.text(1)?.into(), note: row.optional_text(2).map(Into::into), at: Timestamp(row.int(3)?) })
}

impl Reader<'_> {
    pub fn labels_since(&mut self, agent: &str, since: Timestamp) -> Result<Vec<String>> {
        let query = "SELECT label FROM recent_labels WHERE agent = ?1 AND ran_at > ?2 ORDER BY label";
        self.sql.query(query, params![agent, since])?.iter().map(|row| Ok(row.text(0)?.into())).collect()
    }

    pub fn session_start(&mut self, intent: &Intent, session: &str) -> Result<Option<Timestamp>> {
        let query = "SELECT started_at FROM sessions WHERE agent = ?1 AND acting_for = ?2 AND session = ?3";
        let rows =
            self.sql.query(query, params![&intent.agent, intent.user.as_deref().unwrap_or_default(), session])?;
        rows.first().map(|row| row.int(0).map(Timestamp)).transpose()
    }

    pub fn pauses(&mut self) -> Result<Vec<Pause>> {
        self.sql.query(&format!("{PAUSES} ORDER BY paused_at"), &[])?.iter().map(pause).collect()
    }
}

impl Tx<'_> {
    pub fn note_labels(&mut self, agent: &str, labels: &[String]) -> Result<()> {
        let now = self.now();
        let save = "INSERT INTO recent_labels VALUES (?1, ?2, ?3) ON CONFLICT (agent, label) DO UPDATE SET ran_at = ?3";
        labels.iter().try_for_each(|label| self.sql.defer(save, params![agent, label, now]))
    }

    pub fn note_session(&mut self, intent: &Intent, session: &str) -> Result<()> {
        let now = self.now();
        let user = intent.user.as_deref().unwrap_or_default();
        let save = "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
        self.sql.execute(save, params![&intent.agent, user, session, now]).map(drop)
    }

    /// Counts a proposal that was blocked as it was made, or denied, and pauses its agent if the breaker trips.
    pub(crate) fn count_refusal(&mut self, proposal: &Proposal, breaker: Breaker) -> Result<()> {
        let agent = &proposal.intent.agent;
        let count = "INSERT INTO refusals VALUES (?1, 1, 0)
            ON CONFLICT (agent) DO UPDATE SET in_a_row = refusals.in_a_row + 1 RETURNING in_a_row, generation";
        let row = self.sql.query(count, params![agent])?.pop().ok_or_else(|| corrupt("no row was returned"))?;
        // The generation rises at each resume, which so starts the day's count afresh.
        let account = Digest::of(format!("refusals {} {agent}", row.int(1)?));
        self.lapse_charges()?;
        let today = self.charge(&proposal.id, account, Amount::ONE, self.now() + DAY)?.whole() as usize;
        let Some(why) = breaker.trips(row.int(0)? as usize, today) else { return Ok(()) };
        let scope = PauseScope::Agent(agent.clone());
        self.pause(Pause { scope, by: BREAKER.into(), note: Some(why), at: self.now() }, Actor::Gate)
    }

    pub(crate) fn end_run_of_refusals(&mut self, agent: &str) -> Result<()> {
        self.sql.defer("UPDATE refusals SET in_a_row = 0 WHERE agent = ?1 AND in_a_row > 0", params![agent])
    }

    fn forgive_refusals(&mut self, agent: &str) -> Result<()> {
        let reset = "UPDATE refusals SET in_a_row = 0, generation = generation + 1 WHERE agent = ?1";
        self.sql.execute(reset, params![agent]).map(drop)
    }

    pub fn pause_over(&mut self, intent: &Intent) -> Result<Option<Pause>> {
        if self.carried.has_pauses.is_none() {
            self.carried.has_pauses = Some(!self.sql.query("SELECT 1 FROM pauses LIMIT 1", &[])?.is_empty());
        }
        if self.carried.has_pauses == Some(false) {
            return Ok(None);
        }
        let [agent, action] =
            [PauseScope::Agent(intent.agent.clone()), PauseScope::Action(intent.action.clone())].map(String::from);
        let query = format!("{PAUSES} WHERE scope = 'everything' OR scope = ?1 OR scope = ?2");
        self.sql.query(&query, params![&agent, &action])?.first().map(pause).transpose()
    }

    /// Does nothing if the scope is paused already.
    pub fn pause(&mut self, pause: Pause, actor: Actor) -> Result<()> {
        self.carried.has_pauses = Some(true);
        let insert = "INSERT INTO pauses VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
        if self.sql.execute(insert, params![&pause.scope.to_string(), &pause.by, pause.note.as_deref(), pause.at])? == 0
        {
            return Ok(());
        }
        let content = Content { note: pause.note, ..Content::default() };
        self.audit(Record::new(actor, Event::Paused { scope: pause.scope }).with(content))
    }

    /// False if it was not paused.
    pub fn resume(&mut self, scope: PauseScope, actor: Actor) -> Result<bool> {
        if self.sql.execute("DELETE FROM pauses WHERE scope = ?1", params![&scope.to_string()])? == 0 {
            return Ok(false);
        }
        if let PauseScope::Agent(agent) = &scope {
            self.forgive_refusals(agent)?;
        }
        self.audit(Record::new(actor, Event::Resumed { scope }))?;
        Ok(true)
    }
}
