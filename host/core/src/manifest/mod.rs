//! An action's allowlist entry: the component it pins and all that the component may do.

mod checks;
mod file;

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::{Map, Value, json};

pub use self::file::{Effect, ManifestFile, RunLimits};
use crate::digest::Digest;
use crate::expr::{Expr, ParamPath, Reader, Types, Vars, Wanted};
use crate::intent::Intent;
use crate::params::{FieldError, ParamSchema, decode_in_place};
use crate::scope::{BindError, Rule, read_rules};
use crate::sensitive::{SensitiveParams, each_at};
use crate::source::{Fault, Place, Source};
use crate::template::Template;
use crate::text::{NAME_RULE, excerpt, is_name};
use crate::upstream::Upstream;

/// The bundled component that sends a manifest's rules as they stand.
pub const BUILTIN_REQUEST: &str = "builtin:request";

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
    pub version: Option<String>,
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
    pub sensitive: SensitiveParams,
    pub result: Option<Expr>,
    pub warnings: Vec<Fault>,
    /// Otherwise no answer need be kept.
    pub(crate) reads_responses: bool,
    /// The parameters that some expression decodes from base64.
    decoded_params: Vec<ParamPath>,
    /// A setting that is written `2.0` is a double to expressions.
    settings_with_doubles: Value,
    target: Template,
    requirements: Vec<(Expr, String)>,
    /// The file as written, less `description` and `version`.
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
        if let Some(keys) = written.as_object_mut() {
            keys.retain(|key, _| key != "description" && key != "version");
        }
        if !is_name(&file.action) {
            return Err(source.fault(&["action"], format!("`{}` cannot name an action; {NAME_RULE}", file.action)));
        }
        let schema = match file.params {
            Some(_) => written["params"].clone(),
            None => json!({ "type": "object", "additionalProperties": false }),
        };
        let in_params = |path: Vec<String>, why: &dyn Display| {
            source.fault(&std::iter::once("params").chain(path.iter().map(String::as_str)).collect::<Vec<_>>(), why)
        };
        let params = ParamSchema::new(schema).map_err(|(path, why)| in_params(path, &why))?;
        let sensitive = checks::read_sensitive(&file.sensitive, params.as_json(), source)?;
        let settings = written.get("settings").cloned().unwrap_or_else(|| json!({}));

        let text = || json!({ "type": "string" });
        let types = (Types::default().with("params", params.as_json().clone()))
            .with("settings", schema_of(&settings))
            .with("agent", text())
            .with("user", json!({ "type": ["string", "null"] }))
            .with("proposal_id", text());
        let mut reader = Reader::new(source);
        reader.warnings.extend(params.warnings.iter().map(|(path, why)| in_params(path.clone(), why)));
        reader
            .warnings
            .extend(params.contradictions().into_iter().map(|(path, why)| in_params(path, &why).sure_to_fail()));
        let target = reader.template(&["target"], &file.target, &types, Wanted::Text)?;
        if target.mentions("proposal_id") {
            return Err(source.fault(&["target"], "a target cannot use `proposal_id`: no two intents would be alike"));
        }
        let types = types.with("target", text());
        let summary = file.summary.unwrap_or_else(|| format!("{} {{{{ target }}}}", file.action));
        let summary = reader.sentence(&["summary"], &summary, &types)?;
        let mut requirements = Vec::new();
        for (index, requirement) in file.require.into_iter().enumerate() {
            let that = reader.condition(&["require", &index.to_string(), "that"], &requirement.that, &types)?;
            requirements.push((that, requirement.message));
        }

        let component = component(source, file.component, file.sha256)?;
        let has_no_code = component == Component::BuiltinRequest;
        let (egress, at_the_end) = read_rules(&file.egress, &written, has_no_code, &mut reader, &types)?;
        egress.iter().try_for_each(|rule| checks::check_rule(rule, file.effect, has_no_code))?;
        if has_no_code && egress.is_empty() {
            return Err(source.fault(&["action"], "`builtin:request` needs an [[egress]] rule to send"));
        }
        if file.effect != Effect::Read && !file.may_skip && !egress.iter().any(|rule| rule.writes) {
            let why = "no rule writes, so no run can succeed; set `effect = \"read\"`, or add the write";
            reader.warnings.push(source.fault(&["effect"], why).sure_to_fail());
        }
        let result =
            file.result.map(|text| reader.expression(&["result"], &text, &at_the_end, Wanted::Json)).transpose()?;
        checks::check_published(&sensitive, &reader)?;

        let expressions = || reader.read.iter().map(|read| &read.expr);
        Ok(Self {
            place: source.place(&["action"]),
            reads_responses: expressions().any(|expr| expr.mentions("responses")),
            decoded_params: expressions()
                .filter(|expr| expr.mentions("base64"))
                .flat_map(Expr::decoded_params)
                .collect(),
            component,
            egress,
            result,
            sensitive,
            version: file.version,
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
        })
    }

    pub fn has_no_code(&self) -> bool {
        self.component == Component::BuiltinRequest
    }

    /// The parameters for people: with sensitive values masked, and base64 decoded.
    pub fn readable(&self, params: &Value) -> Value {
        let mut readable = params.clone();
        self.sensitive.mask(&mut readable);
        let masked = readable.clone();
        self.params.decode_base64(&mut readable);
        for path in &self.decoded_params {
            each_at(&mut readable, path, "", &mut |pointer, value| {
                // What its schema calls base64 has been decoded already.
                if masked.pointer(&pointer) == Some(value) {
                    decode_in_place(value);
                }
            });
        }
        readable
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
            params: self.params.normalise(params, &self.sensitive)?,
            sensitive_hash: None,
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
        self.check_requests(&mut vars)?;
        let summary = self.summary.sentence(&vars).map_err(|why| refusal("params", &why))?;
        Ok(Accepted { intent, summary: summary.trim().to_owned() })
    }

    /// Refuses parameters with which the run is sure to fail, so that nobody is asked to approve them.
    fn check_requests(&self, vars: &mut Vars) -> Result<(), Vec<FieldError>> {
        let refusal = |why: BindError| {
            let missing = if let BindError::Expr(cause) = &why { cause.missing_param() } else { None };
            vec![match missing {
                Some(name) => FieldError::new(&format!("params.{name}"), "is needed for this action's request"),
                None if self.sensitive.is_empty() => FieldError::new("params", why),
                None => FieldError::new("params", why.without_values()),
            }]
        };
        let mut may_send = !self.has_no_code();
        for rule in &self.egress {
            rule.check_list(vars).map_err(refusal)?;
            if self.has_no_code() {
                may_send |= rule.rehearse(vars).map_err(refusal)?;
            } else {
                rule.check_path(vars).map_err(refusal)?;
            }
        }
        if !may_send {
            return Err(vec![FieldError::new(
                "params",
                "no [[egress]] rule applies to these, so nothing would be sent",
            )]);
        }
        Ok(())
    }

    pub(crate) fn vars(&self, intent: &Intent, proposal_id: &str) -> Vars {
        let mut vars = Vars::default();
        vars.holds_sensitive_values = !self.sensitive.is_empty();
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
