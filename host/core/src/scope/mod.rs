//! Which requests one attempt may send.
//!
//! [`Scope::admit`] is the only way from a handler's request to an [`Admitted`] one, and what it
//! returns is rebuilt from the values that it checked: no byte of the handler's own framing survives.

mod answers;
mod attempt;
mod body;
mod bound;
mod counts;
mod describe;
mod error;
mod fields;
mod lookup_run;
mod lookups;
mod message;
pub mod multipart;
mod pages;
mod parts;
mod path;
mod permit;
#[cfg(test)]
mod properties;
mod request;
mod response;
mod rule;
mod rule_file;
mod rule_reader;
mod shape;
mod steps;
#[cfg(test)]
mod tests;
mod tool;
mod undo;
mod undo_offer;
mod walk;

pub use self::answers::Conclusion;
pub use self::attempt::Scope;
pub use self::error::{BindError, Malformed, Mismatch, Violation};
pub use self::lookup_run::LookupRun;
pub(crate) use self::lookups::read_lookups;
pub use self::lookups::{Lookup, LookupFile};
pub use self::message::{Admitted, Answer, Request};
pub use self::permit::{Binding, Permit, PermittedField};
pub use self::rule::Rule;
pub use self::rule_file::RuleFile;
pub use self::rule_reader::is_read_method;
pub(crate) use self::rule_reader::read_rules;
pub use self::steps::Step;
pub use self::undo::{UndoFile, UndoRule};
