//! Keeps a value one value inside a body that is written as text.

mod spot;
mod syntax;
#[cfg(test)]
mod tests;

pub(crate) use self::spot::Spot;
pub(crate) use self::syntax::Syntax;
