//! What the routes and notifications of one gate share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use actiond_gate::Gate;
use actiond_secrets::ServerSecrets;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::allowance::Allowance;
use crate::issuer_keys::IssuerKeys;
use crate::monitor::meters::Meters;
use crate::sign_on_discovery::Discovery;

pub struct Server {
    pub(crate) gate: Arc<Gate>,
    pub(crate) secrets: ServerSecrets,
    pub(crate) issuer_keys: Arc<IssuerKeys>,
    pub(crate) sso_discovery: Discovery,
    pub(crate) meters: Arc<Meters>,
    pub(crate) failed_logins: FailedLogins,
    /// Why Slack's buttons do not work just now, by route.
    pub(crate) socket_faults: Mutex<BTreeMap<String, String>>,
    /// By agent.
    pub(crate) oversize_readers: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>>,
    pub(crate) stopping: CancellationToken,
}

/// Each kind has its own allowance, so that a flood of one does not hide the other from the log.
#[derive(Default)]
pub(crate) struct FailedLogins {
    pub tokens: Allowance,
    pub sign_ons: Allowance,
    pub total: AtomicU64,
}

impl Server {
    /// `review_address` is the one that the listener got, which the settings do not give when its port is 0.
    pub fn new(
        gate: Arc<Gate>,
        secrets: ServerSecrets,
        review_address: SocketAddr,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        gate.note_review_address(review_address);
        let meters = Arc::new(Meters::default());
        gate.observe(meters.clone());
        Arc::new(Self {
            issuer_keys: Arc::new(IssuerKeys::new(gate.clone())),
            gate,
            secrets,
            sso_discovery: Discovery::default(),
            meters,
            failed_logins: FailedLogins::default(),
            socket_faults: Mutex::default(),
            oversize_readers: Mutex::default(),
            stopping,
        })
    }
}
