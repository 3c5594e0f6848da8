//! What agents and reviewers are shown.

mod facts;
mod installation;
mod message;
mod proposal;
mod standing;

pub use self::installation::*;
pub use self::message::success;
pub use self::proposal::*;
pub use self::standing::*;
