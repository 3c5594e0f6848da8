//! Opens the store that the settings name.

use std::path::{Path, PathBuf};

use actiond_config::files;
use actiond_config::loader::read_settings;
use actiond_config::settings::GateSettings;
use actiond_secrets::SecretFolder;
use actiond_store::Store;
use actiond_store::inspect::Inspection;
use actiond_store::postgres::Server;
use anyhow::Context;

use crate::global::Global;

pub fn open(settings: &GateSettings, root: &Path, secrets: &SecretFolder) -> anyhow::Result<Store> {
    if let Some(server) = server(settings, root, secrets)? {
        return Ok(Store::open_postgres(server)?);
    }
    let path = root.join(&settings.store);
    files::create_folder(files::folder_of(&path), 0o700)
        .with_context(|| format!("cannot make the folder of {}", path.display()))?;
    Ok(Store::open_sqlite(&path)?)
}

/// `None` when the store is a SQLite file.
pub fn server(settings: &GateSettings, root: &Path, secrets: &SecretFolder) -> anyhow::Result<Option<Server>> {
    let Some(url) = settings.postgres_url() else { return Ok(None) };
    let ca_file = settings.store_ca_file.as_ref().map(|path| root.join(path));
    let tls = actiond_net::tls::client_config(true, ca_file.as_deref())?;
    let secrets = secrets.for_gate();
    let password = move || Ok(secrets.store_password()?);
    Ok(Some(Server::new(url, Box::new(password), tls)?))
}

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
    Ok(match server(&settings, global.root(), &global.secrets())? {
        Some(server) => Inspection::of_postgres(server)?,
        None => Inspection::of_sqlite(&path(global)?)?,
    })
}
