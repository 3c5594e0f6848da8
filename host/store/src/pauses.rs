//! What is paused.

use actiond_core::audit::{Actor, Content, Event, Record};
use actiond_core::pause::{Pause, PauseScope};
use actiond_core::units::Timestamp;

use crate::change::Change;
use crate::sql::{Row, statement};
use crate::{Result, Store, StoreError, corrupt};

/// The first columns are those of `pauses`.
pub(crate) fn read(row: &Row) -> Result<Pause> {
    let scope = PauseScope::try_from(row.text(0)?.to_owned()).map_err(corrupt)?;
    Ok(Pause { scope, by: row.text(1)?.into(), note: row.optional_text(2).map(Into::into), at: Timestamp(row.int(3)?) })
}

impl Change {
    /// The change conflicts if the scope is paused already.
    pub(crate) fn pause(&mut self, Pause { scope, by, note, at }: Pause, actor: Actor) -> Result<()> {
        let insert = "INSERT INTO pauses VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.guard = Some(statement!(insert, scope.to_string(), by, note.clone(), at));
        self.makes_a_pause = true;
        let record = Record::new(actor, Event::Paused { scope }).with(Content { note, ..Content::default() });
        self.record(record, at, &Default::default())
    }
}

impl Store {
    pub async fn pauses(&self) -> Result<Vec<Pause>> {
        let query = "SELECT scope, paused_by, note, paused_at FROM pauses ORDER BY paused_at";
        self.look_up(statement!(query)).await?.iter().map(read).collect()
    }

    /// Does nothing if the scope is paused already.
    pub async fn pause(&self, pause: Pause, actor: Actor) -> Result<()> {
        let mut change = Change::default();
        change.pause(pause, actor)?;
        self.commit_if_guard_holds(change).await.map(drop)
    }

    /// False if it was not paused.
    pub async fn resume(&self, scope: PauseScope, actor: Actor) -> Result<bool> {
        let mut change = Change::recording(Record::new(actor, Event::Resumed { scope: scope.clone() }), self.now())?;
        change.guard = Some(statement!("DELETE FROM pauses WHERE scope = $1", scope.to_string()));
        if let PauseScope::Agent(agent) = scope {
            let forgive = "UPDATE refusals SET in_a_row = 0, generation = generation + 1 WHERE agent = $1";
            change.statements.push(statement!(forgive, agent));
        }
        self.commit_if_guard_holds(change).await
    }

    pub(crate) async fn commit_if_guard_holds(&self, change: Change) -> Result<bool> {
        match self.commit(change).await {
            Err(StoreError::Conflict) => Ok(false),
            other => other.map(|()| true),
        }
    }
}
