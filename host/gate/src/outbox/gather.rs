//! Turns entries of the audit chain into notices. The cursor moves in the transaction that stores
//! them, so a crash neither loses nor repeats one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::notify::{Route, Topic};
use actiond_core::audit::{Entry, Event};
use actiond_core::digest::Digest;
use actiond_core::outcome::ErrorCode;
use actiond_core::policy::Escalation;
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;
use actiond_store::audit::Link;
use actiond_store::outbox::Notice;
use actiond_store::{Store, StoreError};
use serde_json::json;

use super::blank::{CARD_UPDATE, notice};
use crate::{Gate, Refusal};

/// The store is polled, because another gate may have written to it.
pub const POLL: Duration = Duration::from_millis(200);

const PAGE: usize = 256;
const KEEP: Duration = Duration::from_secs(7 * 86_400);
const TIDY_EVERY: Duration = Duration::from_secs(3600);
/// An agent can name unknown actions as fast as it likes, so it is reported once in this time.
const UNKNOWN_ACTION_WINDOW_MS: i64 = 10 * 60_000;

impl Gate {
    /// Marks the point from which routes are told of things. Call it before anything can happen.
    pub(crate) async fn align_outbox(&self) -> Result<(), Refusal> {
        let wanted = !self.snapshot().settings.notify.is_empty();
        match (wanted, self.store.outbox_cursor().await?) {
            (true, None) => Ok(self.store.open_outbox().await?),
            (false, Some(_)) => Ok(self.store.close_outbox().await?),
            _ => Ok(()),
        }
    }

    /// Fills the outbox for as long as it is polled.
    pub async fn follow_chain(self: Arc<Self>) {
        let mut tidied: Option<Instant> = None;
        loop {
            if tidied.is_none_or(|at| at.elapsed() > TIDY_EVERY) && self.tidy_outbox().await.is_ok_and(|it| it < PAGE) {
                tidied = Some(Instant::now());
            }
            // A fault has been logged, and the next round tries again.
            match self.gather().await {
                Ok(PAGE) => {}
                Ok(_) => tokio::time::sleep(POLL).await,
                Err(_) => tokio::time::sleep(POLL * 10).await,
            }
        }
    }

    async fn tidy_outbox(&self) -> Result<usize, StoreError> {
        let settings = self.snapshot().settings.clone();
        let routes: Vec<_> = settings.notify.iter().map(|route| route.name.as_str()).collect();
        self.store.forget_notices(self.now() - KEEP, &routes, PAGE).await
    }

    /// Returns how many entries it has passed.
    async fn gather(&self) -> Result<usize, Refusal> {
        let settings = self.snapshot().settings.clone();
        let Some(cursor) = self.store.outbox_cursor().await? else { return self.align_outbox().await.map(|()| 0) };
        let links = self.store.audit_after(cursor, PAGE).await?;
        let mut notices = Vec::new();
        for link in &links {
            match notices_of(link, &settings.notify, &self.store).await {
                Ok(found) => notices.extend(found),
                // One damaged entry must not silence all that come after it.
                Err(error @ StoreError::Corrupt(_)) => tracing::error!(link.seq, %error, "an entry was passed over"),
                Err(error) => return Err(error.into()),
            }
        }
        if let Some(last) = links.last() {
            self.store.enqueue(cursor, last.seq, notices).await?;
        }
        Ok(links.len())
    }
}

async fn notices_of(link: &Link, routes: &[Route], store: &Store) -> Result<Vec<Notice>, StoreError> {
    let entry = link.parse()?;
    if let Some(mark) = entry.event().plan_mark() {
        return super::plans::notices_of(&entry, mark, routes, store).await;
    }
    let mut topics = topics_of(&entry);
    topics.retain(|topic| routes.iter().any(|route| route.wants(*topic)));
    let may_redraw = may_change_a_card(&entry) && routes.iter().any(|route| route.slack.is_some());
    let proposal = match &entry.proposal_id {
        Some(id) if may_redraw || !topics.is_empty() => store.proposal(id).await?.map(|outline| outline.proposal),
        _ => None,
    };
    let escalations = proposal.as_ref().map_or(&[][..], |proposal| &proposal.escalations);
    // What policy allowed by itself can expire or be cancelled too, but nobody was asked about it.
    let was_escalated = proposal.as_ref().is_some_and(|it| it.was_escalated() && it.plan.is_none());
    // People are asked about a plan as a whole, and never about one of its steps.
    if proposal.as_ref().is_some_and(|it| it.plan.is_some()) {
        topics.retain(|topic| !matches!(topic, Topic::Escalated | Topic::PendingTooLong));
    }
    if !was_escalated {
        topics.retain(|topic| *topic != Topic::Decided);
    }
    let paused_agent = entry.facts.get("scope").and_then(|scope| scope.as_str()?.strip_prefix("agent:"));
    let agent = proposal.as_ref().map(|proposal| proposal.intent.agent.as_str()).or(paused_agent);
    // Nothing says which agent's a user is, or whose a proposal was once retention has removed it.
    let is_of_user =
        entry.facts.get("scope").and_then(|scope| scope.as_str()).is_some_and(|it| it.starts_with("user:"));
    let is_unclaimed = is_of_user || (entry.proposal_id.is_some() && proposal.is_none());
    // A later entry asks people only while there is still something to ask.
    let is_pending = proposal.as_ref().is_some_and(|proposal| proposal.state == State::Pending);
    if !is_pending && matches!(entry.event(), Event::Edited { .. } | Event::Approved { .. } | Event::Rejudged { .. }) {
        topics.retain(|topic| *topic != Topic::Escalated);
    }
    let mut facts =
        json!({ "actor": entry.actor, "state": entry.facts.get("state"), "scope": entry.facts.get("scope") });
    if topics.contains(&Topic::Paused) {
        facts["note"] = store.audit_content(link.seq).await?.note.into();
    }
    let mut notices = Vec::new();
    for route in routes.iter().filter(|route| route.covers_agent(agent) && !(is_unclaimed && route.agents.is_some())) {
        let about = |topic: &str, cause: String, at: Timestamp| Notice {
            cause: format!("{topic} {cause}"),
            proposal_id: entry.proposal_id.clone(),
            facts: facts.clone(),
            ..notice(route, topic, at)
        };
        // A card must not look open, even if an edit has since sent the proposal to other people.
        if may_redraw && route.slack.is_some() && was_escalated {
            notices.push(about(CARD_UPDATE, entry.seq.to_string(), entry.at));
        }
        for topic in topics.iter().filter(|topic| route.wants(**topic) && route.covers(escalations)) {
            let at = if *topic == Topic::PendingTooLong { entry.at + route.pending_after.0 } else { entry.at };
            let addressed =
                |recipient| Notice { recipient, ..about(&topic.to_string(), cause(*topic, &entry, escalations), at) };
            notices.extend(route.recipients().into_iter().map(addressed));
        }
    }
    Ok(notices)
}

