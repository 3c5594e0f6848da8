//! Why a request is outside its scope. These are for operators, since they name files and values.

use serde_json::Value;

use crate::expr::ExprError;
use crate::sensitive::MASK;
use crate::source::Place;
use crate::text::excerpt;

#[derive(Debug, thiserror::Error)]
pub enum Violation {
    #[error("{request} is refused: {cause}")]
    Malformed { request: String, cause: Malformed },
    #[error("{file} permits no request, but the handler sent {request}")]
    NoRule { file: String, request: String },
    /// Tells of the rule that the request came nearest to.
    #[error("{place} {cause} (in {request})")]
    Mismatch { place: Place, cause: Box<Mismatch>, request: String },
    /// The `otherwise` of a rule whose `when` is false.
    #[error("{0}")]
    Otherwise(String),
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the URL must be absolute, built from an upstream's base URL")]
    NotAbsolute,
    #[error("the URL holds a control character or a `#`; percent-encode it")]
    Unencoded,
    #[error("the URL's host holds `@` or `\\`")]
    Host,
    #[error("the {0} is not UTF-8")]
    NotText(&'static str),
}

/// How a request differs from one rule. Each message continues a sentence that starts with the rule's place.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("permits only {0}, but the handler called another address")]
    Upstream(String),
    #[error("does not match, because {0}")]
    Unfillable(#[from] BindError),
    #[error("applies only when `{0}`, which is false")]
    ConditionIsFalse(String),
    #[error("permits no call, since its `for_each` is empty")]
    EmptyList,
    #[error("permits the path {permitted}, but the handler asked for {}", excerpt(sent, 200))]
    Path { permitted: String, sent: String },
    #[error("permits {0}, but the handler used another method")]
    Method(String),
    #[error("lists `{0}` once, but the handler repeated it")]
    Repeated(String),
    #[error("does not list `{}`, but the handler sent it", excerpt(.0, 100))]
    Unlisted(String),
    #[error("{}", describe_difference(name, bound.as_ref(), sent.as_ref()))]
    Field { name: String, bound: Option<Value>, sent: Option<Value> },
    #[error("permits no body, but the handler sent one")]
    UnexpectedBody,
    #[error("permits a form, but the body is not UTF-8")]
    NotAForm,
    #[error("permits a multipart body, but this is not one, or its `Content-Type` gives no boundary")]
    NotMultipart,
    #[error("permits JSON, but the body is not strict JSON: {0}")]
    NotJson(std::sync::Arc<crate::json::JsonError>),
    #[error("permits no control character, but header `{}` has one", excerpt(.0, 80))]
    ControlCharacter(String),
    #[error("permits one call for each item, but the handler made another")]
    ItemUsed,
    #[error("permits {0} call(s), but the handler made another")]
    Count(usize),
    #[error("permits {0} call(s) in group `{1}`, but the handler made another")]
    GroupCount(usize, String),
    #[error("was used up by an earlier attempt, whose write may have happened, and this is not the same request")]
    NotARepeat,
    #[error("leaves the handler a choice, and nobody knows what an earlier attempt chose")]
    UnknownChoice,
}

impl Mismatch {
    /// For an action with sensitive parameters, which a handler could have put anywhere.
    pub(super) fn without_values(self) -> Self {
        let masked = |value: Option<Value>| value.map(|_| MASK.into());
        match self {
            Self::Unfillable(cause) => cause.without_values().into(),
            Self::Path { .. } => Self::Path { permitted: "that it states".into(), sent: "another".into() },
            Self::Field { name, bound, sent } => Self::Field { name, bound: masked(bound), sent: masked(sent) },
            Self::Unlisted(_) => Self::Unlisted(MASK.into()),
            Self::ControlCharacter(_) => Self::ControlCharacter(MASK.into()),
            other => other,
        }
    }
}

impl From<ExprError> for Mismatch {
    fn from(error: ExprError) -> Self {
        BindError::from(error).into()
    }
}

/// Why a rule cannot be filled in with these values.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BindError {
    #[error(transparent)]
    Expr(#[from] ExprError),
    #[error("its fields are not a table")]
    NotATable,
    #[error("`{0}` is bound twice")]
    BoundTwice(String),
    #[error("`{expression}` gives `{}`, which cannot be a path segment", excerpt(value, 100))]
    Segment { expression: String, value: String },
    #[error("`{0}` gives no path segment")]
    NoSegment(String),
    #[error("a wildcard has no value")]
    Wildcard,
    #[error("`body` gives {0}, not text")]
    BodyNotText(&'static str),
    #[error("a list is needed, but its expression gives {0}")]
    NotAList(&'static str),
    #[error("`{expression}` has {count} items, and the action takes at most {most}")]
    TooManyItems { expression: String, count: usize, most: usize },
    #[error("the key `{}` is empty or holds a bracket, so in a form or query it would read as another", excerpt(.0, 100))]
    AmbiguousKey(String),
    #[error("an item of a list is null or empty, which a form or query cannot send")]
    EmptyItem,
    #[error("`{expression}` holds `{separator}`, which parts it from the value before it in the path")]
    Separator { expression: String, separator: String },
    #[error(
        "a part's file name must be text with no quote, backslash, control character or `..`, and its type a media type"
    )]
    PartHeader,
    #[error("header `{}` holds a line break or another control character", excerpt(.0, 80))]
    Header(String),
    /// The `otherwise` of a rule whose `when` is false.
    #[error("{0}")]
    Otherwise(String),
    #[error("the names of its fields come to more than {} MiB; send shorter keys or fewer values", .0 >> 20)]
    NamesTooLong(usize),
}

impl BindError {
    pub(crate) fn without_values(self) -> Self {
        match self {
            Self::Segment { expression, .. } => Self::Segment { expression, value: MASK.into() },
            Self::AmbiguousKey(_) => Self::AmbiguousKey(MASK.into()),
            other => other,
        }
    }

    pub(super) fn is_too_costly(&self) -> bool {
        matches!(self, Self::Expr(cause) if cause.is_too_costly())
    }
}

/// How far a request got through a rule. The rule that it got furthest through is the one reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Upstream,
    Path,
    Method,
    Condition,
    Query,
    Body,
    Headers,
    Count,
}

pub(super) type Miss = (Stage, Mismatch);

fn describe_difference(name: &str, bound: Option<&Value>, sent: Option<&Value>) -> String {
    let show = |value: &Value| excerpt(&value.to_string(), 200).into_owned();
    let rule = bound.map_or(format!("requires `{name}` to be absent"), |it| format!("binds `{name}` to {}", show(it)));
    format!("{rule}, but the handler {}", sent.map_or("left it out".into(), |sent| format!("sent {}", show(sent))))
}
