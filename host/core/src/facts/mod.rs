//! Facts: what an executor has read of an action's target, as against what the agent says of it.

mod definition;
mod record;
mod shown;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use self::definition::Usage;
pub use self::definition::{Fact, FactFile, FactList};
pub use self::record::Facts;
pub use self::shown::{ShownFact, ShownFacts, in_order};
pub use self::values::FactValues;
