//! Opens the store that the settings name.

use std::path::Path;

use actiond_config::files;
use actiond_config::settings::GateSettings;
use actiond_secrets::SecretFolder;
use actiond_store::Store;
use actiond_store::postgres::Server;

use crate::error::{Result, ServiceError};

pub fn open(settings: &GateSettings, root: &Path, secrets: &SecretFolder) -> Result<Store> {
    if let Some(server) = server(settings, root, secrets)? {
        return Ok(Store::open_postgres(server)?);
    }
    let path = root.join(&settings.store);
    files::create_folder(files::folder_of(&path), 0o700)
        .map_err(|cause| ServiceError::StoreFolder { path: path.clone(), cause })?;
    Ok(Store::open_sqlite(&path)?)
}

/// `None` when the store is a SQLite file.
pub fn server(settings: &GateSettings, root: &Path, secrets: &SecretFolder) -> Result<Option<Server>> {
    let Some(url) = settings.postgres_url() else { return Ok(None) };
    let ca_file = settings.store_ca_file.as_ref().map(|path| root.join(path));
    let tls = actiond_net::tls::client_config(true, ca_file.as_deref())?;
    let secrets = secrets.for_gate();
    let password = move || Ok(secrets.store_password()?);
    Ok(Some(Server::new(url, Box::new(password), tls)?))
}
