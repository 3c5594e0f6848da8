//! Turns an API's own description into ordinary manifests. The description is untrusted text.

mod documents;
mod draft;
mod error;
pub mod mcp;
mod merge;
mod names;
pub mod openapi;
mod plan;
mod record;
mod schema;
pub(crate) mod secrets;
mod selection;
mod shape;
mod toml_text;
mod upstream;
mod yaml;

pub use self::documents::{Documents, LARGEST_DESCRIPTION};
pub use self::draft::{Draft, Entry, Fixed};
pub use self::error::{ImportError, Skip};
pub use self::plan::{Importer, Outcome, Status};
pub use self::selection::Selection;
pub use self::upstream::ChosenUpstream;
