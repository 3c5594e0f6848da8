//! Why an import stops, and why one operation is left out of it.

use std::path::PathBuf;

use actiond_core::source::Fault;
use actiond_core::text::NAME_RULE;
use actiond_core::units::Size;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    File(#[from] Fault),
    #[error("the description is larger than {0}, or has more than 20,000 files")]
    TooLarge(Size),
    #[error("{0} has no `openapi` or `swagger` key; name a Swagger 2.0 or OpenAPI 3 description, in JSON or YAML")]
    NotADescription(String),
    #[error("the description is of version {0}; Swagger 2.0, OpenAPI 3.0 and OpenAPI 3.1 can be imported")]
    Version(String),
    #[error("{} holds several descriptions ({}); name one of those files", .0.display(), .1)]
    SeveralRoots(PathBuf, String),
    #[error("--as `{0}` cannot name an upstream; {NAME_RULE}, and no more than 40")]
    BadName(String),
    #[error("{0}; say where the API is with --url")]
    NeedsUrl(String),
    #[error("[upstreams.{name}] is at {url}, so --url cannot be used; leave it out, or import under another name")]
    OtherUrl { name: String, url: String },
    #[error("[upstreams.{name}] {has} `protocol = \"mcp\"`; import under another name, or change the settings")]
    OtherProtocol { name: String, has: &'static str },
    #[error("--{flag} `{pattern}` matches nothing{hint}; --list shows what there is")]
    NoMatch { flag: &'static str, pattern: String, hint: String },
    #[error("nothing is selected; see what there is with --list, then choose with --only GLOB or --all")]
    NothingSelected,
    #[error("--set {0}: write PARAM=VALUE")]
    NotAnAssignment(String),
    #[error("--set: no selected action has a parameter `{0}`")]
    NoParameter(String),
    #[error("--set cannot be applied to {action}, which is installed: {why}. Mend that, or remove the action")]
    StaysUnfixed { action: String, why: String },
}

/// Why an operation cannot become an action.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Skip {
    #[error("its `$ref` to `{reference}` {why}")]
    Reference { reference: String, why: String },
    #[error("its schemas are too large, or are nested too deeply")]
    TooLarge,
    #[error("the manifests of one import may take 128 MiB; select fewer at a time")]
    TooMuch,
    #[error("it is served by {0}; import it under another name, with that --url")]
    OtherServer(String),
    #[error("its path cannot be sent: {0}")]
    Path(&'static str),
    #[error("it requires the parameter `{name}`, {why}")]
    Parameter { name: String, why: &'static str },
    #[error("its body cannot be written: {0}")]
    Body(&'static str),
    #[error("--set gives `{0}` a value that its schema refuses")]
    FixedValue(String),
    #[error("you have edited `{0}`, which --set would change")]
    EditedWhereFixed(String),
    #[error("its manifest does not load: {0}")]
    DoesNotLoad(String),
    #[error("it would break the policy: {0}")]
    BreaksPolicy(String),
    #[error("{0} is in the way, and was not written by this import")]
    InTheWay(String),
}
