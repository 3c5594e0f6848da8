//! What can go wrong with an expression.

use crate::text::excerpt;

/// Each variant quotes the expression as it is written.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ExprError {
    #[error("`{}` is not a valid expression: {cause}", excerpt(expression, 200))]
    Syntax { expression: String, cause: SyntaxError },
    #[error("`{{{{` is not closed by `}}}}`")]
    Unclosed,
    #[error("`{expression}` cannot be evaluated: {cause}")]
    Evaluation { expression: String, cause: EvalError },
    #[error("`{expression}` gives {found}, not true or false")]
    NotACondition { expression: String, found: &'static str },
    #[error("`{expression}` gives {found}, which cannot stand in text")]
    NotText { expression: String, found: &'static str },
    #[error("`{expression}` is negative, or not a number")]
    NotAnAmount { expression: String },
}

impl ExprError {
    pub(crate) fn is_too_costly(&self) -> bool {
        matches!(self, Self::Evaluation { cause: EvalError::TooCostly(_), .. })
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SyntaxError {
    #[error("here it is written without `{{{{ }}}}`")]
    Braces,
    #[error("it cannot be read")]
    Unreadable,
    #[error("{} (column {column})", excerpt(message, 160))]
    Grammar { message: String, column: isize },
    #[error("`{pattern}` is not a regular expression ({})", cause.to_string().lines().last().unwrap_or_default())]
    Pattern { pattern: String, cause: regex::Error },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EvalError {
    #[error("{}", excerpt(&.0.to_string(), 200))]
    Interpreter(Box<cel::ExecutionError>),
    #[error("it passed the cost limit of {0} steps; send fewer or smaller items, or simplify the expression")]
    TooCostly(u64),
    #[error("the evaluator failed")]
    Panicked,
    #[error("the result is not a finite number")]
    NotFinite,
    #[error("a map's keys must be strings")]
    KeyNotText,
    #[error("a {0} has no JSON form; convert it with string()")]
    NoJsonForm(String),
}
