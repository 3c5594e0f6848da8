//! Why a schema cannot be used.

use jsonschema::ValidationError;

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("this is not a usable JSON Schema: {0}")]
    Unusable(Box<ValidationError<'static>>),
    #[error("a `$ref` must point inside this schema, starting with `#`")]
    OutsideReference,
    #[error("unknown JSON Schema keyword `{keyword}`{hint}")]
    UnknownKeyword { keyword: String, hint: String },
}
