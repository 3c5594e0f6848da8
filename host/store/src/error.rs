//! Why the store cannot do what was asked.

use actiond_core::authority::RecordsError;
use actiond_core::digest::Digest;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Nothing was stored, and trying again may work.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A commit was sent and not confirmed.
    #[error("the store is unavailable, and the change may or may not have been stored: {0}")]
    InDoubt(String),
    /// Nothing was stored. Read again, and decide again.
    #[error("another change came first")]
    Conflict,
    /// The decision needs an account that its inquiry did not name. Read that, and decide again.
    #[error("the total of account {0} was not read")]
    TotalNotRead(Digest),
    #[error("the store holds something unreadable: {0}")]
    Corrupt(String),
    #[error("{0}")]
    CannotOpen(String),
}

impl StoreError {
    pub(crate) fn in_doubt(self) -> Self {
        if let Self::Unavailable(why) = self { Self::InDoubt(why) } else { self }
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

pub(crate) fn unavailable(error: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(error.to_string())
}

pub(crate) fn corrupt(error: impl std::fmt::Display) -> StoreError {
    StoreError::Corrupt(error.to_string())
}

/// The lifecycle hands a store's errors back without knowing their type.
impl From<RecordsError> for StoreError {
    fn from(error: RecordsError) -> Self {
        error.downcast().map_or_else(corrupt, |own| *own)
    }
}
