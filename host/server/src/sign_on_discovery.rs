//! Reaching the sign-on provider, and what it last said of itself.

use std::time::{Duration, Instant};

use actiond_core::address::check_url;
use actiond_net::read_body;
use openidconnect::core::CoreProviderMetadata;
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse, IssuerUrl};

use crate::sign_on_error::SsoError;

const PATIENCE: Duration = Duration::from_secs(15);

const LARGEST_ANSWER: usize = 1 << 20;

/// Anyone can begin a login, and each would be two requests to the provider.
const DISCOVERY_KEPT: Duration = Duration::from_secs(3);

/// What the provider last said of itself, and when.
#[derive(Default)]
pub(crate) struct Discovery(tokio::sync::Mutex<Option<(Instant, IssuerUrl, Discovered)>>);

type Discovered = Result<CoreProviderMetadata, SsoError>;

impl Discovery {
    pub async fn of(&self, issuer: IssuerUrl, http: &Http) -> Discovered {
        let mut last = self.0.lock().await;
        if let Some((.., found)) = last.as_ref().filter(|(at, of, _)| *of == issuer && at.elapsed() < DISCOVERY_KEPT) {
            return found.clone();
        }
        let found = CoreProviderMetadata::discover_async(issuer.clone(), http).await.map_err(SsoError::protocol);
        last.insert((Instant::now(), issuer, found)).2.clone()
    }
}

pub(crate) struct Http(pub reqwest::Client);

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = SsoError;
    type Future = futures_util::future::BoxFuture<'c, Result<HttpResponse, SsoError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let failed = |error: reqwest::Error| SsoError::Unreachable(error.into());
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request).map_err(failed)?;
            *request.timeout_mut() = Some(PATIENCE);
            // The provider names its own endpoints, and the client secret must not cross a network bare.
            check_url(request.url(), false).map_err(|_| SsoError::Cleartext)?;
            let answer = self.0.execute(request).await.map_err(failed)?;
            let mut response = HttpResponse::default();
            *response.status_mut() = answer.status();
            *response.headers_mut() = answer.headers().clone();
            *response.body_mut() = read_body(answer, LARGEST_ANSWER).await.map_err(SsoError::Unreadable)?.into();
            Ok(response)
        })
    }
}
