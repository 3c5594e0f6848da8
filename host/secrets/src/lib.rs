//! Where secrets come from. Each role is given a handle of its own type, which reads only what that role needs.

mod folder;
mod handles;

pub use actiond_config::secret_names::{GRANT_KEY, GRANT_PUBLIC_KEY};
pub use secrecy::{ExposeSecret, SecretString};

pub use crate::folder::{SecretError, SecretFolder};
pub use crate::handles::{ExecutorSecrets, GateSecrets, ServerSecrets};

/// 32 random bytes in hex.
pub fn random_key() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
