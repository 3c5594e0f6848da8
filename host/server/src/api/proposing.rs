//! What proposals and plans are both sent with: a wait, and an idempotency key.

use std::time::Duration;

use actiond_gate::requests;
use actiond_gate::{Code, Refusal};
use aide::openapi::{Parameter, ReferenceOr};
use aide::transform::TransformOperation;
use axum::extract::Request;
use schemars::JsonSchema;
use serde::Deserialize;

use super::description::text_parameter;

const LONGEST_WAIT_SECONDS: f64 = 60.0;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    /// Seconds to wait for the proposal to end. More than 60 counts as 60.
    #[serde(default, deserialize_with = "seconds")]
    #[schemars(range(min = 0))]
    wait: f64,
}

impl Wait {
    pub(super) fn patience(&self) -> Result<Duration, Refusal> {
        Duration::try_from_secs_f64(self.wait.clamp(f64::MIN, LONGEST_WAIT_SECONDS))
            .map_err(|_| Refusal::new(Code::InvalidRequest, "`wait` is a number of seconds, from 0 to 60"))
    }
}

pub(super) fn idempotency_key(request: &Request) -> Result<Option<String>, Refusal> {
    let key = request.headers().get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    requests::check_label("Idempotency-Key", key.as_deref()).map(|()| key)
}

pub(super) fn key_parameter<'a>(mut operation: TransformOperation<'a>, description: &str) -> TransformOperation<'a> {
    let parameter_data = text_parameter("Idempotency-Key", description, false);
    operation
        .inner_mut()
        .parameters
        .push(ReferenceOr::Item(Parameter::Header { parameter_data, style: Default::default() }));
    operation
}

pub(super) fn merge_key(header: Option<String>, field: &mut Option<String>) -> Result<(), Refusal> {
    if let Some(key) = header
        && *field.get_or_insert_with(|| key.clone()) != key
    {
        return Err(Refusal::new(Code::InvalidRequest, "the `Idempotency-Key` header and field differ; send one"));
    }
    Ok(())
}

/// What is not a number is refused with what is out of range, in the same words.
fn seconds<'de, D: serde::Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(String::deserialize(input)?.parse().unwrap_or(f64::NAN))
}
