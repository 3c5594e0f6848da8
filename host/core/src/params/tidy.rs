//! Drops `null` from optional fields that do not allow it, and applies defaults, at any depth.

use serde_json::{Map, Value};

use super::references::{allows_null, branches, referent};

pub(super) fn tidy(root: &Value, value: &mut Value) {
    Tidy { root, defaults: Vec::new() }.visit(vec![root], value);
}

struct Tidy<'a> {
    root: &'a Value,
    /// The defaults that the value in hand stands inside. A schema that refers to itself would add them for ever.
    defaults: Vec<&'a Value>,
}

impl<'a> Tidy<'a> {
    fn visit(&mut self, schemas: Vec<&'a Value>, value: &mut Value) {
        if schemas.is_empty() || !(value.is_object() || value.is_array()) {
            return;
        }
        let schemas = self.in_force(schemas, Some(value));
        match value {
            Value::Object(fields) => self.visit_table(&schemas, fields),
            Value::Array(items) => {
                for (at, item) in items.iter_mut().enumerate() {
                    let of_item = |schema: &&'a Value| branches(schema, "prefixItems").get(at).or(schema.get("items"));
                    self.visit(schemas.iter().filter_map(of_item).collect(), item);
                }
            }
            _ => {}
        }
    }

    fn visit_table(&mut self, schemas: &[&'a Value], fields: &mut Map<String, Value>) {
        let of_field = |name: &str| -> Vec<&'a Value> {
            let other = |schema: &'a Value| {
                schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none())
            };
            schemas.iter().filter_map(|schema| schema["properties"].get(name).or_else(|| other(schema))).collect()
        };
        let declared = || schemas.iter().filter_map(|schema| schema["properties"].as_object()).flatten();
        for (name, property) in declared() {
            let is_required = schemas.iter().any(|schema| branches(schema, "required").iter().any(|it| it == name));
            if !is_required && fields.get(name).is_some_and(Value::is_null) && !allows_null(property, self.root, 0) {
                fields.remove(name);
            }
        }
        for (name, field) in fields.iter_mut() {
            self.visit(of_field(name), field);
        }
        for (name, property) in declared() {
            if !fields.contains_key(name)
                && let Some(default) = self.default_of(property)
                && !self.defaults.iter().any(|outer| std::ptr::eq(*outer, default))
            {
                self.defaults.push(default);
                self.visit(of_field(name), fields.entry(name).or_insert(default.clone()));
                self.defaults.pop();
            }
        }
    }

    fn default_of(&self, property: &'a Value) -> Option<&'a Value> {
        self.in_force(vec![property], None).into_iter().find_map(|schema| schema.get("default"))
    }

    /// Adds what the schemas refer to, and of each union the one branch that `value` could fit, if there is only one.
    fn in_force(&self, mut found: Vec<&'a Value>, value: Option<&Value>) -> Vec<&'a Value> {
        let mut next = 0;
        while let Some(&schema) = found.get(next) {
            let only_branch = |keyword| {
                let value = value?;
                let mut fitting = branches(schema, keyword).iter().filter(|branch| self.could_fit(branch, value));
                fitting.next().filter(|_| fitting.next().is_none())
            };
            let always = referent(schema, self.root).into_iter().chain(branches(schema, "allOf"));
            for inner in always.chain(only_branch("anyOf")).chain(only_branch("oneOf")) {
                if !found.iter().any(|seen| std::ptr::eq(*seen, inner)) {
                    found.push(inner);
                }
            }
            next += 1;
        }
        found
    }

    /// It looks only at the value's type and at its own fields, as a union's tag is found.
    fn could_fit(&self, branch: &'a Value, value: &Value) -> bool {
        let kind = if value.is_array() { "array" } else { "object" };
        self.in_force(vec![branch], None).into_iter().all(|schema| {
            let has_type =
                schema.get("type").is_none_or(|it| it == kind || branches(schema, "type").contains(&kind.into()));
            has_type && value.as_object().is_none_or(|fields| could_hold(schema, fields))
        })
    }
}

fn could_hold(schema: &Value, fields: &Map<String, Value>) -> bool {
    let is_there = |name: &str| fields.contains_key(name) || schema["properties"][name].get("default").is_some();
    let is_closed = schema["additionalProperties"] == false && schema.get("patternProperties").is_none();
    let fits = |(name, field): (&String, &Value)| match schema["properties"].get(name) {
        None => !is_closed,
        Some(_) if field.is_null() => true,
        Some(property) => {
            property.get("const").is_none_or(|only| only == field)
                && (property.get("enum").is_none() || branches(property, "enum").contains(field))
        }
    };
    branches(schema, "required").iter().filter_map(Value::as_str).all(is_there) && fields.iter().all(fits)
}
