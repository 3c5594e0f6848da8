//! Opens the store that the settings name.

use std::path::Path;

use actiond_config::files;
use actiond_config::settings::GateSettings;
use actiond_secrets::Secrets;
use actiond_store::postgres::{Server, root_certificate};
use actiond_store::{Store, StoreError};

use crate::error::{Result, ServiceError};

pub async fn open(settings: &GateSettings, root: &Path, secrets: &Secrets) -> Result<Store> {
    if let Some(server) = server(settings, root, secrets)? {
        return Ok(Store::open_postgres(server).await?);
    }
    let path = root.join(&settings.store);
    files::create_folder(files::folder_of(&path), 0o700)
        .map_err(|cause| ServiceError::StoreFolder { path: path.clone(), cause })?;
    Ok(Store::open_sqlite(&path)?)
}

/// `None` when the store is a SQLite file.
pub fn server(settings: &GateSettings, root: &Path, secrets: &Secrets) -> Result<Option<Server>> {
    let Some(url) = settings.postgres_url() else { return Ok(None) };
    // As in libpq, `sslrootcert` is then the only issuer that is trusted.
    let only_root = root_certificate(url).map(|path| root.join(path));
    let ca_file = settings.store_ca_file.as_ref().map(|path| root.join(path));
    if only_root.is_some() && ca_file.is_some() {
        let why = "`store` has `sslrootcert`, and `store_ca_file` is set too; keep one of them";
        return Err(StoreError::CannotOpen(why.into()).into());
    }
    let tls = actiond_net::tls::client_config(only_root.is_none(), only_root.or(ca_file).as_deref())?;
    let secrets = secrets.for_gate();
    let password = move || Ok(secrets.store_password()?);
    Ok(Some(Server::new(url, Box::new(password), tls)?))
}
