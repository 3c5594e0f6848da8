//! The pages of one proposal.

mod context;
pub(super) mod decide;
mod diff;
pub(super) mod edit;
pub(super) mod facts;
mod field;
pub(super) mod obstacles;
pub(super) mod page;
pub(super) mod panel;
pub(super) mod params;
pub(super) mod reveal;
pub(super) mod standing;
mod timeline;
