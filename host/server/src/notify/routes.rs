//! Runs the routes that the settings name, and starts afresh when those change.

use std::collections::BTreeMap;
use std::sync::Arc;

use actiond_config::notify::Route;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::check::check_route;
use crate::Server;

impl Server {
    /// Runs until the gate stops, and lets a send in progress finish. With no route it only waits.
    pub async fn notify(self: Arc<Self>) {
        let mut snapshots = self.gate.subscribe();
        while !self.stopping.is_cancelled() {
            let routes = snapshots.borrow_and_update().settings.notify.clone();
            let tasks = TaskTracker::new();
            let stop = self.stopping.child_token();
            self.start_routes(&routes, &tasks, &stop);
            let changed = async { snapshots.wait_for(|snapshot| snapshot.settings.notify != routes).await.is_ok() };
            stop.run_until_cancelled(changed).await;
            stop.cancel();
            tasks.close();
            tasks.wait().await;
        }
    }

    fn start_routes(self: &Arc<Self>, routes: &[Route], tasks: &TaskTracker, stop: &CancellationToken) {
        self.socket_faults.lock().clear();
        if routes.is_empty() {
            return;
        }
        tasks.spawn(stop.clone().run_until_cancelled_owned(self.gate.clone().follow_chain()));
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
