//! Finds the store, for commands that work on it with no gate.

use std::path::PathBuf;

use actiond_config::loader::read_settings;
use actiond_service::store::server;
use actiond_store::inspect::Inspection;

use crate::global::Global;

/// The SQLite file.
pub fn path(global: &Global) -> anyhow::Result<PathBuf> {
    let settings = read_settings(&global.config)?.0.gate;
    anyhow::ensure!(
        settings.postgres_url().is_none(),
        "the store is PostgreSQL; back it up with `pg_dump`, and run `actiond store restored` after any restore"
    );
    Ok(global.root().join(settings.store))
}

/// Opens it only to read, whether or not a gate is running.
pub fn inspect(global: &Global) -> anyhow::Result<Inspection> {
    let settings = read_settings(&global.config)?.0.gate;
    Ok(match server(&settings, global.root(), &global.secrets()?)? {
        Some(server) => Inspection::of_postgres(server)?,
        None => Inspection::of_sqlite(&path(global)?)?,
    })
}
