use actiond_sdk::{Call, Failure, Request, Response, Result, Upstream};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The manifests bind the same value.
const API_VERSION: &str = "2026-12-16.endive";

/// Stripe's API at a pinned version.
pub struct Stripe {
    api: Upstream,
    account: Option<String>,
}

impl Stripe {
    /// `account` is a connected account to act on, in place of the key's own.
    pub fn new(call: &Call, account: Option<String>) -> Result<Self> {
        Ok(Self { api: call.upstream("stripe")?, account })
    }

    pub fn get(&self, collection: &str, id: &str) -> Request {
        self.with_headers(self.api.get(["v1", collection, id]))
    }

    pub fn post(&self, collection: &str) -> Request {
        self.with_headers(self.api.post(["v1", collection]))
    }

    fn with_headers(&self, request: Request) -> Request {
        let request = request.header("Stripe-Version", API_VERSION);
        match &self.account {
            Some(account) => request.header("Stripe-Account", account),
            None => request,
        }
    }

    /// Sends `request` and reads the object that it answers with.
    pub fn fetch<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let response = request.send()?;
        if response.is_success() { response.json() } else { Err(failure(&response)) }
    }
}

#[derive(Deserialize)]
struct Envelope {
    error: ApiError,
}

#[derive(Default, Deserialize)]
struct ApiError {
    #[serde(rename = "type")]
    kind: Option<String>,
    code: Option<String>,
    message: Option<String>,
}

fn failure(response: &Response) -> Failure {
    let error = response.json::<Envelope>().map(|envelope| envelope.error).unwrap_or_default();
    let code = error.code.as_deref();
    let detail = match (response.status, error.message, code) {
        // Stripe's own message quotes the last characters of the key.
        (401 | 403, ..) => "Stripe refused the API key; check the secret and its permissions".to_owned(),
        (_, Some(message), Some(code)) => format!("{message} ({code})"),
        (_, Some(message), None) => message,
        (_, None, _) => response.text().into_owned(),
    };
    let message = response.describe(&detail);

    // `Stripe-Should-Retry` outranks the status.
    match (response.header("stripe-should-retry"), response.status, code) {
        (Some("true"), ..) => Failure::Transient(message),
        // Stripe stores a 500 under the idempotency key, so another attempt would only replay it.
        (Some("false"), 500.., _) => Failure::Unknown(message),
        (Some("false"), 409 | 429, _) => Failure::Rejected(message),
        (_, 409, _) => Failure::Transient(message),
        // The key was used before, with other parameters, and that request may have paid out.
        _ if error.kind.as_deref() == Some("idempotency_error") => Failure::Unknown(message),
        (.., Some("charge_already_refunded" | "charge_disputed")) => Failure::Rejected(message),
        _ => response.failure(&detail),
    }
}
