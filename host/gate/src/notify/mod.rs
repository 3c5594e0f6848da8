//! Notifications. The audit chain is followed into an outbox, from which each route sends by itself,
//! so a slow or broken channel holds up neither a proposal nor another channel.

mod channel;
mod check;
mod deliver;
mod email;
mod gather;
mod message;
mod slack;
pub mod status;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actiond_config::notify::Route;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::channel::Undelivered;
pub use self::check::check_route;
use crate::{Gate, Refusal};

/// The store is polled, because another gate may have written to it.
const POLL: Duration = Duration::from_millis(200);

/// Why Slack's buttons do not work just now, by route.
#[derive(Default)]
pub(crate) struct SocketFaults(Mutex<BTreeMap<String, String>>);

impl Gate {
    /// Marks the point from which routes are told of things. Call it before anything can happen.
    pub async fn align_outbox(&self) -> Result<(), Refusal> {
        let wanted = !self.snapshot().settings.notify.is_empty();
        if wanted != self.store.read(|reader| reader.outbox_cursor()).await?.is_some() {
            self.store.write(move |tx| if wanted { tx.open_outbox() } else { tx.close_outbox() }).await?;
        }
        Ok(())
    }

    /// Runs until the gate stops, and lets a send in progress finish. With no route it only waits.
    pub async fn notify(self: Arc<Self>) {
        let mut snapshots = self.installation.subscribe();
        while !self.stopping.is_cancelled() {
            let routes = snapshots.borrow_and_update().settings.notify.clone();
            let (tasks, stop) = (TaskTracker::new(), self.stopping.child_token());
            self.start_routes(&routes, &tasks, &stop);
            let changed = async { snapshots.wait_for(|snapshot| snapshot.settings.notify != routes).await.is_ok() };
            stop.run_until_cancelled(changed).await;
            stop.cancel();
            tasks.close();
            tasks.wait().await;
        }
    }

    fn start_routes(self: &Arc<Self>, routes: &[Route], tasks: &TaskTracker, stop: &CancellationToken) {
        self.socket_faults.0.lock().clear();
        if routes.is_empty() {
            return;
        }
        tasks.spawn(stop.clone().run_until_cancelled_owned(self.clone().follow_chain()));
        // Slack hands each click to any one of an app's connections, so its routes share one.
        let mut apps: BTreeMap<_, Vec<Route>> = BTreeMap::new();
        for route in routes {
            if let Err(fault) = check_route(route, &self.secrets) {
                tracing::warn!(route = route.name, %fault, "a notification route cannot send");
            }
            tasks.spawn(self.clone().deliver(route.clone(), stop.clone()));
            if let Some(app) = route.slack.as_ref().and_then(|it| Some((it.base_url(), it.app_secret.as_ref()?))) {
                apps.entry(app).or_default().push(route.clone());
            }
        }
        for routes in apps.into_values() {
            tasks.spawn(stop.clone().run_until_cancelled_owned(self.clone().listen_to_slack(routes)));
        }
    }
}
