//! OpenTelemetry traces. A span holds names from the settings, ids and outcomes, and never what an agent, a handler
//! or an upstream said.

mod export;
mod span;

pub use self::export::{ExportError, finish_exporting, start_exporting};
pub use self::span::Span;
