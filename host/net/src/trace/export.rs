//! Sends spans to a collector over OTLP, as the standard `OTEL_` variables say.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use tokio::runtime::Handle;

use crate::{NetError, client_builder, read_body};

const USUAL_PATIENCE: Duration = Duration::from_secs(10);
const TIME_TO_FLUSH: Duration = Duration::from_secs(3);
const LARGEST_ANSWER: usize = 64 << 10;

static EXPORT: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(
        "the protocol `{0}` is not spoken; set OTEL_EXPORTER_OTLP_PROTOCOL to `http/protobuf`, usually on port 4318"
    )]
    Protocol(String),
    #[error(transparent)]
    Client(#[from] NetError),
    #[error(transparent)]
    Settings(#[from] ExporterBuildError),
}

pub(super) fn tracer() -> Option<&'static SdkTracer> {
    EXPORT.get().map(|(_, tracer)| tracer)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_wanted() -> bool {
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let names_otlp = variable("OTEL_TRACES_EXPORTER").map(|names| names.split(',').any(|name| name.trim() == "otlp"));
    !is_disabled && names_otlp.unwrap_or_else(|| exporter_variable("ENDPOINT").is_some())
}

/// Says whether the variables ask for traces. Call it within a Tokio runtime.
pub fn start_exporting(role: &'static str) -> Result<bool, ExportError> {
    if !is_wanted() {
        return Ok(false);
    }
    if let Some(protocol) = exporter_variable("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        return Err(ExportError::Protocol(protocol));
    }
    let uses_tls = exporter_variable("ENDPOINT").is_some_and(|url| url.starts_with("https"));
    let ca_file = exporter_variable("CERTIFICATE").map(PathBuf::from);
    let patience = exporter_variable("TIMEOUT").and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
    let http = client_builder(uses_tls, ca_file.as_deref())?.timeout(patience.unwrap_or(USUAL_PATIENCE));
    let collector =
        Collector { http: http.build().map_err(NetError::from)?, runtime: Handle::current(), is_failing: false.into() };
    let exporter = SpanExporter::builder().with_http().with_http_client(collector).build()?;

    let mut resource = Resource::builder().with_attributes([
        KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
        KeyValue::new("actiond.role", role),
    ]);
    let is_named = variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|pairs| pairs.contains("service.name="));
    if !is_named && variable("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name("actiond");
    }
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build();
    let tracer = provider.tracer("actiond");
    Ok(EXPORT.set((provider, tracer)).is_ok())
}

/// Sends the spans that are still queued.
pub async fn finish_exporting() {
    if let Some((provider, _)) = EXPORT.get() {
        _ = tokio::task::spawn_blocking(|| provider.shutdown_with_timeout(TIME_TO_FLUSH)).await;
    }
}

/// The exporter has a thread of its own with no runtime, so it borrows the process's.
#[derive(Debug)]
struct Collector {
    http: reqwest::Client,
    runtime: Handle,
    is_failing: AtomicBool,
}

async fn send(http: reqwest::Client, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, NetError> {
    let answer = http.execute(request.try_into()?).await?;
    let mut response = http::Response::new(Bytes::new());
    *response.status_mut() = answer.status();
    *response.headers_mut() = answer.headers().clone();
    *response.body_mut() = read_body(answer, LARGEST_ANSWER).await?;
    Ok(response)
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let sent = self.runtime.spawn(send(self.http.clone(), request)).await?;
        let fault = match &sent {
            Ok(response) => (!response.status().is_success()).then(|| NetError::Status(response.status())),
            Err(error) => Some(error.clone()),
        };
        let was_failing = self.is_failing.swap(fault.is_some(), Ordering::Relaxed);
        if let Some(fault) = fault.filter(|_| !was_failing) {
            tracing::warn!(%fault, "the collector is not taking spans");
        }
        Ok(sent?)
    }
}
