//! Has an executor make a lookup or an exchange. The one in this process is asked directly. Any other is asked
//! through the store, since it may be claiming from another gate.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::action::Action;
use actiond_core::errand::Errand;
use actiond_core::lookup::{LookupAnswer, LookupFailure, LookupOutcome, LookupWork, Reading};
use actiond_core::room::Room;
use actiond_core::work::{Offers, Readiness};
use actiond_net::trace::Span;
use actiond_store::{OpenLookup, StoreError};
use futures_util::future::join_all;
use tokio::sync::Semaphore;

use crate::{Gate, Refusal};

/// A notice from another gate can be lost, so the store is also looked at this often.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// The executor in this process offers an action a moment after it is loaded.
const WAIT_FOR_OFFER: Duration = Duration::from_millis(10);
const NO_ANSWER: &str = "the upstream is slow, or no executor that offers the action has room";

fn request_purpose(id: &str) -> String {
    format!("request of lookup {id}")
}

fn answer_purpose(id: &str) -> String {
    format!("answer to lookup {id}")
}

fn not_carried(cause: impl ToString) -> LookupFailure {
    LookupFailure::unanswered("the target could not be read", cause)
}

impl Gate {
    /// Call it only from a task that runs to its end.
    pub(crate) async fn look_up(self: &Arc<Self>, mut work: LookupWork) -> Reading {
        // The facts are as old as the first answer.
        let at = self.now();
        let intent_hash = work.intent.hash();
        let action = work.intent.action.clone();
        let mut span = Span::within("lookup", work.trace.as_deref());
        work.trace = span.set("actiond.action", &action).traceparent();
        let outcome = self.send_errand(Errand::Lookup(work.into())).await;
        if let Err(LookupFailure { message, cause, .. }) = &outcome {
            tracing::warn!(action, cause, "{message}");
            span.fail("lookup_failed");
        }
        Reading { intent_hash, at, outcome }
    }

    /// Call it only from a task that runs to its end.
    pub(crate) async fn send_errand(self: &Arc<Self>, errand: Errand) -> LookupOutcome {
        let id = errand.id().to_owned();
        let limit = errand.within();
        let outcome = match tokio::time::timeout(limit, self.stopping.run_until_cancelled(self.carry(errand))).await {
            Ok(Some(outcome)) => outcome,
            Ok(None) => Err(not_carried("the gate is stopping")),
            Err(_) => Err(LookupFailure::timed_out(limit, NO_ANSWER)),
        };
        self.local_lookups.forget(&id);
        outcome
    }

    async fn carry(self: &Arc<Self>, errand: Errand) -> LookupOutcome {
        let seats = self.snapshot().settings.limits.runs_per_action.get();
        let line = self.lookup_lines.of(errand.agent(), (seats - seats / 4).min(Semaphore::MAX_PERMITS));
        let _place = line.acquire().await.map_err(not_carried)?;
        let action = self.snapshot().action(errand.action()).cloned();
        let action = action.ok_or_else(|| not_carried("the action has been removed"))?;
        while self.local.is_open() {
            match self.local.offers().get(&action.digest) {
                Some(offer) if self.may_look_up(&action, &offer.readiness) => {
                    let answer = self.local_lookups.expect(errand.id().to_owned());
                    self.local.start_errand(errand);
                    return answer.await.map_err(not_carried)?;
                }
                Some(_) => break,
                None => tokio::time::sleep(WAIT_FOR_OFFER).await,
            }
        }
        let id = errand.id().to_owned();
        let answer = self.carry_through_store(errand, &action).await;
        let gate = self.clone();
        // After a fault here, the sweep removes it.
        tokio::spawn(async move { _ = gate.store.forget_lookup(&id).await });
        answer.map_err(not_carried)?
    }

    /// A lookup needs no component. An executor that cannot run the action is asked only when none can.
    fn may_look_up(&self, action: &Action, readiness: &Readiness) -> bool {
        let is_refused = |readiness: &Readiness| matches!(readiness, Readiness::Refused(_));
        !is_refused(readiness) || is_refused(&self.executors.readiness(action))
    }

    async fn carry_through_store(&self, errand: Errand, action: &Action) -> Result<LookupOutcome, StoreError> {
        let id = errand.id();
        let unsealed = || StoreError::Corrupt("a lookup cannot be sealed or opened with this gate's keys".into());
        let request = self.key.seal(&request_purpose(id), &errand).ok_or_else(unsealed)?;
        let open = OpenLookup {
            id: id.into(),
            agent: errand.agent().into(),
            action: action.name().into(),
            digest: action.digest,
        };
        let mut answered = self.store.wakeups().ending_of(id);
        self.store.ask_lookup(open, self.now() + errand.within(), request).await?;
        loop {
            _ = tokio::time::timeout(LOOK_EVERY, answered.wait()).await;
            if let Some(answer) = self.store.lookup_answer(id).await? {
                return self.key.open(&answer_purpose(id), &answer).ok_or_else(unsealed);
            }
        }
    }

    /// For an executor in another process. Also says whether it took all that it could make.
    pub(crate) async fn claim_lookups(
        &self,
        executor: &str,
        offers: &Offers,
        mut room: Room,
    ) -> Result<(Vec<Errand>, bool), Refusal> {
        let snapshot = self.snapshot();
        let mut took_all = true;
        let mut open = self.store.open_lookups().await?;
        open.retain(|lookup| {
            let action = snapshot.action(&lookup.action).filter(|action| action.digest == lookup.digest);
            let is_offered = |action: &&Arc<Action>| {
                offers
                    .get(&action.digest)
                    .is_some_and(|it| it.is_for(action) && self.may_look_up(action, &it.readiness))
            };
            let Some(action) = action.filter(is_offered) else { return false };
            let fits = room.fits(action, &lookup.agent);
            if fits {
                room.add(action, &lookup.agent);
            }
            took_all &= fits;
            fits
        });
        let take = async |lookup: OpenLookup| {
            // The store has logged any fault, and what was taken beside it must still be handed over.
            let request = self.store.take_lookup(&lookup.id, executor).await.ok()??;
            let errand: Errand = self.key.open(&request_purpose(&lookup.id), &request)?;
            // An edited row must not take one action's parameters to an executor that is limited to others.
            (errand.action() == lookup.action).then_some(errand)
        };
        Ok((join_all(open.into_iter().map(take)).await.into_iter().flatten().collect(), took_all))
    }

    /// An answer that comes too late, or from another executor than took the lookup, is dropped.
    pub async fn answer_lookup(&self, executor: &str, answer: LookupAnswer) -> Result<(), Refusal> {
        crate::requests::check_label("id", Some(&answer.id))?;
        let sealed = self.key.seal(&answer_purpose(&answer.id), &answer.outcome);
        let sealed = sealed.ok_or_else(|| Refusal::internal("a lookup's answer cannot be sealed"))?;
        self.store.answer_lookup(&answer.id, executor, sealed).await?;
        Ok(())
    }
}
