//! Makes an action's lookups. No guest code is involved, and nothing here can send a write.

use std::time::SystemTime;

use actiond_config::settings::Limits;
use actiond_core::authority::VerifiedWork;
use actiond_core::lookup::{LookupFailure, LookupOutcome};
use actiond_core::outcome::{ErrorCode, Failure};
use actiond_core::scope::{Admitted, Answer, LookupRun};
use actiond_core::units::Size;
use actiond_core::work::Run;

use crate::guard::{Transport, Undelivered};
use crate::throttle;

/// The facts are together no larger than `limit`.
pub async fn look_up(mut run: LookupRun, transport: &dyn Transport, limit: Size) -> LookupOutcome {
    while let Some(request) = run.next_request()? {
        let answer = deliver(&request, transport).await.map_err(|undelivered| {
            let (Undelivered::NotSent(why) | Undelivered::NoAnswer { why, .. }) = undelivered;
            run.unanswered(&why)
        })?;
        run.answered(&answer).map_err(|failure| {
            let wait = throttle::wait_after(&answer, SystemTime::now());
            LookupFailure {
                is_transient: failure.is_transient || (answer.status == 403 && wait.is_some()),
                retry_after_ms: wait.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)),
                ..failure
            }
        })?;
    }
    run.facts(limit)
}

async fn deliver(request: &Admitted, transport: &dyn Transport) -> Result<Answer, Undelivered> {
    let answer = transport.send(request).await?;
    if answer.status == 401 && transport.renew_token(request).await {
        return transport.send(request).await;
    }
    Ok(answer)
}

/// Reads the facts again if that is due, and says whether it was. An error is the report of an attempt that must
/// go no further.
pub(crate) async fn confirm(
    work: &mut VerifiedWork,
    transport: &dyn Transport,
    limits: Limits,
) -> Result<bool, Box<Run>> {
    let Some(run) = work.due_lookups() else { return Ok(false) };
    let outcome = tokio::time::timeout(limits.lookup.0, look_up(run, transport, limits.proposal)).await;
    let timed_out = |_| Err(LookupFailure::timed_out(limits.lookup.0, "the upstream is slow"));
    let found = outcome
        .unwrap_or_else(timed_out)
        .map_err(|failure| Run { retry_after_ms: failure.retry_after_ms, ..Run::never_started(failure.into()) })?;
    work.take_facts(found).map(|()| true).map_err(|found| {
        let failure = Failure::new(ErrorCode::FactsChanged, "the target changed before the action could run");
        Box::new(Run { facts: Some(found), ..Run::never_started(failure) })
    })
}
