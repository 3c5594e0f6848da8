//! Lets the pages in `allowed_origins` call `/mcp` from a browser.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ORIGIN, VARY,
};
use http::{HeaderValue, Method, StatusCode};
use url::Url;

use crate::Server;

/// Whether a call may be made is still settled by its token, and by the MCP service's own check of its origin.
pub(crate) async fn allow_pages(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let Some(origin) = request.headers().get(ORIGIN).cloned() else { return next.run(request).await };
    let settings = server.gate.snapshot().settings.clone();
    let is_allowed = origin.to_str().is_ok_and(|it| settings.mcp.allowed_origins.iter().any(|entry| admits(entry, it)));
    let asked_headers = request.headers().get(ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let mut response = match *request.method() {
        // A browser's preflight carries no token.
        Method::OPTIONS if is_allowed => StatusCode::NO_CONTENT.into_response(),
        Method::OPTIONS => StatusCode::FORBIDDEN.into_response(),
        _ => next.run(request).await,
    };
    let headers = response.headers_mut();
    headers.append(VARY, HeaderValue::from_static("origin"));
    if is_allowed {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
        headers.extend(asked_headers.map(|names| (ACCESS_CONTROL_ALLOW_HEADERS, names)));
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("www-authenticate, retry-after"));
        headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    }
    response
}

/// An entry with no port, or with `*` for it, admits any port.
fn admits(entry: &str, origin: &str) -> bool {
    let entry = entry.trim().trim_end_matches('/').trim_end_matches(":*");
    let (Ok(allowed), Ok(page)) = (Url::parse(entry), Url::parse(origin)) else {
        return entry == "null" && origin == "null";
    };
    let names_port = entry.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    allowed.scheme() == page.scheme()
        && allowed.host() == page.host()
        && (!names_port || allowed.port_or_known_default() == page.port_or_known_default())
}

#[cfg(test)]
mod tests {
    use super::admits;

    #[test]
    fn an_entry_admits_only_its_scheme_host_and_port() {
        assert!(admits("https://app.example:443", "https://app.example"));
        assert!(admits("http://[::1]:*", "http://[::1]:3000"));
        assert!(!admits("https://app.example:443", "https://app.example:8443"));
        assert!(!admits("https://app.example:*", "http://app.example"));
        assert!(!admits("https://app.example:*", "https://app.example.net"));
        assert!(!admits("https://app.example:*", "null"));
    }
}
