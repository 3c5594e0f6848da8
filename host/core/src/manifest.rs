//! An action's allowlist entry: the component it pins and all that the component may do.

use std::collections::BTreeMap;
use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::digest::Digest;
use crate::expr::{Expr, Reader, Types, Vars};
use crate::intent::Intent;
use crate::params::{FieldError, ParamSchema};
use crate::scope::{Rule, RuleFile};
use crate::source::{Fault, Place, Source};
use crate::template::Template;
use crate::text::{NAME_RULE, excerpt, is_name};
use crate::units::{Size, Span};
use crate::upstream::Upstream;

/// The bundled component that sends a manifest's rules as they stand.
pub const BUILTIN_REQUEST: &str = "builtin:request";

/// `handlers/NAME.toml`: one action.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "actiond action manifest")]
pub struct ManifestFile {
    /// The name that agents propose and policy matches.
    action: String,
    /// What agents are told the action does.
    description: String,
    effect: Effect,
    /// A file beside the manifest, or `builtin:request`.
    component: String,
    /// The component file's SHA-256.
    sha256: Option<Digest>,
    /// What is acted on, from the parameters.
    #[serde(default)]
    target: String,
    /// The sentence that an approver reads. The default is the action and its target.
    summary: Option<String>,
    /// May run again after an unknown outcome.
    #[serde(default)]
    idempotent: bool,
    /// May succeed without an accepted write.
    #[serde(default)]
    may_skip: bool,
    /// For policy.
    #[serde(default)]
    labels: Vec<String>,
    /// Conditions on a proposal that JSON Schema cannot express.
    #[serde(default)]
    require: Vec<RequirementFile>,
    /// A JSON Schema (2020-12) for the parameters. The default takes none.
    params: Option<Map<String, Value>>,
    /// The requests that the component may send.
    #[serde(default)]
    egress: Vec<RuleFile>,
    #[serde(default)]
    limits: RunLimits,
    /// Passed to the component, and visible to expressions.
    #[serde(default)]
    #[expect(dead_code, reason = "read from the JSON form of the file, which is what the digest covers")]
    settings: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RequirementFile {
    /// An expression that must be true.
    that: String,
    /// What the agent is told when it is not.
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Reversible,
    Irreversible,
}

impl Effect {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Reversible => "reversible",
            Self::Irreversible => "irreversible",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunLimits {
    /// For one attempt, requests included.
    pub timeout: Span,
    pub memory: Size,
}

impl Default for RunLimits {
    fn default() -> Self {
        Self { timeout: Span::seconds(30), memory: Size::mib(128) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Component {
    /// Relative to the manifest.
    File {
        path: String,
        sha256: Digest,
    },
    BuiltinRequest,
}

#[derive(Debug)]
pub struct Manifest {
    /// Where `action` is written.
    pub place: Place,
    pub action: String,
    pub description: String,
    pub effect: Effect,
    pub component: Component,
    pub idempotent: bool,
    pub may_skip: bool,
    pub labels: Vec<String>,
    pub params: ParamSchema,
    pub egress: Vec<Rule>,
    pub limits: RunLimits,
    pub settings: Value,
    pub summary: Template,
    pub warnings: Vec<Fault>,
    /// A setting that is written `2.0` is a double to expressions.
    settings_with_doubles: Value,
    target: Template,
    requirements: Vec<(Expr, String)>,
    /// The file as written, less `description`.
    written: Value,
}

/// A proposal that fits its action.
pub struct Accepted {
    pub intent: Intent,
    pub summary: String,
}

impl Manifest {
    pub fn parse(source: &Source) -> Result<Self, Fault> {
        let file: ManifestFile = source.parse()?;
        let mut written = source.to_json()?;
        written.as_object_mut().map(|keys| keys.remove("description"));
        if !is_name(&file.action) {
            return Err(source.fault(&["action"], format!("`{}` cannot name an action; {NAME_RULE}", file.action)));
        }
        let schema = match file.params {
            Some(_) => written["params"].clone(),
            None => json!({ "type": "object", "additionalProperties": false }),
        };
        let params = ParamSchema::new(schema).map_err(|(path, why)| {
            let path: Vec<_> = std::iter::once("params").chain(path.iter().map(String::as_str)).collect();
            source.fault(&path, why)
        })?;
        let settings = written.get("settings").cloned().unwrap_or_else(|| json!({}));

        let text = || json!({ "type": "string" });
        let types = (Types::default().with("params", params.as_json().clone()))
            .with("settings", schema_of(&settings))
            .with("agent", text())
            .with("user", json!({ "type": ["string", "null"] }))
            .with("proposal_id", text());
        let mut reader = Reader { source, warnings: Vec::new() };
        let target = reader.template(&["target"], &file.target, &types)?;
        if target.mentions("proposal_id") {
            return Err(source.fault(&["target"], "a target cannot use `proposal_id`: no two intents would be alike"));
        }
        let types = types.with("target", text());
        let summary = file.summary.unwrap_or_else(|| format!("{} {{{{ target }}}}", file.action));
        let summary = reader.template(&["summary"], &summary, &types)?;
        let mut requirements = Vec::new();
        for (index, requirement) in file.require.into_iter().enumerate() {
            let that = reader.condition(&["require", &index.to_string(), "that"], &requirement.that, &types)?;
            requirements.push((that, requirement.message));
        }

        let manifest = Self {
            place: source.place(&["action"]),
            component: component(source, file.component, file.sha256)?,
            egress: Rule::parse_all(&file.egress, &written["egress"], &mut reader, &types)?,
            warnings: reader.warnings,
            action: file.action,
            description: file.description,
            effect: file.effect,
            idempotent: file.idempotent,
            may_skip: file.may_skip,
            labels: file.labels,
            limits: file.limits,
            params,
            settings_with_doubles: with_doubles(&settings, &source.parse::<Value>()?["settings"]),
            settings,
            summary,
            target,
            requirements,
            written,
        };
        manifest.check_rules()?;
        Ok(manifest)
    }

    fn check_rules(&self) -> Result<(), Fault> {
        for rule in &self.egress {
            if self.effect == Effect::Read && rule.writes {
                let why = "a `read` action may hold only reads; change `effect`, or mark this rule `reads = true`";
                return Err(rule.place.fault(why));
            }
            if rule.optional && !rule.writes && !rule.can_refuse() && self.component != Component::BuiltinRequest {
                return Err(rule
                    .place
                    .fault("`optional` does nothing on a handler's read that has no `refused_when`; remove it"));
            }
            if self.component == Component::BuiltinRequest && !rule.is_fully_bound() {
                let why = "`builtin:request` sends rules as they stand, so they cannot use wildcards or `responses`";
                return Err(rule.place.fault(why));
            }
        }
        if self.component == Component::BuiltinRequest && self.egress.is_empty() {
            return Err(self.place.fault("`builtin:request` needs an [[egress]] rule to send"));
        }
        Ok(())
    }

    /// Turns what an agent sent into the one value that is judged, shown, hashed and run.
    pub fn accept(
        &self,
        proposal_id: &str,
        agent: &str,
        user: Option<&str>,
        params: Value,
        claimed_target: Option<&str>,
    ) -> Result<Accepted, Vec<FieldError>> {
        let refusal = |field: &str, why: &dyn Display| vec![FieldError::new(field, why)];
        let mut intent = Intent {
            agent: agent.into(),
            user: user.map(Into::into),
            action: self.action.clone(),
            target: String::new(),
            params: self.params.normalise(params)?,
        };
        let mut vars = self.vars(&intent, proposal_id);
        intent.target = self.target.text(&vars).map_err(|why| refusal("target", &why))?;
        if claimed_target.is_some_and(|claimed| claimed != intent.target) {
            let why = format!("the parameters give `{}`; send that, or leave it out", excerpt(&intent.target, 200));
            return Err(refusal("target", &why));
        }
        vars.set_text("target", Some(&intent.target));
        for (that, message) in &self.requirements {
            if !that.holds(&vars).map_err(|why| refusal("params", &format!("{message} ({why})")))? {
                return Err(refusal("params", message));
            }
        }
        for rule in &self.egress {
            rule.check_list(&vars).and_then(|()| rule.check_path(&mut vars)).map_err(|why| refusal("params", &why))?;
        }
        let summary = self.summary.sentence(&vars).map_err(|why| refusal("params", &why))?;
        Ok(Accepted { intent, summary: summary.trim().to_owned() })
    }

    pub(crate) fn vars(&self, intent: &Intent, proposal_id: &str) -> Vars {
        let mut vars = Vars::default();
        vars.set("params", &self.params.with_doubles(&intent.params));
        vars.set("settings", &self.settings_with_doubles);
        vars.set_text("agent", Some(&intent.agent));
        vars.set_text("user", intent.user.as_deref());
        vars.set_text("proposal_id", Some(proposal_id));
        vars.set_text("target", Some(&intent.target));
        vars
    }

    pub(crate) fn digest(&self, upstreams: &BTreeMap<String, Upstream>) -> Digest {
        let upstreams: Map<_, _> = upstreams.iter().map(|(name, it)| (name.clone(), it.identity())).collect();
        Digest::of_json(&json!({ "v": "actiond.action.1", "manifest": self.written, "upstreams": upstreams }))
    }
}

fn component(source: &Source, path: String, sha256: Option<Digest>) -> Result<Component, Fault> {
    let why = match sha256 {
        None if path == BUILTIN_REQUEST => return Ok(Component::BuiltinRequest),
        Some(_) if path == BUILTIN_REQUEST => "`builtin:request` comes with actiond; remove `sha256`".into(),
        _ if path.starts_with("builtin:") => format!("there is no `{path}`; did you mean `{BUILTIN_REQUEST}`?"),
        _ if !path.split('/').all(is_name) => "`component` must be a file in or below the manifest's folder".into(),
        None => format!("missing key `sha256`; it pins the component, and `sha256sum {path}` prints it"),
        Some(sha256) => return Ok(Component::File { path, sha256 }),
    };
    Err(source.fault(&["component"], why))
}

fn with_doubles(setting: &Value, as_written: &Value) -> Value {
    match setting {
        Value::Number(_) => as_written.clone(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| with_doubles(item, &as_written[index])).collect()
        }
        Value::Object(table) => {
            table.iter().map(|(key, value)| (key.clone(), with_doubles(value, &as_written[key]))).collect()
        }
        other => other.clone(),
    }
}

fn schema_of(setting: &Value) -> Value {
    match setting {
        Value::Object(table) if table.is_empty() => json!({ "type": "object" }),
        Value::Object(table) => Types::table(table.iter().map(|(key, value)| (key.as_str(), schema_of(value)))),
        Value::Array(_) => json!({ "type": "array" }),
        Value::String(_) => json!({ "type": "string" }),
        Value::Number(_) => json!({ "type": "number" }),
        Value::Bool(_) | Value::Null => json!({ "type": "boolean" }),
    }
}
