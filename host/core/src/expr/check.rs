//! Checks an expression when it is loaded. CEL itself finds a misspelt field only when evaluating,
//! and calls a number compared with a string simply false.
//!
//! Each variable is described by a JSON Schema. What the schemas leave open is not reported.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::ast::{CallExpr, EntryExpr, Expr as Node, IdedExpr, LiteralValue, operators};
use serde_json::{Value, json};

use super::tree::is_namespace;
use super::trial::{Trial, try_call};
use super::{Expr, functions};
use crate::params::alternatives;
use crate::text::suggestion;

/// A field whose schema has this key cannot be named here. The key's value continues the error.
pub(crate) const UNUSABLE: &str = "x-actiond-unusable";

/// The variables that an expression may name.
#[derive(Clone, Default)]
pub struct Types(BTreeMap<&'static str, Arc<Value>>);

#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<Mistake>,
    pub warnings: Vec<String>,
    /// Parameters that may be absent and are read without `has()` or `.?`.
    pub unguarded: BTreeSet<String>,
    /// Parameters that are read as though they could be absent, although they have a default.
    pub never_absent: BTreeSet<String>,
    /// Why it fails whenever some part of it is reached.
    pub failure: Option<String>,
    /// The types that its value can have. Empty when any is possible.
    pub kinds: BTreeSet<String>,
    /// It gives a string that its schema holds to no pattern, format or list of choices.
    pub is_free_text: bool,
}

/// Something in an expression that cannot work. A `hint` names what was probably meant.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Mistake {
    #[error("`{expression}` does not give {wanted}")]
    WrongKind { expression: String, wanted: &'static str },
    #[error("there is no `{name}` here (text goes in quotes){hint}")]
    NoVariable { name: String, hint: String },
    #[error("`{parent}` is a list; pick one of it, as in `{parent}[0].{name}`")]
    FieldOfList { parent: String, name: String },
    #[error("`{parent}` has no field `{name}`{hint}")]
    NoField { parent: String, name: String, hint: String },
    #[error("there is no function `{0}`")]
    NoFunction(String),
}

impl Mistake {
    /// The field is there, but cannot be named in this place.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::NoField { hint, .. } if hint.starts_with(" here:"))
    }

    /// The same mistake can come with another hint under another schema.
    pub fn without_hint(&self) -> Self {
        let mut bare = self.clone();
        if let Self::NoVariable { hint, .. } | Self::NoField { hint, .. } = &mut bare {
            hint.clear();
        }
        bare
    }
}

impl Types {
    pub fn with(mut self, name: &'static str, schema: Value) -> Self {
        self.0.insert(name, Arc::new(schema));
        self
    }

    /// The schema of a table that has just these keys.
    pub fn table<'a>(keys: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
        let properties: serde_json::Map<_, _> = keys.into_iter().map(|(key, schema)| (key.into(), schema)).collect();
        let required: Vec<_> = properties.keys().cloned().collect();
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    }
}

impl Expr {
    pub fn check(&self, types: &Types) -> Findings {
        self.walk(types).0
    }

    /// Like [`Self::check`], for an expression that must give true or false.
    pub fn check_condition(&self, types: &Types) -> Findings {
        self.check_kind(types, "boolean", "true or false")
    }

    pub fn check_number(&self, types: &Types) -> Findings {
        self.check_kind(types, "number", "a number")
    }

    fn check_kind(&self, types: &Types, kind: &str, wanted: &'static str) -> Findings {
        let (mut findings, kinds) = self.walk(types);
        if !kinds.is_empty() && !kinds.contains(kind) {
            findings.errors.push(Mistake::WrongKind { expression: self.source.clone(), wanted });
        }
        findings
    }

