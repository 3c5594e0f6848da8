//! Which store the settings name.

use actiond_core::source::{Fault, Source};

use crate::settings::GateSettings;

impl GateSettings {
    /// `None` when the store is a SQLite file.
    pub fn postgres_url(&self) -> Option<&str> {
        Some(self.store.as_str()).filter(|url| url.starts_with("postgres://") || url.starts_with("postgresql://"))
    }

    /// No fault quotes the value, which may hold a password.
    pub(crate) fn check_store(&self, source: &Source) -> Result<(), Fault> {
        let why = match self.store.split_once("://") {
            Some(_) if self.postgres_url().is_none() => "`store` is the path of a SQLite file, or a `postgres://` URL",
            Some((_, rest)) if holds_password(rest) => {
                "`store` holds a password; take it out, and run `actiond secret set store_password`"
            }
            _ => return Ok(()),
        };
        Err(source.fault(&["gate", "store"], why))
    }
}

fn holds_password(rest: &str) -> bool {
    let query = rest.split_once('?').map_or("", |(_, query)| query);
    rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
        || url::form_urlencoded::parse(query.as_bytes()).any(|(key, _)| key.contains("password"))
}
