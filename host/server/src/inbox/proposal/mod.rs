//! The pages of one proposal.

pub(super) mod decide;
mod diff;
pub(super) mod edit;
mod facts;
pub(super) mod page;
mod panel;
mod params;
pub(super) mod reveal;
mod timeline;
