//! Authority is a type. A grant is signed only from an [`Authorization`], and a handler runs only on
//! [`VerifiedWork`]. Both have private fields, and neither can be cloned or deserialised.
//!
//! Each way of gaining authority is one constructor in `authorization.rs`, which does its own checking.
//! A new kind of grant adds a constructor there, and changes nothing else about signing.

mod approvals;
mod authorization;
mod eligibility;
mod verified_work;

pub(crate) use self::approvals::sign_approval;
pub use self::approvals::{Progress, progress};
pub use self::authorization::{Authorization, SignedGrant};
pub use self::eligibility::{Eligibility, Limits, Memory, NotBlocked, RecordsError, Rules, eligibility, explain};
pub use self::verified_work::{VerifiedWork, WorkVerifier};
