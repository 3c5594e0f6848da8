//! Stands between a handler and the network: admits each request to the scope, and records it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::masking::Masking;
use actiond_core::outcome::{Call, ErrorCode, Failure, WriteStatus};
use actiond_core::scope::{Admitted, Answer, Request, Scope, Step, Violation};
use actiond_core::sent::WriteRecord;
use actiond_core::text::excerpt;
use actiond_core::{binary, scope};
use actiond_sandbox::{self as sandbox, Egress, SendError};
use parking_lot::Mutex;

use crate::throttle;

/// How much of a body is kept with its proposal. The hash covers all of it.
const RECORDED_BODY: usize = 4096;
const KEPT_ANSWER: usize = 32 << 10;
const LONGEST_LOCATION: usize = 500;

/// Carries an admitted request to its upstream.
#[async_trait::async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, request: &Admitted) -> Result<Answer, Undelivered>;

    /// After a 401: whether the request would now go with another credential.
    async fn renew_token(&self, _request: &Admitted) -> bool {
        false
    }
}

#[derive(Debug)]
pub enum Undelivered {
    /// No byte of the request left.
    NotSent(String),
    /// It left, and no whole answer came. `head` has the status and headers, if they did.
    NoAnswer { head: Option<Answer>, why: String },
}

pub(crate) struct Guard {
    action: Arc<Action>,
    transport: Arc<dyn Transport>,
    may_write: Box<dyn Fn() -> bool + Send + Sync>,
    pub masking: Masking,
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
    /// The newest answer refused a request only for coming too soon.
    pub is_throttled: bool,
    /// Reads that met their `refused_when`, until the same read is answered well.
    pub refused_reads: BTreeMap<(usize, Option<Digest>), Failure>,
    /// The newest write that met its `refused_when`.
    pub refused_write: Option<Failure>,
}

fn out_of_scope(violation: Violation) -> Failure {
    match violation {
        Violation::Otherwise(message) => Failure::new(ErrorCode::Invalid, message),
        other => Failure::new(ErrorCode::ScopeViolation, "the handler tried a request outside what was approved")
            .because(other),
    }
}

