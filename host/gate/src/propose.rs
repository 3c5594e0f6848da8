//! What an agent can do: propose, and cancel.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_core::audit::{Actor, Content, Event, Record};
use actiond_core::digest::Digest;
use actiond_core::lifecycle::{self, Advice, Command, Reply, Submission};
use actiond_core::lookup::Reading;
use actiond_core::proposal::{Proposal, State};
use actiond_core::refusal::Refused;
use actiond_core::text::excerpt;
use actiond_core::weight::Weight;
use actiond_store::{Basis, Change, Inquiry, Situation, StoreError};

use crate::change::{Case, MOST_TRIES, detached, detached_apart_if, inquiry, new_id};
use crate::computing::Payer;
use crate::requests::Propose;
use crate::watch::{Proposed, check_owner};
use crate::{Caller, Code, Gate, Refusal};

const LONGEST_TARGET: usize = 1000;

/// Who asked for what, and how a repeat of it is recognised.
struct Asked {
    caller: Caller,
    action: String,
    /// The idempotency key, and the hash of the request that came with it.
    key: Option<(String, Digest)>,
    /// Whether an open proposal with the same intent stands for it.
    match_intent: bool,
    draft: Result<Arc<Proposal>, Refused>,
    /// The draft's intent hash under the gate's other keys, where that depends on the key.
    other_hashes: Vec<Digest>,
    is_large: bool,
}

pub(crate) fn overloaded() -> Refusal {
    let detail = "the gate is overloaded, at its `backlog` limit; nothing was stored, so try again shortly";
    Refusal::new(Code::Unavailable, detail).retry_after(Duration::from_secs(1))
}

/// Refuses an action whose manifest does not load.
pub(crate) fn check_available(
    submission: &mut Submission,
    caller: &Caller,
    snapshot: &Snapshot,
) -> Result<(), Refused> {
    let action = &submission.action;
    if snapshot.action(action).is_some() {
        return Ok(());
    }
    let refused = &snapshot.catalog.refused;
    // A manifest that does not load cannot say which parameters are sensitive.
    if refused.iter().any(|refused| refused.action.as_ref().is_none_or(|name| name == action)) {
        submission.params = serde_json::json!({});
    }
    if caller.may_use(action) && refused.iter().any(|refused| refused.name() == Some(action)) {
        return Err(Refused::ActionUnavailable(action.clone()));
    }
    Ok(())
}

fn weight(request: &Propose) -> Weight {
    let evidence = request.evidence.iter().flatten().flat_map(|it| [&it.source, &it.text]);
    let texts = evidence.chain(&request.reason).chain(&request.target);
    texts.fold(Weight::of(&request.params), |sum, text| sum + Weight { bytes: text.len(), values: 1 })
}

impl Gate {
    /// Returns the new proposal, or the earlier one that this repeats.
    pub async fn propose(self: &Arc<Self>, caller: Caller, request: Propose) -> Result<Proposed, Refusal> {
        let room = self.backlog.take(&caller.agent).ok_or_else(overloaded)?;
        let gate = self.clone();
        let is_large = weight(&request).is_large();
        let Propose { action, params, target, reason, evidence, session, idempotency_key, match_intent } = request;
        let evidence = evidence.unwrap_or_default();
        let submission = Submission {
            action,
            params,
            target,
            reason,
            evidence,
            session,
            idempotency_key,
            match_intent,
            undoes: None,
        };
        detached_apart_if(is_large, async move {
            let _room = room;
            gate.submit_and_record(caller, submission, is_large).await
        })
        .await
    }

    /// Puts a refusal on record. Call it only from a task that runs to its end.
    pub(crate) async fn submit_and_record(
        self: &Arc<Self>,
        caller: Caller,
        submission: Submission,
        is_large: bool,
    ) -> Result<Proposed, Refusal> {
        let caller = self.with_connections(caller, [&submission.action].into_iter()).await?;
        let asked = self.draft(caller, submission, is_large).await?;
        let outcome = self.submit(&asked).await.map_err(|refusal| self.with_connect_url(refusal));
        if let Some(refusal) = outcome.as_ref().err().filter(|refusal| !refusal.is_fault()) {
            let event = Event::ProposalRefused { action: asked.action, code: refusal.code };
            // A failed lookup has reached an upstream, so the record says what it was about.
            let target = asked.draft.ok().filter(|_| refusal.cause.is_some());
            let target = target.map(|draft| excerpt(&draft.intent.target, LONGEST_TARGET).into());
            let content = Content { why: Some(refusal.brief()), target, ..Content::default() };
            let record = Record::new(Actor::Agent(asked.caller.agent.clone()), event).with(content);
            self.store.commit(Change::recording(record, self.now())?.for_agent(asked.caller.agent)).await?;
        }
        outcome
    }

    pub async fn cancel(self: &Arc<Self>, caller: Caller, id: String) -> Result<Arc<Proposal>, Refusal> {
        let gate = self.clone();
        detached(async move {
            let outline = gate.outline(&id).await?;
            check_owner(&caller, &outline.proposal)?;
            let stored = gate.complete_for_agent(outline).await?;
            Ok(gate.apply(stored, Command::Cancel, None).await?.or_refusal()?.0)
        })
        .await
    }

