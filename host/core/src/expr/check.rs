//! Checks an expression when it is loaded. CEL itself finds a misspelt field only when evaluating,
//! and calls a number compared with a string simply false.
//!
//! Each variable is described by a JSON Schema. What the schemas leave open is not reported.

use std::collections::{BTreeMap, BTreeSet};

use cel::ExecutionError;
use cel::common::ast::{CallExpr, EntryExpr, Expr as Node, IdedExpr, LiteralValue, operators};
use serde_json::{Value, json};

use super::{Expr, functions};
use crate::params::alternatives;
use crate::text::suggestion;

/// The variables that an expression may name.
#[derive(Clone, Default)]
pub struct Types(BTreeMap<&'static str, Value>);

#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<Mistake>,
    pub warnings: Vec<String>,
    /// Parameters that may be absent and are read without `has()` or `.?`.
    pub unguarded: BTreeSet<String>,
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
        self.0.insert(name, schema);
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
        let kinds = walk.visit(&self.tree).kinds();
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
                let item = self.visit(&each.iter_range).items();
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

    fn variable(&mut self, name: &str, tree: &IdedExpr) -> Known<'a> {
        if let Some((_, known)) = self.locals.iter().rfind(|(local, _)| *local == name) {
            return known.clone();
        }
        if let Some(schema) = self.types.0.get(name) {
            return Known::part(name.into(), schema, [schema]);
        }
        // Type names such as `string` resolve without any variable.
        if matches!(functions::root().resolve(tree), Err(ExecutionError::UndeclaredReference(_))) {
            let hint = match self.types.0.get("params").and_then(|params| params["properties"].get(name)) {
                Some(_) => format!("; did you mean `params.{name}`?"),
                None => suggestion(name, self.types.0.keys().copied()),
            };
            self.findings.errors.push(Mistake::NoVariable { name: name.into(), hint });
        }
        Known::Nothing
    }

    fn field(&mut self, parent: Known<'a>, name: &str, guarded: bool) -> Known<'a> {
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
        if found.is_empty() && !tables.is_empty() && !open {
            let hint = suggestion(name, tables.iter().flat_map(|table| table.keys().map(String::as_str)));
            self.findings.errors.push(Mistake::NoField { parent, name: name.into(), hint });
        }
        let requires =
            |schema: &&Value| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let always = schemas.iter().filter(|schema| schema.get("properties").is_some()).all(requires)
            || found.iter().any(|schema| schema.get("default").is_some());
        if guarded {
            self.guarded.insert(path.clone());
        } else if !always && !found.is_empty() {
            self.findings.unguarded.insert(path.clone());
        }
        Known::part(path, root, found)
    }

    fn call(&mut self, call: &'a CallExpr) -> Known<'a> {
        let namespace = call.target.as_deref().filter(|target| {
            matches!(&target.expr, Node::Ident(name) if ["optional", "lists", "strings"].contains(&name.as_str()))
        });
        if let (Some(target), None) = (&call.target, namespace) {
            self.visit(target);
        }
        let args: Vec<_> = call.args.iter().map(|arg| self.visit(arg)).collect();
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
            (name, _) => {
                if name.starts_with(char::is_alphabetic) && !is_declared(call, namespace) {
                    self.findings.errors.push(Mistake::NoFunction(name.into()));
                }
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
    fn sound_expressions_pass() {
        for source in [
            "params.amount <= 5000.0 && size(params.lines) > 0 && params.lines[0].sku.lowerAscii() == 'a'",
            "has(params.reason) && params.reason == 'duplicate'",
            "has(params.extra) && params.extra.anything == 1",
            "type(params.amount) == int && optional.of(1).hasValue() && lists.range(2).size() == 2",
            "params.lines.sortBy(l, l.sku).exists(l, l.sku.matches('a')) && params.?reason.orValue('') != 'x'",
            "money(params.amount, 'usd') != '' && timestamp('2026-01-01T00:00:00Z').getHours() == 0",
            "params.?reason.optMap(r, r + 'x').or(optional.none()).hasValue() && '%s'.format([1]) == '1'",
        ] {
            let found = check(source);
            assert!(found.errors.is_empty() && found.warnings.is_empty() && found.unguarded.is_empty(), "{found:?}");
        }
    }
}