    fn walk<'a>(&'a self, types: &'a Types) -> (Findings, BTreeSet<&'a str>) {
        let mut walk = Walk { types, locals: Vec::new(), guarded: BTreeSet::new(), findings: Findings::default() };
        let known = walk.visit(&self.tree);
        let kinds = known.kinds();
        walk.findings.kinds = known.sure_kinds().into_iter().map(String::from).collect();
        walk.findings.is_free_text = known.is_free_text();
        walk.findings.failure = walk.findings.failure.map(|why| format!("in `{}`, {why}", self.source));
        walk.findings.unguarded.retain(|path| !walk.guarded.contains(path));
        (walk.findings, kinds)
    }
}

#[derive(Clone, Default)]
enum Known<'a> {
    #[default]
    Nothing,
    Kind(&'static str),
    Text(&'a str),
    /// Part of a variable, which fits at least one of `schemas`.
    Part {
        path: String,
        root: &'a Value,
        schemas: Vec<&'a Value>,
    },
}

impl<'a> Known<'a> {
    fn part(path: String, root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        Self::Part { path, root, schemas: schemas.into_iter().flat_map(|schema| alternatives(schema, root)).collect() }
    }

    /// The JSON types it may have; empty when any is possible.
    fn kinds(&self) -> BTreeSet<&'a str> {
        match self {
            Self::Nothing => BTreeSet::new(),
            Self::Kind(kind) => [*kind].into(),
            Self::Text(_) => ["string"].into(),
            Self::Part { schemas, .. } => (schemas.iter().filter_map(|schema| schema.get("type")))
                .flat_map(|kinds| kinds.as_array().map_or(std::slice::from_ref(kinds), Vec::as_slice))
                .filter_map(Value::as_str)
                .map(|kind| if kind == "integer" { "number" } else { kind })
                .collect(),
        }
    }

    /// As [`Self::kinds`], but also empty if some branch of its schema names no type.
    fn sure_kinds(&self) -> BTreeSet<&'a str> {
        let says_type =
            |schema: &&Value| ["type", "$ref", "allOf", "anyOf", "oneOf"].iter().any(|it| schema.get(it).is_some());
        match self {
            Self::Part { schemas, .. } if !schemas.iter().all(says_type) => BTreeSet::new(),
            _ => self.kinds(),
        }
    }

    fn is_free_text(&self) -> bool {
        let is_held =
            |schema: &&Value| ["pattern", "format", "enum", "const"].iter().any(|it| schema.get(it).is_some());
        let may_be_text = self.kinds().is_empty() || self.kinds().contains("string");
        may_be_text && matches!(self, Self::Part { schemas, .. } if !schemas.iter().any(is_held))
    }

    fn items(&self) -> Self {
        let Self::Part { path, root, schemas } = self else { return Self::Nothing };
        Self::part(format!("{path}[]"), root, schemas.iter().filter_map(|schema| schema.get("items")))
    }
}