impl Guard {
    pub fn new(
        action: Arc<Action>,
        scope: Scope,
        masking: Masking,
        transport: Arc<dyn Transport>,
        may_write: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> Self {
        Self { action, transport, may_write, masking, open: Mutex::new(Some((scope, Seen::default()))) }
    }

    /// Nothing is admitted afterwards. It gives `None` only the second time.
    pub fn close(&self) -> Option<(Scope, Seen)> {
        self.open.lock().take()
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
        let (url, body) = scope.for_the_record(&admitted);
        seen.write_records.extend(scope.write_record(&admitted, seen.calls.len()));
        seen.calls.push(Call {
            upstream: admitted.upstream.clone(),
            method: admitted.method.clone(),
            url: self.masking.text(&url),
            body: excerpt(&self.masking.text(&body_in_words(&admitted, body)), RECORDED_BODY).into(),
            body_sha256: scope.hash(&admitted.body),
            key: admitted.key.clone(),
            status: None,
            location: None,
            answer: None,
            write: admitted.writes.then_some(WriteStatus::InDoubt),
            error: Some("the run ended before the answer came".into()),
            duration_ms: 0,
        });
        Some((admitted, seen.calls.len() - 1))
    }

    /// A 401 says that the request was not acted on, so it is safe to send once more.
    async fn deliver(&self, admitted: &Admitted) -> Result<Answer, Undelivered> {
        let answer = self.transport.send(admitted).await?;
        if answer.status == 401
            && self.transport.renew_token(admitted).await
            && (!admitted.writes || (self.may_write)())
        {
            return self.transport.send(admitted).await;
        }
        Ok(answer)
    }

    /// Gives what the handler is told.
    fn settle(
        &self,
        admitted: &Admitted,
        index: usize,
        outcome: Result<Answer, Undelivered>,
        took: Duration,
    ) -> Result<Answer, SendError> {
        let mut open = self.open.lock();
        let Some((scope, seen)) = open.as_mut() else { return Err(SendError::Stop) };
        seen.is_throttled = false;
        let (status, write, error, told) = match outcome {
            Ok(answer) => {
                let verdict = scope.answered(admitted, &answer);
                self.note_answer(admitted, &answer, verdict, seen);
                seen.calls[index].location = location(&answer);
                if self.action.manifest.keeps_answers {
                    seen.calls[index].answer =
                        answer.text().map(|text| excerpt(&self.masking.text(&text), KEPT_ANSWER).into());
                }
                (Some(answer.status), verdict, None, Ok(answer))
            }
            // With no code to read the body, a write stands by its status.
            Err(Undelivered::NoAnswer { head: Some(head), why })
                if admitted.writes && self.action.manifest.has_no_code() =>
            {
                let verdict = scope.answered_without_body(admitted, &head, &why);
                let status = Some(head.status);
                let told =
                    if verdict == WriteStatus::InDoubt { Err(SendError::NoAnswer(why.clone())) } else { Ok(head) };
                (status, verdict, Some(why), told)
            }
            Err(Undelivered::NoAnswer { head, why }) => {
                let status = head.map(|head| head.status);
                let write = status.map_or(WriteStatus::InDoubt, WriteStatus::of_status).min(WriteStatus::InDoubt);
                (status, write, Some(why.clone()), Err(SendError::NoAnswer(why)))
            }
            Err(Undelivered::NotSent(why)) => {
                (None, WriteStatus::Refused, Some(why.clone()), Err(SendError::NotSent(why)))
            }
        };
        let call = &mut seen.calls[index];
        call.status = status;
        call.write = admitted.writes.then_some(write);
        call.error = error;
        call.duration_ms = took.as_millis() as u64;
        told
    }

    /// A handler sees a refusal by status for itself, but only the host knows the rule's `refused_when`.
    fn note_answer(&self, admitted: &Admitted, answer: &Answer, verdict: WriteStatus, seen: &mut Seen) {
        let manifest = &self.action.manifest;
        if verdict == WriteStatus::Accepted {
            seen.refused_reads.remove(&admitted.purpose());
            return;
        }
        let wait = throttle::wait_after(answer, SystemTime::now());
        seen.retry_after = seen.retry_after.max(wait);
        seen.is_throttled = wait.is_some() && matches!(answer.status, 403 | 429);
        let is_excused = manifest.egress[admitted.rule].optional && verdict == WriteStatus::Refused;
        if is_excused || WriteStatus::of_status(answer.status) != WriteStatus::Accepted {
            return;
        }
        let hide = |text: &str| self.masking.text(text);
        // A `result` may be there to keep the data of a 2xx from the agent.
        let reason = if manifest.result.is_some() { answer.reason_without_data(hide) } else { answer.reason(hide) };
        let failure = match verdict {
            WriteStatus::Refused => Failure::new(ErrorCode::Rejected, format!("the upstream refused: {reason}")),
            _ if manifest.egress[admitted.rule].tool.is_some() => {
                Failure::new(ErrorCode::Unknown, format!("the tool failed, and may have acted first: {reason}"))
            }
            _ => Failure::new(
                if admitted.writes { ErrorCode::Unknown } else { ErrorCode::Rejected },
                format!("`refused_when` cannot be applied to the upstream's answer: {reason}"),
            ),
        };
        if manifest.has_no_code() {
            seen.stopped = Some(failure);
        } else if !admitted.writes {
            seen.refused_reads.insert(admitted.purpose(), failure);
        } else if verdict == WriteStatus::Refused {
            seen.refused_write = Some(failure);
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
        let outcome = self.deliver(&admitted).await;
        let Answer { status, headers, body } = self.settle(&admitted, index, outcome, started.elapsed())?;
        Ok(sandbox::Response { status, headers, body })
    }

    fn next_step(&self) -> sandbox::Step {
        let mut open = self.open.lock();
        let is_open = |(_, seen): &&mut (Scope, Seen)| seen.stopped.is_none() && self.action.manifest.has_no_code();
        let Some((scope, seen)) = open.as_mut().filter(is_open) else { return sandbox::Step::Stop };
        match scope.next_step() {
            Step::Send(Request { method, url, headers, body }) => {
                sandbox::Step::Send(sandbox::Request { method, url, headers, body })
            }
            Step::Refused(answer) => sandbox::Step::Refused(answer.reason(|text| self.masking.text(text))),
            Step::Done => sandbox::Step::Done,
            Step::Failed(failure) => {
                seen.stopped = Some(failure);
                sandbox::Step::Stop
            }
        }
    }
}

/// For people: the parts of a multipart body without their framing, and no binary as text.
fn body_in_words(admitted: &Admitted, body: &[u8]) -> String {
    let content_type =
        admitted.headers.iter().find(|(name, value)| name == "content-type" && value.starts_with("multipart/"));
    let parts = content_type.and_then(|(_, value)| scope::multipart::parse(value, bytes::Bytes::copy_from_slice(body)));
    let Some(parts) = parts else { return binary::in_words(body) };
    let line = |part: &scope::multipart::Part| {
        let filename = part.filename.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        format!("{}{filename}: {}", part.name, binary::in_words(&part.content))
    };
    parts.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn location(answer: &Answer) -> Option<String> {
    let location = answer.header("location").filter(|_| (300..400).contains(&answer.status))?;
    Some(excerpt(location, LONGEST_LOCATION).into())
}
