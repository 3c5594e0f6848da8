//! Signed JSON, as the Standard Webhooks specification lays down.

use actiond_config::notify::{Route, Topic, Webhook};
use actiond_core::units::Timestamp;
use actiond_secrets::{SecretError, ServerSecrets};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use sha2::Sha256;

use super::channel::{Sent, Undelivered, http_client};
use super::message::Notification;

const KEY_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

pub(super) async fn send(
    route: &Route,
    channel: &Webhook,
    secrets: &ServerSecrets,
    notification: &Notification<'_>,
) -> Result<Sent, Undelivered> {
    // A program is told of every escalation, even a past one, but a reminder is only ever about now.
    if notification.topic() == Some(Topic::PendingTooLong) && notification.is_stale() {
        return Ok(Sent::Needless);
    }
    let notice = notification.notice;
    let mut data = json!(notice.facts.as_object().cloned().unwrap_or_default());
    data["url"] = json!(notification.link);
    data["proposal"] = json!(notification.proposal);
    if let Some(plan) = &notification.plan {
        // A receiver that knows nothing of plans still finds a proposal.
        let first = plan.steps.iter().find(|step| !step.detail.approvals.is_empty()).or(plan.steps.first());
        data["proposal"] = json!(first.map(|step| &step.detail));
        data["plan"] = json!(plan);
    }
    drop_kept_answers(&mut data["proposal"]);
    if let Some(Value::Array(steps)) = data.pointer_mut("/plan/steps") {
        steps.iter_mut().for_each(drop_kept_answers);
    }
    let body = json!({ "type": notice.topic, "timestamp": notice.happened_at, "data": data }).to_string();
    let seconds = Timestamp::now().0 / 1000;
    let request = http_client(route, channel.url.as_str())?
        .post(channel.url.clone())
        .header(CONTENT_TYPE, "application/json")
        .header("webhook-id", &notice.id)
        .header("webhook-timestamp", seconds)
        .header("webhook-signature", sign(&keys(channel, secrets)?, &format!("{}.{seconds}.{body}", notice.id)));
    let response = request.body(body).send().await?;
    match response.status() {
        status if status.is_success() => Ok(Sent::Delivered),
        StatusCode::GONE => Err(Undelivered::Gone),
        _ => Err(Undelivered::by_status("the receiver", &response)),
    }
}

/// There are several keys while one is being replaced.
pub(super) fn keys(channel: &Webhook, secrets: &ServerSecrets) -> Result<Vec<Hmac<Sha256>>, SecretError> {
    let form = "`whsec_` and 24 to 64 bytes in base64; `echo whsec_$(openssl rand -base64 32)` makes one";
    secrets.parse(&channel.secret, form, |text| text.split_whitespace().map(key).collect())
}

fn key(text: &str) -> Option<Hmac<Sha256>> {
    let bytes = BASE64_STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)).ok()?;
    Hmac::new_from_slice(&bytes).ok().filter(|_| KEY_BYTES.contains(&bytes.len()))
}

fn sign(keys: &[Hmac<Sha256>], content: &str) -> String {
    let signature = |key: &Hmac<Sha256>| {
        format!("v1,{}", BASE64_STANDARD.encode(key.clone().chain_update(content).finalize().into_bytes()))
    };
    keys.iter().map(signature).collect::<Vec<_>>().join(" ")
}

/// They may hold what the action's `result` keeps from everyone but reviewers.
fn drop_kept_answers(proposal: &mut Value) {
    let calls = proposal.get_mut("calls").and_then(Value::as_array_mut).into_iter().flatten();
    for call in calls.filter_map(Value::as_object_mut) {
        call.remove("answer");
    }
}
