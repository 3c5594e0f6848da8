//! The secrets whose names are fixed, and which role needs each secret.

pub use actiond_core::connection::CONNECTION_KEY;

use crate::notify::Route;
use crate::settings::Settings;

pub const GRANT_KEY: &str = "grant_key";
pub const GRANT_PUBLIC_KEY: &str = "grant_public_key";
/// The secret that holds PostgreSQL's password, if it asks for one.
pub const STORE_PASSWORD: &str = "store_password";

impl Settings {
    pub fn gate_secrets(&self) -> impl Iterator<Item = &str> {
        let tls = self.gate.listeners().filter_map(|listener| Some(listener.tls?.key.as_str()));
        let sso = self.sso.iter().filter_map(|sso| sso.secret.as_deref());
        let advisor = self.advisor.iter().filter_map(|advisor| advisor.secret.as_deref());
        let routes = self.notify.iter().flat_map(Route::secret_names);
        tls.chain(sso).chain(advisor).chain(routes).chain([GRANT_KEY, STORE_PASSWORD])
    }

    pub fn executor_secrets(&self) -> impl Iterator<Item = &str> {
        let upstreams = self.upstreams.values().flat_map(|upstream| upstream.secrets());
        upstreams
            .chain([&self.executor.token, GRANT_PUBLIC_KEY])
            .chain(self.has_connections().then_some(CONNECTION_KEY))
    }

    /// Whether people connect their own accounts to any upstream.
    pub fn has_connections(&self) -> bool {
        self.upstreams.values().any(|upstream| upstream.user_oauth().is_some())
    }

    /// Every secret that something here names.
    pub fn secret_names(&self) -> Vec<&str> {
        let vault_tokens = self.secrets.values().filter_map(|source| source.vault.as_ref()?.token_secret.as_deref());
        self.executor_secrets().chain(self.gate_secrets()).chain(vault_tokens).collect()
    }
}
