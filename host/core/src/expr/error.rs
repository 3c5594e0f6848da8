//! What can go wrong with an expression.

use cel::ExecutionError;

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
    /// The interpreter's words can quote any value. This keeps only what the expression's own text could have told.
    pub(crate) fn without_values(self) -> Self {
        let Self::Evaluation { expression, cause: EvalError::Interpreter(error) } = self else { return self };
        let cause = match &*error {
            ExecutionError::NoSuchKey(key) if expression.contains(key.as_str()) => EvalError::Interpreter(error),
            ExecutionError::NoSuchOverload(_) => EvalError::Interpreter(error),
            ExecutionError::IndexOutOfBounds(_) => EvalError::Plain("a list is too short".into()),
            _ => EvalError::Plain("a value does not suit it".into()),
        };
        Self::Evaluation { expression, cause }
    }

    /// Without the expression, which may be long.
    pub(crate) fn cause_in_words(&self) -> String {
        if let Self::Evaluation { cause, .. } = self { cause.to_string() } else { self.to_string() }
    }

    /// The parameter whose absence caused this.
    pub(crate) fn missing_param(&self) -> Option<&str> {
        let Self::Evaluation { expression, cause: EvalError::Interpreter(error) } = self else { return None };
        let ExecutionError::NoSuchKey(key) = &**error else { return None };
        expression.contains(&format!("params.{key}")).then_some(key)
    }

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

/// In place of the parser's complaint about an operator from another language.
pub(super) fn operator_advice(complaint: &str) -> Option<&'static str> {
    let token = complaint.split('\'').nth(1)?;
    match token {
        "and" | "AND" => Some("write `&&` for and"),
        "or" | "OR" => Some("write `||` for or"),
        _ if token.starts_with('=') && !token.starts_with("==") => Some("write `==` to compare"),
        _ => None,
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EvalError {
    #[error("{}", excerpt(&.0.to_string(), 200))]
    Interpreter(Box<ExecutionError>),
    /// In words that quote no value.
    #[error("{0}")]
    Plain(String),
    #[error("it passed the cost limit of {0} steps; send fewer or smaller items, or simplify the expression")]
    TooCostly(u64),
    #[error("the evaluator failed")]
    Panicked,
    #[error("the result is not a finite number")]
    NotFinite,
    #[error("a map's keys must be strings")]
    KeyNotText,
    #[error("{0} has no JSON form; convert it with string(), or base64.encode()")]
    NoJsonForm(String),
}

const OUR_FUNCTION: &str = "actiond";

/// An error of one of our functions. `message` must quote no value.
pub(super) fn refusal(message: impl ToString) -> ExecutionError {
    ExecutionError::function_error(OUR_FUNCTION, message)
}

impl EvalError {
    pub(super) fn of_interpreter(error: ExecutionError) -> Self {
        match error {
            ExecutionError::FunctionError { function, message } if function == OUR_FUNCTION => Self::Plain(message),
            ExecutionError::NoSuchOverload(_) if error.to_string().contains("'_._' applied to '(null_type") => {
                Self::Plain("it reads a field of null, such as the `json` of an answer that has no JSON body".into())
            }
            other => Self::Interpreter(other.into()),
        }
    }
}