    async fn draft(&self, caller: Caller, mut submission: Submission, is_large: bool) -> Result<Asked, Refusal> {
        let snapshot = self.snapshot();
        let agent = caller.agent.clone();
        let signing_key = self.key.clone();
        let draft = move || {
            let action = submission.action.clone();
            let key = submission.idempotency_key.clone().map(|key| (key, submission.request_hash()));
            let match_intent = key.is_none() || submission.match_intent;
            let draft = check_available(&mut submission, &caller, &snapshot).and_then(|()| {
                lifecycle::draft(new_id(), &caller, submission, snapshot.rules(), &signing_key).map(Arc::new)
            });
            let other_hashes = draft.as_ref().ok().and_then(|draft| {
                Some(draft.sensitive_values(&signing_key)?.intent_hashes_under_other_keys(&draft.intent, &signing_key))
            });
            Asked { caller, action, key, match_intent, draft, other_hashes: other_hashes.unwrap_or_default(), is_large }
        };
        self.turns.compute(Payer::Agent(&agent), is_large, draft).await
    }

    async fn submit(self: &Arc<Self>, asked: &Asked) -> Result<Proposed, Refusal> {
        let mut advice = Advice::NotYetAsked;
        let mut reading: Option<Reading> = None;
        for _ in 0..MOST_TRIES {
            let snapshot = self.recorded_snapshot().await?;
            let situation = self.situation_of(asked, &snapshot).await?;
            if let Some(id) = &situation.earlier {
                match self.earlier(asked, id).await? {
                    Some(earlier) => return Ok(earlier),
                    None => continue,
                }
            }
            let proposal = asked.draft.clone()?;
            let advisor = snapshot.settings.advisor.clone().filter(|advisor| advisor.covers(&asked.action));
            let command = Command::Submit {
                advice: if advisor.is_some() { advice.clone() } else { Advice::NoObjection },
                reading: reading.clone(),
            };
            // It listens before the commit, so it cannot miss the ending and need not read the proposal again.
            let ending = self.store.wakeups().ending_of(&proposal.id);
            let is_large = asked.is_large || reading.as_ref().is_some_and(Reading::is_large);
            let case = Case {
                proposal,
                basis: Basis::of_new(asked.match_intent),
                situation: Some(situation),
                command: command.into(),
                snapshot,
                is_large,
            };
            let Some(changed) = Box::pin(self.try_case(case)).await? else { continue };
            match (changed.or_refusal()?, advisor) {
                ((draft, Reply::NeedsAdvice), Some(advisor)) => {
                    advice = self.consult(&advisor, &draft, &draft.origin).await
                }
                ((_, Reply::NeedsFacts(work)), _) => reading = Some(Box::pin(self.look_up(*work)).await),
                ((proposal, _), _) => return Ok(Proposed { proposal, ending, is_large }),
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// Even an invalid request is looked for by its key, since the action may have changed after the first.
    async fn situation_of(&self, asked: &Asked, snapshot: &Snapshot) -> Result<Situation, Refusal> {
        let key = asked.key.as_ref().map(|(key, _)| key.as_str());
        let about = || Inquiry::about(&asked.caller.agent, asked.caller.user.as_deref(), &asked.action);
        let inquiry = match &asked.draft {
            Ok(draft) => {
                Inquiry { open_intent: asked.match_intent.then_some(draft.intent_hash), ..inquiry(draft, snapshot) }
            }
            Err(_) => about(),
        };
        let mut situation = self.store.situation(Inquiry { key, ..inquiry }).await?;
        for hash in &asked.other_hashes {
            if situation.earlier.is_none() && asked.match_intent {
                situation.earlier =
                    self.store.situation(Inquiry { open_intent: Some(*hash), ..about() }).await?.earlier;
            }
        }
        Ok(situation)
    }

    /// `None` if it turns out to have ended, and so stands in the way of nothing.
    async fn earlier(self: &Arc<Self>, asked: &Asked, id: &str) -> Result<Option<Proposed>, Refusal> {
        let ending = self.store.wakeups().ending_of(id);
        let earlier = self.outline(id).await?;
        check_owner(&asked.caller, &earlier.proposal)?;
        let origin = &earlier.proposal.origin;
        let same_key = asked.key.as_ref().filter(|(key, _)| origin.idempotency_key.as_ref() == Some(key));
        if let Some((_, request_hash)) = same_key
            && origin.request_hash != *request_hash
            && !asked.draft.as_ref().is_ok_and(|draft| draft.intent_hash == origin.intent_hash)
            && !asked.other_hashes.contains(&origin.intent_hash)
        {
            return Err(Refusal::about(Refused::IdempotencyConflict, &earlier.proposal));
        }
        let earlier = self.complete_for_agent(earlier).await?;
        let is_large = earlier.basis.has_large_values();
        if same_key.is_some() || !asked.match_intent {
            return Ok(Some(Proposed { proposal: earlier.proposal.into(), ending, is_large }));
        }
        // One that could never be approved must not stand in the way of one that could.
        let command =
            if earlier.proposal.state == State::Pending { Command::EndIfIneligible } else { Command::MeetDeadline };
        let (proposal, _) = self.apply(earlier, command, None).await?.or_refusal()?;
        let is_open = !proposal.state.has_ended() || proposal.state == State::Unknown;
        Ok(is_open.then_some(Proposed { proposal, ending, is_large }))
    }
}
