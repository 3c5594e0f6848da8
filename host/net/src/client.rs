//! The starting point of every outgoing HTTP client: no redirects, no retries, and no proxy from the environment.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::{NetError, tls};

/// Reading the system's roots takes a while, so `uses_tls = false` leaves them out.
pub fn client_builder(uses_tls: bool, ca_file: Option<&Path>) -> Result<reqwest::ClientBuilder, NetError> {
    tls::client_config(uses_tls, ca_file).map(client_builder_with)
}

pub fn client_builder_with(tls: rustls::ClientConfig) -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(Duration::from_secs(10))
        .user_agent(concat!("actiond/", env!("CARGO_PKG_VERSION")))
}

/// Reads a body of at most `limit` bytes.
pub async fn read_body(response: reqwest::Response, limit: usize) -> Result<Bytes, NetError> {
    match Limited::new(reqwest::Body::from(response), limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(NetError::TooLarge(limit)),
        Err(error) => Err(NetError::of_transport(&*error)),
    }
}

/// Sends the request, and reads the body of a 2xx answer.
pub async fn read_success(request: reqwest::RequestBuilder, limit: usize) -> Result<Bytes, NetError> {
    let response = request.send().await?;
    if !response.status().is_success() {
        return Err(NetError::Status(response.status()));
    }
    read_body(response, limit).await
}
