//! An action's allowlist entry: the component it pins and all that the component may do.

mod accept;
mod checks;
mod file;
mod link;
mod origin;

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::{Map, Value, json};

pub use self::accept::Accepted;
pub use self::file::{Effect, ManifestFile, RunLimits};
use self::link::Link;
pub use self::origin::{OciDigest, Origin};
use crate::digest::Digest;
use crate::expr::{Expr, ParamPath, Reader, Types, Vars, Wanted};
use crate::facts::{FactList, Usage};
use crate::intent::Intent;
use crate::params::{ParamSchema, decode_in_place};
use crate::scope::{Lookup, Rule, UndoRule, read_lookups, read_rules};
use crate::sensitive::{SensitiveParams, each_at};
use crate::source::{Fault, Place, Source};
use crate::template::Template;
use crate::text::{NAME_RULE, is_name};
use crate::upstream::Upstream;

/// The bundled component that sends a manifest's rules as they stand.
pub const BUILTIN_REQUEST: &str = "builtin:request";

/// One that is written at the end of a manifest often lands in `[params]`.
const USUAL_KEYS: [&str; 8] = ["idempotent", "labels", "link", "may_skip", "result", "sensitive", "summary", "target"];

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
    pub origin: Option<Origin>,
    pub description: String,
    pub effect: Effect,
    pub component: Component,
    pub idempotent: bool,
    pub how_to_check: Option<String>,
    pub may_skip: bool,
    pub is_advisory: bool,
    pub keeps_answers: bool,
    pub labels: Vec<String>,
    pub params: ParamSchema,
    pub egress: Vec<Rule>,
    pub lookups: Vec<Lookup>,
    pub facts: FactList,
    pub undo: Option<UndoRule>,
    link: Option<Link>,
    pub limits: RunLimits,
    pub settings: Value,
    pub summary: Template,
    pub sensitive: SensitiveParams,
    pub result: Option<Expr>,
    pub dropped_fields: Vec<String>,
    pub warnings: Vec<Fault>,
    /// Otherwise no answer need be kept.
    pub(crate) reads_responses: bool,
    /// The parameters that some expression decodes from base64.
    decoded_params: Vec<ParamPath>,
    /// A setting that is written `2.0` is a double to expressions.
    settings_with_doubles: Value,
    target: Template,
    requirements: Vec<(Expr, String)>,
    /// The file as written, less `description`, `version` and `origin`.
    written: Value,
}

