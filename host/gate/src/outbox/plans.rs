//! Notices about a plan as a whole: one asks people, and one says what they decided.

use std::collections::BTreeSet;

use actiond_config::notify::{Route, Topic};
use actiond_core::audit::{Entry, Event, PlanMark};
use actiond_core::digest::Digest;
use actiond_core::proposal::State;
use actiond_store::outbox::Notice;
use actiond_store::{Store, StoreError, StoredPlan};
use serde_json::json;

use super::blank::{CARD_UPDATE, notice};

pub(super) async fn notices_of(
    entry: &Entry,
    mark: &PlanMark,
    routes: &[Route],
    store: &Store,
) -> Result<Vec<Notice>, StoreError> {
    let Some(StoredPlan { plan, steps, .. }) = store.plan(&mark.plan).await? else { return Ok(Vec::new()) };
    if !steps.iter().any(|step| step.proposal.was_escalated()) {
        return Ok(Vec::new());
    }
    let topics: &[Topic] = match mark.plan_state {
        State::Pending => &[Topic::Escalated, Topic::PendingTooLong],
        _ if mark.was_pending => &[Topic::Decided],
        _ => &[],
    };
    // People are asked again when the plan is paused, or asks others, but not for each approval or skip.
    let demands: BTreeSet<_> = plan.demands.iter().map(|it| (&it.approvers, it.quorum)).collect();
    let has_been_paused = matches!(entry.event(), Event::PlanHeld(_)) && !mark.was_pending;
    let cause = |topic: Topic| match topic {
        _ if has_been_paused || topic == Topic::Decided => format!("{topic} {}", entry.seq),
        Topic::Escalated => format!("{topic} {} {}", plan.id, Digest::of_json(&json!(demands))),
        _ => format!("{topic} {}", plan.id),
    };
    let facts = json!({ "actor": entry.actor, "state": mark.plan_state, "scope": null, "plan_id": plan.id });
    let mut notices = Vec::new();
    for route in routes.iter().filter(|route| route.covers_agent(Some(&plan.agent))) {
        let about = |topic: &str, cause, at| Notice {
            cause,
            proposal_id: Some(plan.id.clone()),
            facts: facts.clone(),
            ..notice(route, topic, at)
        };
        if route.slack.is_some() && !matches!(entry.event(), Event::PlanProposed(_)) {
            notices.push(about(CARD_UPDATE, format!("{CARD_UPDATE} {}", entry.seq), entry.at));
        }
        for &topic in topics.iter().filter(|topic| route.wants(**topic) && route.covers(&plan.demands)) {
            let at = if topic == Topic::PendingTooLong { entry.at + route.pending_after.0 } else { entry.at };
            let addressed = |recipient| Notice { recipient, ..about(&topic.to_string(), cause(topic), at) };
            notices.extend(route.recipients().into_iter().map(addressed));
        }
    }
    Ok(notices)
}
