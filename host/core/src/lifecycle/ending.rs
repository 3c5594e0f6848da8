//! What a proposal's attempts come to, by the writes that the host saw rather than by the handler's word.

use std::collections::BTreeSet;

use url::Url;

use crate::outcome::{Attempt, Call, ErrorCode, Failure, WriteStatus, Writes, refusals_that_stand};
use crate::text::excerpt;

/// How many calls of each kind a message names.
const MOST_NAMED: usize = 5;

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Succeeded,
    Failed(Failure),
    Unknown(Failure),
}

impl Outcome {
    /// `may_skip` is true too for a `read` action. With `has_facts`, a path may hold what the agent must not see.
    pub fn of(attempts: &[Attempt], may_skip: bool, has_facts: bool) -> Self {
        let writes = Writes::of(attempts);
        let error = attempts.last().and_then(|attempt| attempt.error.clone());
        let refused: Vec<_> =
            refusals_that_stand(attempts).filter(|(_, record)| !record.optional).map(|(call, _)| call).collect();
        // A scope violation keeps its code, since people are alerted by it.
        let is_violation = error.as_ref().is_some_and(|error| error.code == ErrorCode::ScopeViolation);
        if writes.accepted > 0 && !refused.is_empty() && !is_violation {
            return Self::Unknown(partly_done(attempts, &refused, error, has_facts));
        }
        match error {
            None if writes.in_doubt > 0 => {
                Self::Unknown(Failure::new(ErrorCode::Unknown, "a write was sent and its effect is not known"))
            }
            None if writes.accepted > 0 || may_skip => Self::Succeeded,
            None => Self::Failed(
                Failure::new(
                    ErrorCode::NothingWritten,
                    "the handler reported success, but the upstream accepted no write",
                )
                .because("if it may rightly have nothing to write, set `may_skip` in its manifest"),
            ),
            Some(failure) if writes.may_have_happened() => Self::Unknown(failure),
            Some(failure) if failure.code != ErrorCode::Unknown => Self::Failed(failure),
            // A handler can know that a 4xx leaves a doubt, but nothing else here could have written.
            Some(failure) if calls(attempts).any(was_read_and_refused) => Self::Unknown(failure),
            Some(failure) => Self::Failed(Failure { code: ErrorCode::NothingWritten, ..failure }),
        }
    }
}

fn calls(attempts: &[Attempt]) -> impl Iterator<Item = &Call> {
    attempts.iter().flat_map(|attempt| &attempt.calls)
}

fn was_read_and_refused(call: &Call) -> bool {
    call.write.is_some() && call.status.is_some_and(|status| !matches!(status, 307 | 308))
}

fn partly_done(attempts: &[Attempt], refused: &[&Call], error: Option<Failure>, has_facts: bool) -> Failure {
    let accepted = calls(attempts).filter(|call| call.write == Some(WriteStatus::Accepted));
    let mut message = format!(
        "accepted: {}; refused: {}",
        in_words(accepted, has_facts),
        in_words(refused.iter().copied(), has_facts)
    );
    if Writes::of(attempts).in_doubt > 0 {
        message.push_str("; another write is in doubt");
    }
    if let Some(error) = &error {
        message.push_str(&format!("; {}", error.message));
    }
    Failure { code: ErrorCode::PartlyDone, message, detail: error.and_then(|error| error.detail) }
}

/// The agent reads this, so it leaves out hosts and queries.
fn in_words<'a>(calls: impl Iterator<Item = &'a Call>, hides_paths: bool) -> String {
    let mut seen = BTreeSet::new();
    let distinct = calls.filter(|call| seen.insert((&call.key, &call.url)));
    let name = |call: &Call| {
        if hides_paths {
            return format!("a {} to {}", call.method, call.upstream);
        }
        let path = Url::parse(&call.url).map(|url| url.path().to_owned()).unwrap_or_default();
        format!("{} {}", call.method, excerpt(&path, 200))
    };
    let mut names: Vec<_> = distinct.map(name).collect();
    if names.len() > MOST_NAMED {
        let more = names.split_off(MOST_NAMED).len();
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::WriteStatus::{Accepted, InDoubt, Refused};
    use super::*;
    use crate::outcome::tests::attempt;

    #[test]
    fn a_write_that_may_have_happened_is_never_a_failure() {
        let rejected = Some(ErrorCode::Rejected);
        for (error, sent, may_skip, expected) in [
            (None, &[("a", Accepted)][..], false, "succeeded"),
            (None, &[("a", Accepted), ("b", InDoubt)], true, "unknown"),
            (None, &[("a", Refused)], true, "succeeded"),
            (None, &[("a", Refused)], false, "failed"),
            (rejected, &[("a", Refused)], false, "failed"),
            (rejected, &[("a", Accepted)], false, "unknown"),
            (rejected, &[("a", InDoubt)], false, "unknown"),
        ] {
            let attempt = Attempt { error: error.map(|code| Failure::new(code, "")), ..attempt(sent) };
            let state = match Outcome::of(&[attempt], may_skip, false) {
                Outcome::Succeeded => "succeeded",
                Outcome::Failed(_) => "failed",
                Outcome::Unknown(_) => "unknown",
            };
            assert_eq!(state, expected, "{error:?} with {sent:?}");
        }
    }
}
