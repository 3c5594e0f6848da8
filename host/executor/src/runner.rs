//! Runs one handler under its scope, and says what happened.

use std::sync::Arc;

use actiond_config::settings::Limits;
use actiond_core::authority::VerifiedWork;
use actiond_core::json;
use actiond_core::manifest::Manifest;
use actiond_core::masking::Masking;
use actiond_core::outcome::{ErrorCode, Failure, Remarks, Writes};
use actiond_core::text::excerpt;
use actiond_core::units::Size;
use actiond_core::work::Run;
use actiond_sandbox::{self as sandbox, Ending, Handler, Invocation, Sandbox};
use serde_json::{Value, json};

use crate::guard::{Guard, Seen, Transport};
use crate::lookups;
use crate::runnable::component_hash;

const LONGEST_MESSAGE: usize = 2000;

/// The only way to run a handler, and it uses the work up. Facts that are due to be read again are read first.
/// `may_write` is asked before each write.
///
/// ```
/// # use std::sync::Arc;
/// # use actiond_core::{authority::VerifiedWork, work::Work};
/// # use actiond_executor::*;
/// # fn run(sandbox: &Sandbox, handler: &Handler, wire: Arc<dyn Transport>, verified: VerifiedWork, claimed: Work) {
/// run_handler(sandbox, handler, verified, Default::default(), wire, || true);
/// # }
/// ```
///
/// Work as the gate hands it over does not run, and verified work cannot be copied, read in or altered:
///
/// ```compile_fail,E0308
/// # use std::sync::Arc;
/// # use actiond_core::{authority::VerifiedWork, work::Work};
/// # use actiond_executor::*;
/// # fn run(sandbox: &Sandbox, handler: &Handler, wire: Arc<dyn Transport>, verified: VerifiedWork, claimed: Work) {
/// run_handler(sandbox, handler, claimed, Default::default(), wire, || true);
/// # }
/// ```
///
/// ```compile_fail,E0599
/// # use std::sync::Arc;
/// # use actiond_core::{authority::VerifiedWork, work::Work};
/// # use actiond_executor::*;
/// # fn run(sandbox: &Sandbox, handler: &Handler, wire: Arc<dyn Transport>, verified: VerifiedWork, claimed: Work) {
/// run_handler(sandbox, handler, verified.clone(), Default::default(), wire, || true);
/// # }
/// ```
///
/// ```compile_fail,E0277
/// # use std::sync::Arc;
/// # use actiond_core::{authority::VerifiedWork, work::Work};
/// # use actiond_executor::*;
/// # fn run(sandbox: &Sandbox, handler: &Handler, wire: Arc<dyn Transport>, verified: VerifiedWork, claimed: Work) {
/// run_handler(sandbox, handler, serde_json::from_str("").unwrap(), Default::default(), wire, || true);
/// # }
/// ```
///
/// ```compile_fail,E0451
/// # use std::sync::Arc;
/// # use actiond_core::{authority::VerifiedWork, work::Work};
/// # use actiond_executor::*;
/// # fn run(sandbox: &Sandbox, handler: &Handler, wire: Arc<dyn Transport>, verified: VerifiedWork, claimed: Work) {
/// let altered = VerifiedWork { intent: claimed.intent, ..verified };
/// run_handler(sandbox, handler, altered, Default::default(), wire, || true);
/// # }
/// ```
pub async fn run_handler(
    sandbox: &Sandbox,
    handler: &Handler,
    mut work: VerifiedWork,
    limits: Limits,
    transport: Arc<dyn Transport>,
    may_write: impl Fn() -> bool + Send + Sync + 'static,
) -> Run {
    if let Err(stopped) = lookups::confirm(&mut work, &*transport, limits).await {
        return *stopped;
    }
    let manifest = &work.action().manifest;
    let guard =
        Guard::new(work.action().clone(), work.scope(limits.answer.0), work.masking(), transport, Box::new(may_write));
    let guard = Arc::new(guard);
    let bounds = sandbox::Limits {
        timeout: manifest.limits.timeout.0,
        memory: manifest.limits.memory.0,
        request: limits.request.0,
        answer: limits.answer.0,
        result: limits.result.0,
        logs: limits.logs.0,
    };
    let run = sandbox.run(handler, invocation(&work), bounds, guard.clone()).await;
    let Some((mut scope, mut seen)) = guard.close() else { unreachable!("only this function closes the guard") };
    let mut ending = judged(ending(run.ending, manifest, limits, &guard.masking), &mut seen, manifest);
    let mut remarks = Remarks::default();
    if let Ok(result) = &mut ending {
        let conclusion = scope.conclude(limits.result);
        *result = conclusion.result.unwrap_or_else(|| result.take());
        remarks = conclusion.remarks;
    }
    let has_written = Writes::of_calls(&seen.calls).may_have_happened();
    let undo = has_written.then(|| scope.undo(&guard.masking, limits.proposal)).flatten().transpose();
    let undo = undo.map_err(|why| remarks.on_undo = Some(why)).unwrap_or_default();
    let may_be_retried = has_written && ending.is_err() && manifest.has_lookups();
    let mut report = Run {
        facts: may_be_retried.then(|| work.facts().clone()),
        undo,
        ending,
        remarks,
        component: Some(component_hash(&manifest.component)),
        calls: seen.calls,
        write_records: seen.write_records,
        exhausted: scope.writes_are_exhausted(),
        logs: run.logs,
        retry_after_ms: seen.retry_after.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)),
    };
    report.mask(&guard.masking);
    report
}