impl Manifest {
    pub fn parse(source: &Source) -> Result<Self, Fault> {
        let file: ManifestFile = source.parse()?;
        let mut written = source.to_json()?;
        if let Some(keys) = written.as_object_mut() {
            keys.retain(|key, _| !["description", "version", "origin"].contains(&key.as_str()));
        }
        if !is_name(&file.action) {
            return Err(source.fault(&["action"], format!("`{}` cannot name an action; {NAME_RULE}", file.action)));
        }
        let schema = match file.params {
            Some(_) => written["params"].clone(),
            None => json!({ "type": "object", "additionalProperties": false }),
        };
        if let Some(key) = USUAL_KEYS.into_iter().find(|key| schema.get(key).is_some()) {
            let why = format!("`{key}` is a key of the manifest, and not of its schema; move it above the first table");
            return Err(source.fault(&["params", key], why));
        }
        let in_params = |path: Vec<String>, why: &dyn Display| {
            source.fault(&std::iter::once("params").chain(path.iter().map(String::as_str)).collect::<Vec<_>>(), why)
        };
        let params = ParamSchema::new(schema).map_err(|(path, why)| in_params(path, &why))?;
        let mut sensitive = checks::read_sensitive(&file.sensitive, params.as_json(), source)?;
        sensitive.facts = file.facts.iter().filter(|(_, fact)| fact.sensitive).map(|(name, _)| name.clone()).collect();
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

        if file.lookup.is_empty() && !file.facts.is_empty() {
            return Err(source.fault(&["facts"], "a fact is taken from an answer; add the [[lookup]] that gives it"));
        }
        let (lookups, with_lookups) = read_lookups(&file.lookup, &written, &mut reader, &types)?;
        let facts = FactList::read(&file.facts, &sensitive, &mut reader, &types, &with_lookups)?;
        let with_facts = facts.add_to(&types, Usage::Any);
        let link = file.link.map(|link| Link::read(&link, &mut reader, &with_facts)).transpose()?;
        let undo =
            file.undo.map(|undo| UndoRule::read(&undo, &written["undo"], &mut reader, &with_facts)).transpose()?;
        if let Some(undo) = undo.as_ref().filter(|_| file.effect == Effect::Read) {
            return Err(undo.place.fault("a `read` action changes nothing, so there is nothing to undo"));
        }
        reader.unheld_facts = facts.iter().filter(|fact| !fact.is_held).map(|fact| fact.name.clone()).collect();
        let with_held_facts = facts.add_to(&types, Usage::Deciding);
        let mut requirements = Vec::new();
        for (index, requirement) in file.require.into_iter().enumerate() {
            let that =
                reader.condition(&["require", &index.to_string(), "that"], &requirement.that, &with_held_facts)?;
            requirements.push((that, requirement.message));
        }

        let component = component(source, file.component, file.sha256)?;
        let has_no_code = component == Component::BuiltinRequest;
        let (egress, at_the_end) = read_rules(&file.egress, &written, has_no_code, &facts, &mut reader, &types)?;
        egress.iter().try_for_each(|rule| checks::check_rule(rule, file.effect, has_no_code))?;
        if file.advisory && !(has_no_code && egress.is_empty()) {
            return Err(source.fault(
                &["advisory"],
                "an advisory action runs nothing; it takes `builtin:request`, and no [[egress]]",
            ));
        }
        if !file.drop_from_result.is_empty() && !has_no_code && file.result.is_none() {
            return Err(
                source.fault(&["drop_from_result"], "a handler could rename any field; give a `result` instead")
            );
        }
        if file.keep_answers && !(sensitive.facts.is_empty() && file.drop_from_result.is_empty()) {
            return Err(source.fault(
                &["keep_answers"],
                "kept answers would show what `drop_from_result` or a sensitive fact hides; remove one or the other",
            ));
        }
        let may_skip = file.may_skip || file.advisory;
        if has_no_code && egress.is_empty() && !file.advisory {
            return Err(source.fault(&["action"], "`builtin:request` needs an [[egress]] rule to send"));
        }
        if file.effect != Effect::Read && !may_skip && !egress.iter().any(|rule| rule.writes) {
            let why = "no rule writes, so no run can succeed; set `effect = \"read\"`, or add the write";
            reader.warnings.push(source.fault(&["effect"], why).sure_to_fail());
        }
        let at_the_end = facts.add_to(&at_the_end, Usage::ForTheAgent);
        let result =
            file.result.map(|text| reader.expression(&["result"], &text, &at_the_end, Wanted::Json)).transpose()?;
        checks::check_facts_are_named(&reader)?;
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
            lookups,
            facts,
            undo,
            link,
            result,
            sensitive,
            version: file.version,
            origin: file.origin,
            keeps_answers: file.keep_answers,
            warnings: reader.warnings,
            action: file.action,
            description: file.description,
            effect: file.effect,
            idempotent: file.idempotent,
            how_to_check: file.how_to_check,
            may_skip,
            is_advisory: file.advisory,
            dropped_fields: file.drop_from_result,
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

    /// What a pack's signature covers: all that is written, but for the operator's `[settings]` and the name of the
    /// component's file. The component itself is covered by its pin.
    pub fn signed_digest(&self) -> Digest {
        let mut written = self.written.clone();
        if let Some(keys) = written.as_object_mut() {
            keys.retain(|key, _| key != "settings" && key != "component");
        }
        Digest::of_json(&("actiond.signed-action.1", written, &self.description, &self.version))
    }

    /// The currency in which the summary shows this parameter, as in `money(params.amount, params.currency)`.
    pub fn currency_of(&self, name: &str, params: &Value) -> Option<String> {
        let summary = self.summary.to_string().replace(char::is_whitespace, "");
        let start = format!("money(params.{name},");
        let mut arguments = summary.split(&start).skip(1).map(|rest| rest.split(')').next().unwrap_or_default());
        // A summary that chooses between currencies does not say which one applies.
        let argument = arguments.next().filter(|first| arguments.all(|other| other == *first))?;
        let literal = argument.strip_prefix(['\'', '"']).and_then(|it| it.strip_suffix(['\'', '"']));
        Some(literal.or_else(|| params.get(argument.strip_prefix("params.")?)?.as_str())?.to_ascii_uppercase())
    }

    pub fn has_no_code(&self) -> bool {
        self.component == Component::BuiltinRequest
    }

    pub fn has_lookups(&self) -> bool {
        !self.lookups.is_empty()
    }

    /// The rules of its lookups, and then its egress rules.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.lookups.iter().map(|lookup| &lookup.rule).chain(&self.egress)
    }

    /// A handler gets only the facts that its egress rules name.
    pub fn facts_for_handler(&self, values: &Map<String, Value>) -> Map<String, Value> {
        self.facts.pick(values, |fact| self.gives_handler(&fact.name))
    }

    pub fn gives_handler(&self, fact: &str) -> bool {
        self.egress.iter().any(|rule| rule.reads_fact(fact))
    }

    /// Where a person can see the target.
    pub fn link(&self, intent: &Intent, facts: &Map<String, Value>, proposal_id: &str) -> Option<String> {
        let link = self.link.as_ref()?;
        let mut vars = self.vars(intent, proposal_id);
        vars.set_facts(facts);
        link.fill(&vars)
    }

    /// Whether an expression's error could quote something that the agent must not see.
    pub fn has_hidden_values(&self) -> bool {
        !self.sensitive.is_empty() || self.has_lookups()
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

    pub(crate) fn vars(&self, intent: &Intent, proposal_id: &str) -> Vars {
        let mut vars = Vars::default();
        vars.holds_sensitive_values = self.has_hidden_values();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_has_a_currency_only_if_the_summary_leaves_no_doubt() {
        let currency = |summary: &str| {
            let text = format!(
                "action = 'a'\ndescription = 'A'\neffect = 'reversible'\ncomponent = 'builtin:request'\n\
                 advisory = true\nparams.type = 'object'\nsummary = \"{{{{ {summary} }}}}\""
            );
            let manifest = Manifest::parse(&Source::new("a.toml", &text).unwrap()).unwrap();
            manifest.currency_of("amount", &json!({ "currency": "eur" }))
        };
        assert_eq!(currency("money(params.amount, params.currency)").unwrap(), "EUR");
        assert_eq!(currency("params.a ? money(params.amount, 'usd') : money(params.amount, 'usd')").unwrap(), "USD");
        assert_eq!(currency("params.a ? money(params.amount, 'jpy') : money(params.amount, 'usd')"), None);
    }
}
