//! Where a person connects their own accounts at upstreams, and sees and ends those connections.

pub(super) mod flow;
pub(super) mod page;

pub(super) const PATH: &str = "/connections";
