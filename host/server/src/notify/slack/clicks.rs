//! A click on Approve or Deny. It goes through the same checks as a decision made anywhere else.

use std::sync::Arc;

use actiond_config::notify::Route;
use actiond_core::people::Person;
use actiond_core::standing::StandingWish;
use actiond_core::text::Inert;
use actiond_gate::outbox::POLL;
use actiond_gate::requests::{Approve, ApprovePlan, Deny, DenyPlan};
use actiond_gate::{Code, Refusal, Reviewer};
use serde_json::{Value, json};

use super::api::Api;
use super::card::{APPROVE, APPROVE_STANDING, DENY, receipt, short_section};
use crate::Server;
use crate::notify::channel::{PATIENCE, Undelivered};

/// A card can be clicked a moment before the store knows where it is.
const LOOKS_FOR_A_CARD: usize = 10;

struct Click<'a> {
    approves: bool,
    user: &'a str,
    channel: &'a str,
    ts: &'a str,
    /// For a plan, these two are its id and its hash.
    proposal_id: &'a str,
    intent_hash: &'a str,
    facts_hash: Option<&'a str>,
    /// Present if it also gives a standing approval.
    terms_hash: Option<&'a str>,
}

impl<'a> Click<'a> {
    /// Absent for anything else, such as a click on the link.
    fn read(payload: &'a Value) -> Option<Self> {
        let text = |pointer| payload.pointer(pointer)?.as_str();
        let button = text("/actions/0/action_id").filter(|id| [APPROVE, APPROVE_STANDING, DENY].contains(id))?;
        let mut value = text("/actions/0/value")?.split(' ');
        let terms_hash = if button == APPROVE_STANDING { Some(value.next()?) } else { None };
        let user = text("/user/id")?;
        let channel = text("/container/channel_id")?;
        let ts = text("/container/message_ts")?;
        (payload["type"] == "block_actions").then_some(Self {
            approves: button != DENY,
            terms_hash,
            user,
            channel,
            ts,
            proposal_id: value.next()?,
            intent_hash: value.next()?,
            facts_hash: value.next(),
        })
    }
}

impl Server {
    /// A decision shows on the card, which the outbox redraws. A refusal is told only to whoever clicked.
    pub(super) async fn answer_click(self: Arc<Self>, routes: Arc<[Route]>, envelope: Value) {
        let Some(click) = Click::read(&envelope["payload"]) else { return };
        let user = click.user;
        let proposal_id = click.proposal_id;
        let Err(refusal) = self.decide_by_click(&routes, &click).await else {
            return tracing::info!(user, proposal_id, approves = click.approves, "decided in Slack");
        };
        tracing::warn!(user, proposal_id, why = refusal.detail, "a click in Slack was refused");
        if let Ok(Err(failure)) = tokio::time::timeout(PATIENCE, self.tell_clicker(&routes, &click, &refusal)).await {
            tracing::warn!(user, error = %failure, "a refusal could not be shown in Slack");
        }
    }

    async fn decide_by_click(self: &Arc<Self>, routes: &Arc<[Route]>, click: &Click<'_>) -> Result<(), Refusal> {
        let reviewer = self.slack_reviewer(click.user)?;
        let plan = self.gate.glance_at_plan(click.proposal_id).await;
        let (id, is_plan) = match plan {
            Ok(whole) => (whole.plan.id, true),
            Err(refusal) if refusal.code == Code::NotFound => (self.gate.find(click.proposal_id).await?.id, false),
            Err(fault) => return Err(fault),
        };
        // Another message could carry the same button under words of someone else's choosing.
        if !self.posted_card(routes, &id, receipt(click.channel, click.ts)).await? {
            return Err(Refusal::new(
                Code::Forbidden,
                "this message is not the gate's card for it; decide on its page",
            ));
        }
        let parse = |hash: &str| hash.parse().map_err(|why| Refusal::new(Code::InvalidRequest, why));
        let intent_hash = parse(click.intent_hash)?;
        if is_plan && click.approves {
            return self
                .gate
                .approve_plan(reviewer, id, ApprovePlan { plan_hash: intent_hash, note: None, skip: None })
                .await
                .map(drop);
        } else if is_plan {
            return self
                .gate
                .deny_plan(reviewer, id, DenyPlan { plan_hash: Some(intent_hash), note: None })
                .await
                .map(drop);
        }
        let facts_hash = click.facts_hash.map(parse).transpose()?;
        if !click.approves {
            let denial = Deny { intent_hash: Some(intent_hash), facts_hash, note: None };
            return self.gate.deny(reviewer, id, denial).await.map(drop);
        }
        let terms_hash = click.terms_hash.map(parse).transpose()?;
        let standing = terms_hash.map(|_| StandingWish { terms_hash, ..StandingWish::default() });
        self.gate
            .approve(reviewer, id, Approve { intent_hash, facts_hash, note: None, params: None, standing })
            .await
            .map(drop)
    }

    fn slack_reviewer(&self, user: &str) -> Result<Reviewer, Refusal> {
        let snapshot = self.gate.snapshot();
        let found = snapshot.settings.approvers.iter().find(|(_, it)| it.slack_user.as_deref() == Some(user));
        found.and_then(|(name, _)| snapshot.settings.people.reviewer(&Person::named(name))).ok_or_else(|| {
            let advice = format!("an operator can add `slack_user = \"{user}\"` to your entry in the settings");
            Refusal::new(Code::Forbidden, format!("your Slack account belongs to no approver; {advice}"))
        })
    }

    async fn posted_card(&self, routes: &Arc<[Route]>, proposal_id: &str, card: String) -> Result<bool, Refusal> {
        for _ in 0..LOOKS_FOR_A_CARD {
            for route in routes.iter() {
                if self.gate.receipts(route.name.clone(), proposal_id.into()).await?.contains(&card) {
                    return Ok(true);
                }
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(false)
    }

    async fn tell_clicker(&self, routes: &[Route], click: &Click<'_>, refusal: &Refusal) -> Result<(), Undelivered> {
        let Some((route, channel)) = routes.iter().find_map(|it| Some((it, it.slack.as_ref()?))) else { return Ok(()) };
        let blocks = [short_section(&format!("Your click was not counted: {}.", Inert(&refusal.detail)))];
        let message = json!({ "channel": click.channel, "user": click.user, "text": "Your click was not counted", "blocks": blocks });
        Api::as_bot(route, channel, &self.secrets)?.call("chat.postEphemeral", &message).await?;
        Ok(())
    }
}
