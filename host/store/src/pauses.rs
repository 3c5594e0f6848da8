//! What is paused.

use actiond_core::audit::{Actor, Content, Event, Record};
use actiond_core::pause::{Pause, PauseScope};
use actiond_core::units::Timestamp;

use crate::change::Change;
use crate::sql::{Row, Statement, statement};
use crate::{Result, Store, StoreError, corrupt};

const SELECT: &str = "SELECT scope, paused_by, note, paused_at, ends_at FROM pauses";
/// A pause that would end by itself gives way to one that does not.
const INSERT: &str = "INSERT INTO pauses VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (scope) DO UPDATE SET paused_by = $2, note = $3, paused_at = $4, ends_at = $5
    WHERE pauses.ends_at IS NOT NULL AND excluded.ends_at IS NULL";

/// The first columns are those of `pauses`.
pub(crate) fn read(row: &Row) -> Result<Pause> {
    Ok(Pause {
        scope: PauseScope::try_from(row.text(0)?.to_owned()).map_err(corrupt)?,
        by: row.text(1)?.into(),
        note: row.optional_text(2).map(Into::into),
        at: Timestamp(row.int(3)?),
        until: row.optional_int(4).map(Timestamp),
    })
}

/// The key in `refusals` of whoever the breaker counts. No agent's name holds a colon.
pub(crate) fn counted_as(scope: &PauseScope) -> String {
    if let PauseScope::Agent(name) = scope { name.clone() } else { scope.to_string() }
}

pub(crate) fn end_run_of_refusals(scope: &PauseScope) -> Statement {
    statement!("UPDATE refusals SET in_a_row = 0 WHERE agent = $1", counted_as(scope))
}

impl Change {
    /// The change conflicts if the scope is paused already.
    pub(crate) fn pause(&mut self, Pause { scope, by, note, at, until }: Pause, actor: Actor) -> Result<()> {
        self.guards.push(statement!(INSERT, scope.to_string(), by, note.clone(), at, until));
        self.makes_a_pause = true;
        let record = Record::new(actor, Event::Paused { scope }).with(Content { note, ..Content::default() });
        self.record(record, at, &Default::default())
    }
}

impl Store {
    pub async fn pauses(&self) -> Result<Vec<Pause>> {
        let query = format!("{SELECT} ORDER BY paused_at");
        self.look_up(statement!(query)).await?.iter().map(read).collect()
    }

    /// Does nothing if the scope is paused already, until a person resumes it.
    pub async fn pause(&self, pause: Pause, actor: Actor) -> Result<()> {
        let mut change = Change::default();
        change.pause(pause, actor)?;
        self.commit_if_guard_holds(change).await.map(drop)
    }

    /// Lifts the pause, and clears the breaker's counts. False if that very pause no longer stands.
    pub async fn resume(&self, pause: &Pause, actor: Actor) -> Result<bool> {
        let forgive = "UPDATE refusals SET in_a_row = 0, generation = generation + 1 WHERE agent = $1";
        self.lift(pause, actor, statement!(forgive, counted_as(&pause.scope))).await
    }

    /// Lifts each pause whose time is up. The day's count stays, or `per_day` could never be reached.
    pub async fn end_cool_downs(&self) -> Result<()> {
        let query = format!("{SELECT} WHERE ends_at <= $1 LIMIT 128");
        for row in self.look_up(statement!(query, self.now())).await? {
            let pause = read(&row)?;
            self.lift(&pause, Actor::Gate, end_run_of_refusals(&pause.scope)).await?;
        }
        Ok(())
    }

    async fn lift(&self, pause: &Pause, actor: Actor, forgiveness: Statement) -> Result<bool> {
        let record = Record::new(actor, Event::Resumed { scope: pause.scope.clone() });
        let mut change = Change::recording(record, self.now())?;
        let delete = "DELETE FROM pauses WHERE scope = $1 AND paused_at = $2 AND paused_by = $3";
        change.guards.push(statement!(delete, pause.scope.to_string(), pause.at, &pause.by));
        change.statements.push(forgiveness);
        self.commit_if_guard_holds(change).await
    }

    pub(crate) async fn commit_if_guard_holds(&self, change: Change) -> Result<bool> {
        match self.commit(change).await {
            Err(StoreError::Conflict) => Ok(false),
            other => other.map(|()| true),
        }
    }
}
