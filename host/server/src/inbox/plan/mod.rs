//! The page of one plan.

pub(super) mod decide;
pub(super) mod page;
mod panel;
mod steps;

/// The checkboxes that leave steps out stand beside the steps, and join the decision's form by this id.
const FORM: &str = "plan-decision";
/// With a step's id, it names that step's checkbox.
const SKIP: &str = "skip-";
