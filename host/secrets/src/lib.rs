//! Where secrets come from. Each role is given a handle of its own type, which reads only what that role needs.

mod error;
mod folder;
mod handles;
mod local;
mod sources;
mod text;
mod vault;

pub use actiond_config::secret_names::{CONNECTION_KEY, GRANT_KEY, GRANT_PUBLIC_KEY};
pub use secrecy::{ExposeSecret, SecretString};

pub use crate::error::SecretError;
pub use crate::folder::SecretFolder;
pub use crate::handles::{ExecutorSecrets, GateSecrets, ServerSecrets};
pub use crate::sources::Secrets;

/// 32 random bytes in hex.
pub fn random_key() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
