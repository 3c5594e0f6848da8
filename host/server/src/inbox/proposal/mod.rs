//! The pages of one proposal.

mod context;
pub(super) mod decide;
mod diff;
pub(super) mod edit;
mod facts;
mod field;
mod obstacles;
pub(super) mod page;
mod panel;
mod params;
pub(super) mod reveal;
mod standing;
mod timeline;
