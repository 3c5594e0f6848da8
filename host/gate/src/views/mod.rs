//! What agents and reviewers are shown.

mod facts;
mod installation;
mod message;
mod plan;
mod plan_message;
mod proposal;
mod standing;

pub use self::installation::*;
pub use self::message::success;
pub use self::plan::*;
pub use self::proposal::*;
pub use self::standing::*;
