//! How long an upstream asks to be left alone.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use actiond_core::scope::Answer;

/// GitHub asks for this when it names no time.
const UNNAMED_WAIT: Duration = Duration::from_secs(60);
/// A larger number is a time since 1970, and not a wait.
const LONGEST_WAIT: f64 = 1e9;

/// `None` unless the answer is an error that says when to come back.
pub(crate) fn wait_after(answer: &Answer, now: SystemTime) -> Option<Duration> {
    if answer.status < 400 {
        return None;
    }
    if let Some(value) = answer.header("retry-after") {
        let seconds = value.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        return seconds.or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(now).ok());
    }
    let limit_header = |what: &str| {
        ["x-ratelimit-", "x-rate-limit-", "ratelimit-"]
            .iter()
            .find_map(|start| answer.header(&format!("{start}{what}")))
    };
    // These headers come with every answer, so a 403 is throttling only if no calls remain.
    let has_calls_left = limit_header("remaining").is_some_and(|left| left.trim() != "0");
    let reset: f64 = limit_header("reset")?.trim().parse().ok()?;
    match answer.status {
        429 if has_calls_left => Some(UNNAMED_WAIT),
        403 | 429 if !has_calls_left && reset < LONGEST_WAIT => Duration::try_from_secs_f64(reset).ok(),
        403 | 429 if !has_calls_left => {
            let seconds = if reset > LONGEST_WAIT * 1000.0 { reset / 1000.0 } else { reset };
            let time = UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)?;
            Some(time.duration_since(now).unwrap_or_default())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_naming_a_wait_is_read() {
        let now = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        for (status, headers, seconds) in [
            (503, &[("retry-after", "7")][..], Some(7)),
            (403, &[("x-ratelimit-reset", "1800000007")], Some(7)),
            (429, &[("x-ratelimit-reset", "1800000007000"), ("x-ratelimit-remaining", "0")], Some(7)),
            (429, &[("ratelimit-reset", "7")], Some(7)),
            (429, &[("x-ratelimit-reset", "1799999999")], Some(0)),
            (429, &[("x-ratelimit-reset", "1800003600"), ("x-ratelimit-remaining", "9")], Some(60)),
            (403, &[("x-ratelimit-reset", "1800003600"), ("x-ratelimit-remaining", "9")], None),
            (404, &[("x-ratelimit-reset", "1800000007")], None),
            (200, &[("retry-after", "7")], None),
            (429, &[("retry-after", "1e99")], None),
        ] {
            let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
            let answer = Answer { status, headers, ..Answer::default() };
            assert_eq!(wait_after(&answer, now), seconds.map(Duration::from_secs), "{answer:?}");
        }
    }
}
