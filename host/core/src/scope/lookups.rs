//! An action's lookups: fully bound reads, which the executor makes by itself.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::fields::Lists;
use super::response::response_type;
use super::rule::Rule;
use super::rule_file::RuleFile;
use super::rule_reader::read_lookup_rule;
use crate::expr::{Reader, Types, is_identifier};
use crate::source::Fault;

/// A read that the executor makes when the action is proposed, and again before it runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LookupFile {
    /// Facts and later lookups see its answer as `lookups.NAME`.
    name: String,
    /// An `[upstreams.NAME]` of the settings.
    upstream: String,
    /// The default is GET.
    method: Option<String>,
    /// Below the upstream's base path.
    path: Option<String>,
    /// For an MCP upstream, in place of `method` and `path`.
    tool: Option<String>,
    #[expect(dead_code, reason = "read from the JSON form of the file")]
    arguments: Option<Value>,
    query: Option<Value>,
    form: Option<Value>,
    #[expect(dead_code, reason = "read from the JSON form of the file")]
    json: Option<Value>,
    #[expect(dead_code, reason = "read from the JSON form of the file")]
    body: Option<String>,
    /// How `query` and `form` write a list of plain values.
    lists: Option<Lists>,
    headers: Option<Map<String, Value>>,
    /// Marks a request that changes nothing although its method could.
    #[serde(default)]
    reads: bool,
    /// An expression that must be true for it to be sent.
    when: Option<String>,
    /// An expression on `response` that is true when the upstream refused the request.
    refused_when: Option<String>,
    /// Statuses, besides 2xx, whose answers are facts rather than failures.
    #[serde(default)]
    statuses: Vec<u16>,
}

#[derive(Debug)]
pub struct Lookup {
    pub name: String,
    pub rule: Rule,
    pub(super) statuses: Vec<u16>,
}

/// The lookups, and `types` with all their answers. `manifest` is the whole file as JSON.
pub(crate) fn read_lookups(
    files: &[LookupFile],
    manifest: &Value,
    reader: &mut Reader,
    types: &Types,
) -> Result<(Vec<Lookup>, Types), Fault> {
    let mut lookups: Vec<Lookup> = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let rule = read_lookup_rule(&file.as_rule(), index, manifest, reader, &types_after(&files[..index], types))?;
        let faults = [
            (!is_identifier(&file.name), "a lookup's `name` takes letters, digits and `_`, starting with a letter"),
            (lookups.iter().any(|earlier| earlier.name == file.name), "an earlier lookup has this `name`"),
            (
                rule.writes,
                "a lookup runs before anyone has approved, so it must be a read; if this changes nothing, set `reads = true`",
            ),
            (rule.has_wildcard(), "no handler fills a lookup in, so it cannot use wildcards"),
            (file.statuses.iter().any(|status| !(200..600).contains(status)), "`statuses` are from 200 to 599"),
        ];
        if let Some((_, why)) = faults.into_iter().find(|(applies, _)| *applies) {
            return Err(rule.place.fault(why));
        }
        lookups.push(Lookup { name: file.name.clone(), rule, statuses: file.statuses.clone() });
    }
    Ok((lookups, types_after(files, types)))
}

fn types_after(files: &[LookupFile], types: &Types) -> Types {
    types.clone().with("lookups", Types::table(files.iter().map(|file| (file.name.as_str(), response_type()))))
}

impl LookupFile {
    fn as_rule(&self) -> RuleFile {
        RuleFile {
            upstream: self.upstream.clone(),
            method: self.method.clone().or(Some("GET".into())),
            tool: self.tool.clone(),
            path: self.path.clone(),
            query: self.query.clone(),
            form: self.form.clone(),
            lists: self.lists,
            headers: self.headers.clone(),
            max_calls: Some(1),
            reads: self.reads,
            when: self.when.clone(),
            refused_when: self.refused_when.clone(),
            ..RuleFile::default()
        }
    }
}