struct Walk<'a> {
    types: &'a Types,
    locals: Vec<(&'a str, Known<'a>)>,
    guarded: BTreeSet<String>,
    findings: Findings,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, tree: &'a IdedExpr) -> Known<'a> {
        match &tree.expr {
            Node::Ident(name) => self.variable(name, tree),
            Node::Literal(LiteralValue::String(text)) => Known::Text(text.inner()),
            Node::Literal(LiteralValue::Boolean(_)) => Known::Kind("boolean"),
            Node::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_) | LiteralValue::Double(_)) => {
                Known::Kind("number")
            }
            Node::Select(select) => {
                let parent = self.visit(&select.operand);
                let field = self.field(parent, &select.field, select.test);
                if select.test { Known::Kind("boolean") } else { field }
            }
            Node::Call(call) => self.call(call),
            Node::Comprehension(each) => {
                let range = self.visit(&each.iter_range);
                self.require_container(&range, "be looped over");
                let item = range.items();
                let outer = self.locals.len();
                self.locals.push((&each.iter_var, if each.iter_var2.is_none() { item } else { Known::Nothing }));
                self.locals.extend(each.iter_var2.iter().chain([&each.accu_var]).map(|name| (&**name, Known::Nothing)));
                for part in [&each.accu_init, &each.loop_cond, &each.loop_step, &each.result] {
                    self.visit(part);
                }
                self.locals.truncate(outer);
                Known::Nothing
            }
            Node::List(list) => {
                for item in &list.elements {
                    _ = self.visit(item);
                }
                Known::Kind("array")
            }
            Node::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key);
                        self.visit(&entry.value);
                    }
                }
                Known::Kind("object")
            }
            Node::Literal(_) | Node::Struct(_) | Node::Unspecified => Known::Nothing,
        }
    }

    fn require_container(&mut self, known: &Known<'a>, purpose: &str) {
        let kinds = known.sure_kinds();
        if let (Known::Part { path, .. }, Some(kind)) = (known, kinds.first())
            && !kinds.contains("array")
            && !kinds.contains("object")
        {
            self.findings.failure.get_or_insert(format!("`{path}` is of type {kind}, so it cannot {purpose}"));
        }
    }

    fn variable(&mut self, name: &str, tree: &IdedExpr) -> Known<'a> {
        if let Some((_, known)) = self.locals.iter().rfind(|(local, _)| *local == name) {
            return known.clone();
        }
        if let Some(schema) = self.types.0.get(name) {
            return Known::part(name.into(), schema, [&**schema]);
        }
        // Type names such as `string` resolve without any variable.
        if matches!(functions::root().resolve(tree), Err(ExecutionError::UndeclaredReference(_))) {
            let hint = match self.types.0.get("params").and_then(|params| params["properties"].get(name)) {
                Some(_) => format!("; did you mean `params.{name}`?"),
                None if name == "facts" => {
                    "; facts need a [[lookup]], and what the agent reads, such as `summary` and `target`, cannot use them".into()
                }
                None => suggestion(name, self.types.0.keys().copied()),
            };
            self.findings.errors.push(Mistake::NoVariable { name: name.into(), hint });
        }
        Known::Nothing
    }

    fn field(&mut self, parent: Known<'a>, name: &str, guarded: bool) -> Known<'a> {
        if !guarded {
            self.require_container(&parent, "have a field");
        }
        let is_list = parent.kinds() == ["array"].into();
        let Known::Part { path: parent, root, schemas } = parent else { return Known::Nothing };
        if is_list {
            self.findings.errors.push(Mistake::FieldOfList { parent: parent.clone(), name: name.into() });
        }
        let path = format!("{parent}.{name}");
        let tables: Vec<_> = schemas.iter().filter_map(|schema| schema.get("properties")?.as_object()).collect();
        let found: Vec<_> = tables.iter().filter_map(|table| table.get(name)).collect();
        let open = schemas.iter().any(|schema| {
            schema.get("patternProperties").is_some()
                || schema.get("additionalProperties").is_some_and(|extra| *extra != false)
        });
        if let Some(why) = found.iter().find_map(|schema| schema.get(UNUSABLE)?.as_str()) {
            self.findings.errors.push(Mistake::NoField { parent, name: name.into(), hint: why.into() });
        } else if found.is_empty() && !tables.is_empty() && !open {
            let hint = suggestion(name, tables.iter().flat_map(|table| table.keys().map(String::as_str)));
            self.findings.errors.push(Mistake::NoField { parent, name: name.into(), hint });
        }
        let requires =
            |schema: &&Value| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let has_default = found.iter().any(|schema| schema.get("default").is_some());
        let always = has_default || schemas.iter().filter(|schema| schema.get("properties").is_some()).all(requires);
        if guarded {
            self.findings.never_absent.extend(has_default.then(|| path.clone()));
            self.guarded.insert(path.clone());
        } else if !always && !found.is_empty() {
            self.findings.unguarded.insert(path.clone());
        }
        Known::part(path, root, found)
    }

    fn call(&mut self, call: &'a CallExpr) -> Known<'a> {
        let namespace = call.target.as_deref().filter(|target| is_namespace(target));
        let target = call.target.as_ref().filter(|_| namespace.is_none()).map(|target| self.visit(target));
        let args: Vec<_> = call.args.iter().map(|arg| self.visit(arg)).collect();
        let name = call.func_name.as_str();
        if name.starts_with(char::is_alphabetic) && !is_declared(call, namespace) {
            self.findings.errors.push(Mistake::NoFunction(name.into()));
            return Known::Nothing;
        }
        let result = self.try_out(call, target.iter().chain(&args).map(Known::sure_kinds).collect());
        match (call.func_name.as_str(), args.as_slice()) {
            (operators::INDEX, [parent, Known::Text(name)]) => self.field(parent.clone(), name, false),
            (operators::INDEX, [parent, _]) => parent.items(),
            (operators::OPT_SELECT | operators::OPT_INDEX, [parent, Known::Text(name)]) => {
                self.field(parent.clone(), name, true);
                Known::Nothing
            }
            ("_==_" | "_!=_" | "_<_" | "_<=_" | "_>_" | "_>=_", [left, right]) => {
                self.compare(left, right);
                self.compare(right, left);
                Known::Kind("boolean")
            }
            (operators::IN, [item, list]) => {
                self.compare(&list.items(), item);
                if let Node::List(list) = &call.args[1].expr {
                    for literal in list.elements.iter().filter(|item| matches!(item.expr, Node::Literal(_))) {
                        let literal = self.visit(literal);
                        self.compare(item, &literal);
                    }
                }
                Known::Kind("boolean")
            }
            _ => result,
        }
    }

    fn try_out(&mut self, call: &CallExpr, kinds: Vec<BTreeSet<&str>>) -> Known<'a> {
        // The result of these has the type of something inside an operand, which no sample shows.
        let picks = [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT, "math.@max", "math.@min"];
        if picks.contains(&call.func_name.as_str()) {
            return Known::Nothing;
        }
        match try_call(call, &kinds) {
            Trial::MayWork(kind) => kind.map_or(Known::Nothing, Known::Kind),
            Trial::AlwaysFails(why) => {
                let name = call.func_name.trim_matches(['_', '@']);
                self.findings.failure.get_or_insert(format!("`{name}` cannot be evaluated: {why}"));
                Known::Nothing
            }
        }
    }

    fn compare(&mut self, part: &Known<'a>, other: &Known<'a>) {
        let Known::Part { path, schemas, .. } = part else { return };
        let kinds = part.kinds();
        let others = other.kinds();
        let choices: Vec<_> = schemas.iter().filter_map(|schema| schema.get("enum")?.as_array()).flatten().collect();
        if let (Some(kind), Some(other)) = (kinds.first(), others.first())
            && kinds.is_disjoint(&others)
        {
            self.findings.warnings.push(format!("`{path}` is of type {kind} but is compared with type {other}"));
        } else if let Known::Text(text) = other
            && !choices.is_empty()
            && choices.iter().all(|choice| choice != text)
        {
            let hint = suggestion(text, choices.iter().filter_map(|choice| choice.as_str()));
            self.findings.warnings.push(format!("`{path}` is never `{text}`{hint}"));
        }
    }
}

