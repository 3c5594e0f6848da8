//! Sends one route's notices, one at a time, and tries again those that fail.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::notify::Route;
use actiond_core::text::{Inert, excerpt};
use actiond_core::units::Timestamp;
use actiond_gate::Refusal;
use actiond_gate::outbox::{DeliveryResult, Notice, POLL};
use tokio_util::sync::CancellationToken;

use super::channel::{PATIENCE, Sent, Undelivered};
use super::message::Notification;
use super::{email, slack, webhook};
use crate::Server;

/// Outlasts any attempt, so that no other gate sends the same notice meanwhile.
const LEASE: Duration = PATIENCE.saturating_mul(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10 * 60);

impl Server {
    pub(super) async fn deliver(self: Arc<Self>, route: Route, stop: CancellationToken) {
        while !stop.is_cancelled() {
            // A fault has been logged, and the notice is still in the outbox.
            if !self.deliver_next(&route).await.unwrap_or(false) {
                stop.run_until_cancelled(tokio::time::sleep(POLL)).await;
            }
        }
    }

    /// Says whether there was one.
    async fn deliver_next(&self, route: &Route) -> Result<bool, Refusal> {
        let Some(leased) = self.gate.lease_notice(&route.name, LEASE).await? else { return Ok(false) };
        let notice = &leased.notice;
        let outcome = self.attempt(route, notice).await;
        let now = self.gate.now();
        let quiet = outcome.as_ref().err().map(Undelivered::retry_after).unwrap_or_default();
        let result = delivery_result(notice, outcome, now, notice.happened_at + route.give_up_after.0);
        let notice = notice.clone();
        self.gate.settle_notice(leased, result.clone(), now + quiet).await?;
        log(&notice, &result);
        Ok(true)
    }

    pub(super) async fn attempt(&self, route: &Route, notice: &Notice) -> Result<Sent, Undelivered> {
        let send = async {
            let notification = self.notification(notice).await?;
            let secrets = self.secrets.clone();
            match (&route.slack, &route.email, &route.webhook) {
                (Some(channel), ..) => slack::send(route, channel, &secrets, &notification).await,
                (_, Some(channel), _) => email::send(route, channel, &secrets, &notification).await,
                (.., Some(channel)) => webhook::send(route, channel, &secrets, &notification).await,
                _ => Ok(Sent::Needless),
            }
        };

        tokio::time::timeout(PATIENCE, send).await.unwrap_or(Err(Undelivered::Timeout))
    }

    async fn notification<'a>(&self, notice: &'a Notice) -> Result<Notification<'a>, Refusal> {
        let Some(id) = notice.proposal_id.clone() else {
            return Ok(Notification {
                notice,
                proposal: None,
                plan: None,
                cards: Vec::new(),
                link: self.gate.link_to("/"),
            });
        };
        if notice.facts["plan_id"].is_string() {
            let plan = self.gate.plan_detail(None, self.gate.find_plan(&id).await?);
            let link = self.gate.link_to(&format!("/plans/{id}"));
            return Ok(Notification {
                notice,
                proposal: None,
                plan: Some(plan),
                cards: self.gate.receipts(notice.route.clone(), id).await?,
                link,
            });
        }
        let link = self.gate.link_to(&format!("/proposals/{id}"));
        let proposal = self.gate.detail(self.gate.find(&id).await?);
        Ok(Notification {
            notice,
            proposal: Some(proposal),
            plan: None,
            cards: self.gate.receipts(notice.route.clone(), id).await?,
            link,
        })
    }
}

fn delivery_result(
    notice: &Notice,
    outcome: Result<Sent, Undelivered>,
    now: Timestamp,
    deadline: Timestamp,
) -> DeliveryResult {
    let failure = match outcome {
        Ok(Sent::Delivered) => return DeliveryResult::Sent { receipt: None },
        Ok(Sent::Card(receipt)) => return DeliveryResult::Sent { receipt: Some(receipt) },
        Ok(Sent::Needless) => return DeliveryResult::Skipped,
        Err(failure) => failure,
    };
    let error = Inert(&excerpt(&failure.to_string(), 500)).to_string();
    if matches!(failure, Undelivered::Gone) || now >= deadline {
        return DeliveryResult::Failed { error };
    }
    let backoff = Duration::from_secs(1 << notice.attempts.clamp(0, 16)).min(LONGEST_BACKOFF);
    DeliveryResult::Retry { error, at: now + backoff.max(failure.retry_after()) }
}

fn log(notice: &Notice, delivery_result: &DeliveryResult) {
    let Notice { route, topic: event, proposal_id, .. } = notice;
    let attempt = notice.attempts + 1;
    match delivery_result {
        DeliveryResult::Sent { .. } => tracing::info!(route, event, proposal_id, attempt, "notification sent"),
        DeliveryResult::Skipped => {}
        DeliveryResult::Retry { error, at } => {
            tracing::warn!(route, event, proposal_id, attempt, error, next = %at, "notification failed");
        }
        DeliveryResult::Failed { error } => {
            tracing::error!(route, event, proposal_id, attempt, error, "notification given up")
        }
    }
}
