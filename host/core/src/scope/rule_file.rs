//! An `[[egress]]` rule as a manifest writes it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::fields::Lists;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleFile {
    /// Offers this rule's accepted answers to later rules as `responses.NAME`.
    pub(super) name: Option<String>,
    /// An `[upstreams.NAME]` of the settings.
    pub(super) upstream: String,
    pub(super) method: Option<String>,
    /// Below the upstream's base path. `*` is any one segment, and a final `**` the rest.
    pub(super) path: Option<String>,
    /// For an MCP upstream, in place of `method` and `path`.
    pub(super) tool: Option<String>,
    /// The tool's arguments: a table, or `"*"`.
    #[expect(dead_code, reason = "read from the JSON form of the file")]
    pub(super) arguments: Option<Value>,
    /// A table of fields, or `"*"`. Without it there is no query string.
    pub(super) query: Option<Value>,
    /// A table of form fields, or `"*"`.
    pub(super) form: Option<Value>,
    /// The JSON body, or `"*"`.
    #[expect(dead_code, reason = "read from the JSON form of the file")]
    pub(super) json: Option<Value>,
    /// A table of parts, or `"*"`. Each is a value, or a table of `content`, `filename`, `type` and `for_each`.
    #[expect(dead_code, reason = "read from the JSON form of the file")]
    pub(super) multipart: Option<Value>,
    /// The body as text or bytes, or `"*"`.
    #[expect(dead_code, reason = "read from the JSON form of the file")]
    pub(super) body: Option<String>,
    /// How `query` and `form` write a list of plain values.
    pub(super) lists: Option<Lists>,
    /// Every header that the handler may set, other than `Accept`.
    pub(super) headers: Option<Map<String, Value>>,
    /// For each approval if it writes, and for each attempt if it reads. The default is 1 for a write and 20 for a read.
    pub(super) max_calls: Option<usize>,
    /// Marks a request that changes nothing although its method could.
    #[serde(default)]
    pub(super) reads: bool,
    /// Marks a request that can change something although its method is a read's.
    #[serde(default)]
    pub(super) writes: bool,
    /// An expression that must be true for the rule to apply.
    pub(super) when: Option<String>,
    /// `when` in words, for approvers. It continues "Only if".
    pub(super) only_if: Option<String>,
    /// If `when` is false, the run stops and fails with this message.
    pub(super) otherwise: Option<String>,
    /// Rules in one group share one count.
    pub(super) group: Option<String>,
    /// An expression that gives a list. One call is permitted for each `item`.
    pub(super) for_each: Option<String>,
    pub(super) pages: Option<PagesFile>,
    /// An expression on `response` that is true when the upstream refused the request.
    pub(super) refused_when: Option<String>,
    /// An expression on `response` that is true when an answer other than 2xx accepts the request.
    pub(super) accepted_when: Option<String>,
    pub(super) unfinished: Option<UnfinishedFile>,
    /// The action can succeed although this request is refused.
    #[serde(default)]
    pub(super) optional: bool,
}

/// Has `builtin:request` read further pages. The rule's fields name the next one as `pages.?cursor`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PagesFile {
    /// The most pages to read.
    pub(super) max: usize,
    /// An expression on `response` that gives the next page's cursor, or `null` after the last.
    pub(super) next: Option<String>,
    /// An expression on `response` that gives the next page's URL, from whose query the cursor is taken.
    /// Without `next` or `link`, that URL is the one in the `Link` header.
    pub(super) link: Option<String>,
    /// An expression on `response` that gives the page's items. The default is its whole body.
    pub(super) items: Option<String>,
}

/// For an upstream that accepts a request before it has done the work.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnfinishedFile {
    /// An expression on `response`.
    pub(super) when: String,
    /// What has yet to happen. The agent is told this in place of "Done".
    pub(super) message: String,
}
