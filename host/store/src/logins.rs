//! Logins to the inbox. They are kept here so that they outlast a restart and hold on every gate.

use actiond_core::audit::Record;
use actiond_core::digest::Digest;
use actiond_core::units::Timestamp;

use crate::change::Change;
use crate::sql::statement;
use crate::{Result, Store};

impl Store {
    pub async fn login(&self, cookie: Digest) -> Result<Option<String>> {
        let rows = self.look_up(statement!("SELECT record FROM logins WHERE cookie_sha256 = $1", cookie)).await?;
        rows.first().map(|row| row.text(0).map(String::from)).transpose()
    }

    /// Also clears away the logins that have expired.
    pub async fn log_in(&self, cookie: Digest, login: String, expires_at: Timestamp, record: Record) -> Result<()> {
        let now = self.now();
        let statements = vec![
            statement!("DELETE FROM logins WHERE expires_at <= $1", now),
            statement!("INSERT INTO logins VALUES ($1, $2, $3)", cookie, login, expires_at),
        ];
        self.commit(Change { statements, ..Change::recording(record, now)? }).await
    }

    pub async fn log_out(&self, cookie: Digest, record: Record) -> Result<()> {
        let statements = vec![statement!("DELETE FROM logins WHERE cookie_sha256 = $1", cookie)];
        self.commit(Change { statements, ..Change::recording(record, self.now())? }).await
    }
}
