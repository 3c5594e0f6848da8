//! Secrets from Vault. Each is kept in memory from its first use, and read again in the background.

mod cached;
mod error;
mod session;
mod wanted;

use std::sync::Arc;

use actiond_config::settings::Settings;
use parking_lot::Mutex;

use self::cached::Cached;
pub(crate) use self::error::VaultError;
use self::session::Session;
pub(crate) use self::wanted::Wanted;

/// The secrets that this process has asked for. A role never asks for another's.
#[derive(Default)]
pub(crate) struct Vaults(Mutex<Followed>);

#[derive(Default)]
struct Followed {
    settings: std::sync::Weak<Settings>,
    entries: Vec<(Wanted, Arc<Session>, Arc<Cached>)>,
}

impl Vaults {
    pub fn follow(&self, settings: &Arc<Settings>, wanted: Wanted) -> Arc<Cached> {
        let mut followed = self.0.lock();
        // What a reload leaves as it was keeps its value, so a reload during an outage loses nothing.
        if !followed.settings.ptr_eq(&Arc::downgrade(settings)) {
            followed.settings = Arc::downgrade(settings);
            followed.entries.retain(|(known, ..)| known.is_in(settings));
        }
        if let Some((.., cached)) = followed.entries.iter().find(|(known, ..)| known.secret == wanted.secret) {
            return cached.clone();
        }
        let shared = followed.entries.iter().find(|(known, ..)| known.logs_in_like(&wanted));
        let session = shared.map_or_else(|| Session::new(wanted.clone()), |(_, session, _)| session.clone());
        let cached = Arc::new(Cached::start(wanted.secret.clone(), session.clone()));
        followed.entries.push((wanted, session, cached.clone()));
        cached
    }
}
