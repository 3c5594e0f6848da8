//! What an executor does while the gate waits: an action's first lookups, and the exchange that connects an account.

use std::sync::Arc;

use actiond_config::settings::Limits;
use actiond_core::errand::{Errand, ExchangeWork};
use actiond_core::grant::GrantError;
use actiond_core::keys::VerifyingKey;
use actiond_core::lookup::{LookupAnswer, LookupFailure, LookupOutcome, LookupWork};
use actiond_core::outcome::ErrorCode;
use actiond_core::units::Timestamp;
use actiond_core::work::LinkError;

use crate::credential::Keyring;
use crate::lookups;
use crate::runnable::{Runnable, RunnableAction};
use crate::seats::Seat;
use crate::wire::Wire;
use crate::worker::{Executor, PAUSE_AFTER_FAULT};

fn unavailable(cause: impl ToString) -> LookupFailure {
    LookupFailure::unanswered("the target could not be read", cause)
}

fn refused(action: &RunnableAction, error: GrantError) -> LookupFailure {
    tracing::warn!(action = action.action.name(), reason = error.reason(), "grant_refused");
    unavailable(error)
}

impl Executor {
    pub(crate) async fn run_errand(self: Arc<Self>, errand: Errand, runnable: Arc<Runnable>) {
        let answer = async {
            let answer = LookupAnswer { id: errand.id().into(), outcome: self.outcome_of(&errand, &runnable).await };
            while let Err(LinkError::Unavailable(_)) = self.gate.answer_lookup(answer.clone()).await {
                tokio::time::sleep(PAUSE_AFTER_FAULT).await;
            }
        };
        // By then the gate has stopped waiting.
        _ = tokio::time::timeout(errand.within(), answer).await;
    }

    async fn outcome_of(&self, errand: &Errand, runnable: &Runnable) -> LookupOutcome {
        let key = (self.keys)().map_err(unavailable)?;
        let installed = runnable.actions.get(errand.action()).ok_or_else(|| unavailable("it is not installed"))?;
        let _seat =
            Seat::wait_for(&self.lookup_room, &installed.action, errand.agent(), runnable.limits.run_limits()).await;
        match errand {
            Errand::Lookup(work) => self.look_up(work, installed, &key, runnable.limits).await,
            Errand::Exchange(work) => self.exchange(work, installed, &key).await,
        }
    }

    async fn look_up(
        &self,
        work: &LookupWork,
        installed: &RunnableAction,
        key: &VerifyingKey,
        limits: Limits,
    ) -> LookupOutcome {
        let run = self.verifier.verify_lookup(work, Some(&installed.action), key, Timestamp::now());
        let run = run.map_err(|error| refused(installed, error))?;
        let keyring = Keyring::for_intent(&self.secrets, &self.connections, &work.intent);
        let wire = Wire::open(&installed.destinations, keyring, limits.answer, work.trace.clone()).await;
        let wire =
            wire.map_err(|failure| LookupFailure::unanswered(failure.message, failure.detail.unwrap_or_default()))?;
        lookups::look_up(run, &wire, limits.proposal).await
    }

    async fn exchange(&self, work: &ExchangeWork, installed: &RunnableAction, key: &VerifyingKey) -> LookupOutcome {
        let exchange = self.verifier.verify_exchange(work, &installed.action, key, Timestamp::now());
        let exchange = exchange.map_err(|error| refused(installed, error))?;
        let sealed = installed.destinations[&exchange.upstream].exchange(&exchange, &self.secrets).await;
        let sealed = sealed.map_err(|failure| LookupFailure {
            is_transient: failure.code == ErrorCode::Transient,
            ..LookupFailure::refused("the code could not be traded for tokens", failure.detail.unwrap_or_default())
        })?;
        Ok([(ExchangeWork::SEALED.into(), sealed.into())].into_iter().collect())
    }
}
