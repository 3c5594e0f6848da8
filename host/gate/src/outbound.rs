//! Requests that the gate itself makes, to addresses that the operator has named.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use actiond_config::settings::Settings;
use actiond_net::{NetError, client_builder};
use parking_lot::Mutex;
use url::Url;

/// Pooled clients, by whether they use TLS and what else they trust. A reload starts afresh.
#[derive(Default)]
pub(crate) struct Clients(Mutex<(Weak<Settings>, HashMap<Trust, reqwest::Client>)>);

type Trust = (bool, Option<PathBuf>);

impl Clients {
    pub fn get(
        &self,
        settings: &Arc<Settings>,
        url: &Url,
        ca_file: Option<PathBuf>,
    ) -> Result<reqwest::Client, NetError> {
        let settings = Arc::downgrade(settings);
        let mut clients = self.0.lock();
        if !clients.0.ptr_eq(&settings) {
            *clients = (settings, HashMap::new());
        }
        let trust = (url.scheme() == "https", ca_file);
        if let Some(client) = clients.1.get(&trust) {
            return Ok(client.clone());
        }
        let builder = client_builder(trust.0, trust.1.as_deref())?.pool_idle_timeout(std::time::Duration::from_secs(4));
        Ok(clients.1.entry(trust).or_insert(builder.build().map_err(NetError::from)?).clone())
    }
}
