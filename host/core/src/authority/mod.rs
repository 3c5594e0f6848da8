//! Authority is a type. A grant is signed only from an [`Authorization`], and a handler runs only on
//! [`VerifiedWork`]. Both have private fields, and neither can be cloned or deserialised.
//!
//! Each way of gaining authority is one constructor in `authorization.rs`, which does its own checking.
//! A lookup's grant, which permits only reads, has a proof of its own in `lookup_grant.rs`.
//!
//! Code that holds a proof can sign:
//!
//! ```
//! # use actiond_core::{authority::*, grant::Grant, keys::SigningKey};
//! fn sign(key: &SigningKey, proof: Authorization, claims: Grant) -> SignedGrant {
//!     key.issue(proof, claims.id)
//! }
//! ```
//!
//! Code that holds only claims cannot, nor can it make a proof of them, read one, or use one twice:
//!
//! ```compile_fail,E0308
//! # use actiond_core::{authority::*, grant::Grant, keys::SigningKey};
//! # fn sign(key: &SigningKey, proof: Authorization, claims: Grant) -> SignedGrant {
//! key.issue(claims.clone(), claims.id)
//! # }
//! ```
//!
//! ```compile_fail,E0423
//! # use actiond_core::{authority::*, grant::Grant, keys::SigningKey};
//! # fn sign(key: &SigningKey, proof: Authorization, claims: Grant) -> SignedGrant {
//! key.issue(Authorization(claims.clone()), claims.id)
//! # }
//! ```
//!
//! ```compile_fail,E0277
//! # use actiond_core::{authority::*, grant::Grant, keys::SigningKey};
//! # fn sign(key: &SigningKey, proof: Authorization, claims: Grant) -> SignedGrant {
//! key.issue(serde_json::from_str("{}").unwrap(), claims.id)
//! # }
//! ```
//!
//! ```compile_fail,E0599
//! # use actiond_core::{authority::*, grant::Grant, keys::SigningKey};
//! # fn sign(key: &SigningKey, proof: Authorization, claims: Grant) -> SignedGrant {
//! key.issue(proof.clone(), claims.id)
//! # }
//! ```
//!
//! ```compile_fail,E0624
//! # use actiond_core::{authority::*, grant::Grant, keys::SigningKey};
//! # fn sign(key: &SigningKey, proof: Authorization, claims: Grant) -> SignedGrant {
//! key.sign(&serde_json::json!(claims)); key.issue(proof, claims.id)
//! # }
//! ```

mod approvals;
mod authorization;
mod eligibility;
mod exchange_grant;
mod lookup_grant;
mod release;
mod rules;
mod standing;
mod standing_signature;
mod verified_work;

pub(crate) use self::approvals::sign_approval;
pub use self::approvals::{Progress, progress};
pub(crate) use self::authorization::sign_release;
pub use self::authorization::{Authorization, SignedGrant};
pub use self::eligibility::{Eligibility, NotBlocked, eligibility, explain};
pub use self::exchange_grant::{AuthorizationCode, Exchange};
pub use self::lookup_grant::LookupPermission;
pub(crate) use self::lookup_grant::permission_to_look_up;
pub use self::rules::{Ineligible, Limits, Memory, RecordsError, Rules};
pub use self::standing::{shared_with, why_void};
pub(crate) use self::standing_signature::sign_standing_approvals;
pub use self::verified_work::{VerifiedWork, WorkVerifier};
