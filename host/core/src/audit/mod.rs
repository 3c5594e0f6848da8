//! What goes on record: typed events, the entries that hold them in the chain, and signed checkpoints.

mod checkpoint;
mod entry;
mod event;

pub use self::checkpoint::{Checkpoint, Head};
pub use self::entry::{Actor, Content, Entry, Record, Unsealed, VERSION};
pub use self::event::{AttemptEnd, Change, Event, PlanMark};