/// Corrects the handler's own word by what the guard saw.
fn judged(ending: Result<Value, Failure>, seen: &mut Seen, manifest: &Manifest) -> Result<Value, Failure> {
    // What stopped the run stands even if the handler managed to return first.
    if let Some(failure) = seen.stopped.take() {
        return Err(failure);
    }
    match ending {
        Err(failure) if seen.is_throttled && failure.code == ErrorCode::Rejected => {
            Err(Failure { code: ErrorCode::Transient, ..failure })
        }
        Err(failure) => Err(failure),
        Ok(result) => {
            let has_nothing_to_show = !manifest.may_skip && !Writes::of_calls(&seen.calls).may_have_happened();
            let refused_write = seen.refused_write.take().filter(|_| has_nothing_to_show);
            seen.refused_reads.pop_first().map(|(_, refusal)| refusal).or(refused_write).map_or(Ok(result), Err)
        }
    }
}

fn invocation(work: &VerifiedWork) -> Invocation {
    let intent = work.intent();
    let manifest = &work.action().manifest;
    let mut context = json!({ "settings": manifest.settings });
    if manifest.has_lookups() {
        context["facts"] = manifest.facts_for_handler(work.facts()).into();
    }
    let upstreams = work.action().upstreams.iter();
    Invocation {
        proposal_id: work.grant().proposal_id.clone(),
        action: intent.action.clone(),
        target: intent.target.clone(),
        params: json::canonical_value(&intent.params),
        context: context.to_string(),
        agent: intent.agent.clone(),
        user: intent.user.clone(),
        idempotency_key: work.grant().proposal_id.clone(),
        attempt: work.grant().try_number(),
        upstreams: upstreams
            .map(|(name, it)| sandbox::Upstream { name: name.clone(), base_url: it.base_url().into() })
            .collect(),
    }
}

fn ending(ending: Ending, manifest: &Manifest, limits: Limits, masking: &Masking) -> Result<Value, Failure> {
    let said = |code, message: String| Failure::new(code, excerpt(&masking.text(&message), LONGEST_MESSAGE));
    let timeout = manifest.limits.timeout;
    Err(match ending {
        Ending::Returned(Ok(result)) => return parse_result(&result, limits.result),
        Ending::Returned(Err(sandbox::Failure::Invalid(message))) => said(ErrorCode::Invalid, message),
        Ending::Returned(Err(sandbox::Failure::Rejected(message))) => said(ErrorCode::Rejected, message),
        Ending::Returned(Err(sandbox::Failure::Transient(message))) => said(ErrorCode::Transient, message),
        Ending::Returned(Err(sandbox::Failure::Unknown(message))) => said(ErrorCode::Unknown, message),
        Ending::TimedOut => Failure::new(ErrorCode::Timeout, format!("the handler passed its `timeout` of {timeout}")),
        Ending::OutOfMemory(why) => Failure::new(ErrorCode::MemoryLimit, why),
        Ending::TooLarge(why) => Failure::new(ErrorCode::ScopeViolation, why),
        Ending::Trapped(why) => {
            Failure::new(ErrorCode::Trap, "the handler crashed").because(excerpt(&why, LONGEST_MESSAGE))
        }
        Ending::Stopped => Failure::new(ErrorCode::Interrupted, "the run was stopped"),
    })
}

fn parse_result(result: &str, limit: Size) -> Result<Value, Failure> {
    if result.len() > limit.0 {
        return Err(Failure::new(ErrorCode::BadResult, format!("the result is over the `result` limit of {limit}")));
    }
    json::parse_wide(result.as_bytes(), json::MAX_DEPTH)
        .map_err(|why| Failure::new(ErrorCode::BadResult, format!("the result is not JSON: {why}")))
}