fn topics_of(entry: &Entry) -> Vec<Topic> {
    use Event::*;
    let event = entry.event();
    let mut topics = match (&event, entry.state()) {
        // Policy is applied again to an edit or an approval, which can bring in other people.
        (
            Proposed { .. }
            | Edited { .. }
            | Approved { .. }
            | Rejudged { .. }
            | GrantRefused { .. }
            | FactsChanged { .. },
            Some(State::Pending),
        ) => vec![Topic::Escalated, Topic::PendingTooLong],
        (Proposed { action_digest: None, .. }, Some(State::Blocked)) => vec![Topic::UnknownAction],
        (
            Reported(_)
            | ExecutorLost(_)
            | RetryRefused
            | GrantRefused { .. }
            | Expired
            | Blocked { .. }
            | Restored { .. },
            Some(State::Unknown),
        ) => vec![Topic::Unknown],
        (Approved { .. } | Denied { .. } | Expired | Cancelled | Blocked { .. }, _) => vec![Topic::Decided],
        (Paused { .. }, _) => vec![Topic::Paused],
        (Resumed { .. }, _) => vec![Topic::Resumed],
        _ => Vec::new(),
    };
    if event.attempt_end().is_some_and(|end| end.attempt_code == Some(ErrorCode::ScopeViolation)) {
        topics.push(Topic::ScopeViolation);
    }
    let can_end_it = matches!(
        event,
        Proposed { .. }
            | Denied { .. }
            | Expired
            | Cancelled
            | Blocked { .. }
            | Reported(_)
            | ReportedLate(_)
            | ExecutorLost(_)
            | RetryRefused
            | GrantRefused { .. }
            | Restored { .. }
            | Resolved { .. }
            | LeftOut
    );
    if can_end_it && entry.state().is_some_and(State::has_ended) {
        topics.push(Topic::Ended);
    }
    topics
}

fn may_change_a_card(entry: &Entry) -> bool {
    let changes_nothing = matches!(
        entry.event(),
        Event::Proposed { .. }
            | Event::Claimed { .. }
            | Event::ReviewRefused { .. }
            | Event::ReportRefused { .. }
            | Event::EditPreviewed { .. }
            | Event::UndoRequested
            | Event::StandingUsed { .. }
    );
    entry.proposal_id.is_some() && !changes_nothing
}

fn cause(topic: Topic, entry: &Entry, escalations: &[Escalation]) -> String {
    let id = entry.proposal_id.as_deref().unwrap_or_default();
    // People are asked once for each round, and an unused grant or a change of facts starts a new one.
    let starts_a_round = matches!(entry.event(), Event::GrantRefused { .. } | Event::FactsChanged { .. });
    match topic {
        // They are asked again if the demands change, since a route that heard of it as anyone's may now be needed.
        Topic::Escalated if !starts_a_round => {
            let demands: BTreeSet<_> = escalations.iter().map(|it| (&it.approvers, it.quorum)).collect();
            format!("{id} {}", Digest::of_json(&json!(demands)))
        }
        Topic::PendingTooLong if !starts_a_round => id.into(),
        // One that ends `unknown` ends again when that is settled.
        Topic::Ended => format!("{id} {}", entry.state().map_or("", State::as_str)),
        Topic::UnknownAction => format!("{} {}", entry.actor, entry.at.0 / UNKNOWN_ACTION_WINDOW_MS),
        _ => entry.seq.to_string(),
    }
}
