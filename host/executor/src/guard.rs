//! Stands between a handler and the network: admits each request to the scope, and records it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::manifest::Component;
use actiond_core::outcome::{Call, ErrorCode, Failure, WriteStatus};
use actiond_core::scope::{Admitted, Answer, Request, Scope};
use actiond_core::sent::WriteRecord;
use actiond_core::text::excerpt;
use actiond_sandbox::{self as sandbox, Egress, SendError};
use parking_lot::Mutex;

/// How much of a body is kept with its proposal. The hash covers all of it.
const RECORDED_BODY: usize = 4096;
/// How much of an upstream's words is kept.
const LONGEST_REASON: usize = 500;

/// Carries an admitted request to its upstream.
#[async_trait::async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, request: &Admitted) -> Result<Answer, Undelivered>;
}

#[derive(Debug)]
pub enum Undelivered {
    /// No byte of the request left.
    NotSent(String),
    /// It left, and no whole answer came. `status` is set if the answer had begun.
    NoAnswer { status: Option<u16>, why: String },
}

pub(crate) struct Guard {
    action: Arc<Action>,
    transport: Arc<dyn Transport>,
    may_write: Box<dyn Fn() -> bool + Send + Sync>,
    /// `None` once the run is over, since a `wasi:http` task can outlive it by a moment.
    open: Mutex<Option<(Scope, Seen)>>,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub calls: Vec<Call>,
    pub write_records: Vec<WriteRecord>,
    /// Why the guard ended the run.
    pub stopped: Option<Failure>,
    pub retry_after: Option<Duration>,
    pub exhausted: bool,
    /// Reads that met their `refused_when`, until the same read is answered well.
    pub refused_reads: BTreeMap<(usize, Option<Digest>), Failure>,
}

pub(crate) fn out_of_scope(detail: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorCode::ScopeViolation, "the handler tried a request outside what was approved").because(detail)
}

impl Guard {
    pub fn new(
        action: Arc<Action>,
        scope: Scope,
        transport: Arc<dyn Transport>,
        may_write: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> Self {
        Self { action, transport, may_write, open: Mutex::new(Some((scope, Seen::default()))) }
    }

    pub fn close(&self) -> Seen {
        let open = self.open.lock().take();
        open.map(|(scope, seen)| Seen { exhausted: scope.writes_are_exhausted(), ..seen }).unwrap_or_default()
    }

    /// Records a write as in doubt before it leaves, so that stopping the run cannot hide it.
    fn admit(&self, request: &Request) -> Option<(Admitted, usize)> {
        let mut open = self.open.lock();
        let (scope, seen) = open.as_mut().filter(|(_, seen)| seen.stopped.is_none())?;
        let admitted = scope.admit(request).map_err(out_of_scope).and_then(|admitted| {
            if admitted.writes {
                if !(self.may_write)() {
                    return Err(Failure::new(ErrorCode::Interrupted, "the executor's lease ran out"));
                }
                if let Some(refusal) = seen.refused_reads.values().next() {
                    return Err(refusal.clone());
                }
            }
            Ok(admitted)
        });
        let admitted = admitted.map_err(|failure| seen.stopped = Some(failure)).ok()?;
        let start = String::from_utf8_lossy(&admitted.body[..admitted.body.len().min(RECORDED_BODY + 4)]);
        seen.write_records.extend(scope.write_record(&admitted, seen.calls.len()));
        seen.calls.push(Call {
            upstream: admitted.upstream.clone(),
            method: admitted.method.clone(),
            url: admitted.url(self.action.upstreams[&admitted.upstream].base_url()),
            body: excerpt(&start, RECORDED_BODY).into(),
            body_sha256: Digest::of(&admitted.body),
            key: admitted.key.clone(),
            status: None,
            location: None,
            write: admitted.writes.then_some(WriteStatus::InDoubt),
            error: Some("the run ended before the answer came".into()),
            duration_ms: 0,
        });
        Some((admitted, seen.calls.len() - 1))
    }

    fn settle(&self, admitted: &Admitted, index: usize, outcome: &Result<Answer, Undelivered>, took: Duration) {
        let mut open = self.open.lock();
        let Some((scope, seen)) = open.as_mut() else { return };
        let (status, write, error) = match outcome {
            Ok(answer) => {
                seen.retry_after = seen.retry_after.max(retry_after(answer));
                let verdict = scope.answered(admitted, answer);
                self.note_refusal(admitted, answer, verdict, seen);
                seen.calls[index].location = location(answer);
                (Some(answer.status), verdict, None)
            }
            Err(Undelivered::NotSent(why)) => (None, WriteStatus::Refused, Some(why.clone())),
            Err(Undelivered::NoAnswer { status, why }) => {
                let write = status.map_or(WriteStatus::InDoubt, WriteStatus::of_status).min(WriteStatus::InDoubt);
                (*status, write, Some(why.clone()))
            }
        };
        let call = &mut seen.calls[index];
        call.status = status;
        call.write = admitted.writes.then_some(write);
        call.error = error;
        call.duration_ms = took.as_millis() as u64;
    }

    /// A handler sees a refusal by status for itself, but only the host knows the rule's `refused_when`.
    fn note_refusal(&self, admitted: &Admitted, answer: &Answer, verdict: WriteStatus, seen: &mut Seen) {
        let manifest = &self.action.manifest;
        if verdict == WriteStatus::Accepted {
            seen.refused_reads.remove(&admitted.purpose());
            return;
        }
        let is_excused = manifest.egress[admitted.rule].optional && verdict == WriteStatus::Refused;
        if is_excused || WriteStatus::of_status(answer.status) != WriteStatus::Accepted {
            return;
        }
        let body = String::from_utf8_lossy(&answer.body);
        let reason = excerpt(&body, LONGEST_REASON);
        let failure = match verdict {
            WriteStatus::Refused => Failure::new(ErrorCode::Rejected, format!("the upstream refused: {reason}")),
            _ => Failure::new(
                if admitted.writes { ErrorCode::Unknown } else { ErrorCode::Rejected },
                format!("`refused_when` cannot be applied to the upstream's answer: {reason}"),
            ),
        };
        if manifest.component == Component::BuiltinRequest {
            seen.stopped = Some(failure);
        } else if !admitted.writes {
            seen.refused_reads.insert(admitted.purpose(), failure);
        }
    }
}

#[async_trait::async_trait]
impl Egress for Guard {
    async fn send(&self, request: sandbox::Request) -> Result<sandbox::Response, SendError> {
        let sandbox::Request { method, url, headers, body } = request;
        let request = Request { method, url, headers, body };
        let (admitted, index) = self.admit(&request).ok_or(SendError::Stop)?;
        let started = Instant::now();
        let outcome = self.transport.send(&admitted).await;
        self.settle(&admitted, index, &outcome, started.elapsed());
        match outcome {
            Ok(Answer { status, headers, body }) => Ok(sandbox::Response { status, headers, body }),
            Err(Undelivered::NotSent(why)) => Err(SendError::NotSent(why)),
            Err(Undelivered::NoAnswer { why, .. }) => Err(SendError::NoAnswer(why)),
        }
    }
}

fn location(answer: &Answer) -> Option<String> {
    let (_, value) =
        answer.headers.iter().find(|(name, _)| name == "location" && (300..400).contains(&answer.status))?;
    Some(excerpt(value, LONGEST_REASON).into())
}

fn retry_after(answer: &Answer) -> Option<Duration> {
    let (_, value) = answer.headers.iter().find(|(name, _)| name == "retry-after" && answer.status >= 400)?;
    let seconds = value.trim().parse().ok().map(Duration::from_secs);
    seconds.or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok())
}
