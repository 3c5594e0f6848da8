//! Slack: a card for each escalated proposal, redrawn as it changes, with buttons that come back
//! through Socket Mode.

mod api;
mod card;
mod clicks;
mod socket;

use actiond_config::notify::{Route, Slack, Topic};
use actiond_gate::outbox::CARD_UPDATE;
use actiond_secrets::ServerSecrets;
use serde_json::{Value, json};

use self::api::Api;
pub(super) use self::api::check_tokens;
use self::card::{Card, receipt};
use super::channel::{Sent, Undelivered};
use super::message::{HISTORY, Notification};

pub(super) async fn send(
    route: &Route,
    channel: &Slack,
    secrets: &ServerSecrets,
    notification: &Notification<'_>,
) -> Result<Sent, Undelivered> {
    let is_update = notification.notice.topic == CARD_UPDATE;
    if notification.is_stale() || (is_update && notification.cards.is_empty()) {
        return Ok(Sent::Needless);
    }
    let api = Api::as_bot(route, channel, secrets)?;
    let is_card = is_update || notification.topic() == Some(Topic::Escalated);
    let decidable = card::Decidable::of(notification)
        .filter(|_| is_card && notification.is_pending() && channel.app_secret.is_some());
    let mut card = Card { message: notification.message(), link: &notification.link, decidable };
    let mut places = notification.cards.iter().filter_map(|receipt| receipt.split_once(' '));
    if is_update {
        for (channel, ts) in places {
            match draw(&api, "chat.update", json!({ "channel": channel, "ts": ts }), &card).await {
                // Someone has deleted it.
                Err(Undelivered::Slack(code)) if code == "message_not_found" => {}
                outcome => drop(outcome?),
            }
        }
        return Ok(Sent::Delivered);
    }
    let mut request = json!({ "channel": channel.channel, "unfurl_links": false, "unfurl_media": false });
    if let Some((_, ts)) = places.next_back().filter(|_| !is_card) {
        // The card above it has the rest. Only what needs someone is shown in the channel too.
        card.message.sections.retain(|section| section.title == HISTORY);
        request["thread_ts"] = ts.into();
        request["reply_broadcast"] = (notification.topic() != Some(Topic::Decided)).into();
    }
    let posted = draw(&api, "chat.postMessage", request, &card).await?;
    Ok(match (posted["channel"].as_str(), posted["ts"].as_str()) {
        (Some(channel), Some(ts)) if is_card => Sent::Card(receipt(channel, ts)),
        _ => Sent::Delivered,
    })
}

async fn draw(api: &Api, method: &str, mut request: Value, card: &Card<'_>) -> Result<Value, Undelivered> {
    request["text"] = card.notification().into();
    request["blocks"] = card.blocks(card::ROOM).into();
    match api.call(method, &request).await {
        // Slack does not publish its limit on a whole message. A short card is better than none.
        Err(Undelivered::Slack(code))
            if matches!(&*code, "msg_blocks_too_long" | "msg_too_long" | "invalid_blocks") =>
        {
            request["blocks"] = card.blocks(card::LITTLE_ROOM).into();
            api.call(method, &request).await
        }
        outcome => outcome,
    }
}