/// Calls the function on nulls: a declared one complains of the arguments, not of its name.
fn is_declared(call: &CallExpr, namespace: Option<&IdedExpr>) -> bool {
    let null = || IdedExpr { id: 0, expr: Node::Literal(LiteralValue::Null) };
    let probe = CallExpr {
        func_name: call.func_name.clone(),
        target: call.target.as_ref().map(|_| Box::new(namespace.cloned().unwrap_or_else(null))),
        args: call.args.iter().map(|_| null()).collect(),
    };
    let result = functions::root().resolve(&IdedExpr { id: 0, expr: Node::Call(probe) });
    !matches!(result, Err(ExecutionError::UndeclaredReference(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(source: &str) -> Findings {
        let schema = json!({
            "required": ["amount", "lines"],
            "properties": {
                "amount": { "type": "integer" },
                "reason": { "enum": ["duplicate"] },
                "lines": { "type": "array", "items": { "$ref": "#/$defs/line" } },
                "extra": { "type": "object" },
            },
            "$defs": { "line": { "required": ["sku"], "properties": { "sku": { "type": "string" } } } },
        });
        Expr::parse(source).unwrap().check_condition(&Types::default().with("params", schema))
    }

    #[test]
    fn misspellings_are_errors_with_the_nearest_name() {
        for (source, expected) in [
            ("params.ammount > 1", "did you mean `amount`"),
            ("params['ammount'] > 1", "did you mean `amount`"),
            ("has(params.raeson)", "did you mean `reason`"),
            ("params.?raeson.hasValue()", "did you mean `reason`"),
            ("params.lines.all(l, l.skew == 'a')", "did you mean `sku`"),
            ("param.amount > 1", "did you mean `params`"),
            ("amount > 1", "did you mean `params.amount`"),
            ("params.lines.sku == 'a'", "as in `params.lines[0].sku`"),
            ("'a'.startswith('a')", "no function `startswith`"),
            ("params.amount", "does not give true or false"),
        ] {
            let errors: String = check(source).errors.iter().map(ToString::to_string).collect();
            assert!(errors.contains(expected), "{source}: {errors}");
        }
    }

    #[test]
    fn suspect_comparisons_are_warnings() {
        assert!(check("params.amount == '7500'").warnings[0].contains("number"));
        assert!(check("params.amount in ['1']").warnings[0].contains("number"));
        assert!(check("params.reason == 'duplicat'").warnings[0].contains("did you mean `duplicate`"));
        assert!(check("params.reason == 'duplicate'").unguarded.contains("params.reason"));
    }

    #[test]
    fn what_fails_whenever_it_is_reached_is_found() {
        for source in [
            "params.amount > '5'",
            "'No. ' + params.amount == 'a'",
            "params.amount.startsWith('1')",
            "size(params.amount) > 0",
            "params.lines[0].sku * 2 > 1",
            "params.lines[0].sku.size() + 'a' == 'b'",
            "params.lines[0].sku.code == 1",
            "params.amount.all(digit, digit > 0)",
            "1 in params.amount",
            "duration('2 hours') > duration('1h')",
            "timestamp('tomorrow').getHours() == 1",
            "money(params.amount, 'dollars') != ''",
            "params.amount && true",
        ] {
            assert!(check(source).failure.is_some(), "{source}");
        }
    }

    #[test]
    fn sound_expressions_pass() {
        for source in [
            "params.amount <= 5000.0 && size(params.lines) > 0 && params.lines[0].sku.lowerAscii() == 'a'",
            "has(params.reason) && params.reason == 'duplicate'",
            "base64.encode(params.lines[0].sku) != '' && math.greatest(params.amount, 2) / (params.amount - 1) > 0",
            "timestamp(params.lines[0].sku) > timestamp(0) && params.lines[0].sku.substring(5, params.amount) != ''",
            "has(params.extra) && params.extra.anything == 1",
            "type(params.amount) == int && optional.of(1).hasValue() && lists.range(2).size() == 2",
            "params.lines.sortBy(l, l.sku).exists(l, l.sku.matches('a')) && params.?reason.orValue('') != 'x'",
            "money(params.amount, 'usd') != '' && timestamp('2026-01-01T00:00:00Z').getHours() == 0",
            "params.?reason.optMap(r, r + 'x').or(optional.none()).hasValue() && '%s'.format([1]) == '1'",
        ] {
            let found = check(source);
            assert!(found.errors.is_empty() && found.warnings.is_empty() && found.unguarded.is_empty(), "{found:?}");
            assert_eq!(found.failure, None);
        }
    }
}
