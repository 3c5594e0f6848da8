//! What makes a manifest unusable although each of its keys is sound by itself.

use serde_json::Value;

use super::file::Effect;
use crate::expr::{ParamPath, Reader};
use crate::params::alternatives;
use crate::scope::Rule;
use crate::sensitive::SensitiveParams;
use crate::source::{Fault, Source};
use crate::text::suggestion;

/// What people and the agent read of these must not hold a sensitive parameter.
const PUBLISHED: [&str; 6] = ["target", "summary", "result", "otherwise", "link", "undo"];

pub(super) fn check_rule(rule: &Rule, effect: Effect, has_no_code: bool) -> Result<(), Fault> {
    let why = if effect == Effect::Read && rule.writes {
        "a `read` action may hold only reads; change `effect`, or mark this rule `reads = true`"
    } else if has_no_code && rule.has_wildcard() {
        "`builtin:request` sends rules as they stand, so they cannot use wildcards"
    } else if !has_no_code && rule.has_pages() {
        "only `builtin:request` follows `pages`; a handler asks for each page itself, up to `max_calls`"
    } else if !has_no_code && rule.optional && !rule.writes && !rule.can_refuse() {
        "`optional` does nothing on a handler's read that has no `refused_when`; remove it"
    } else {
        return Ok(());
    };
    Err(rule.place.fault(why))
}

/// A misspelt name would leave its parameter in the open, so each must be in the schema.
pub(super) fn read_sensitive(names: &[String], schema: &Value, source: &Source) -> Result<SensitiveParams, Fault> {
    let mut paths = Vec::new();
    for (at, name) in names.iter().enumerate() {
        let is_whole_name = fields_of(&[schema], schema).iter().any(|(field, _)| *field == name);
        let path: ParamPath =
            if is_whole_name { vec![name.clone()] } else { name.split('.').map(Into::into).collect() };
        let mut schemas = vec![schema];
        for step in &path {
            let fields = fields_of(&schemas, schema);
            schemas = fields.iter().filter(|(field, _)| *field == step).map(|(_, inner)| *inner).collect();
            if schemas.is_empty() {
                let hint = suggestion(step, fields.iter().map(|(field, _)| field.as_str()));
                return Err(source.fault(
                    &["sensitive", &at.to_string()],
                    format!("`{name}` is not among the `properties` of [params]{hint}"),
                ));
            }
            if schemas.iter().any(|inner| inner.get("default").is_some()) && step == &path[path.len() - 1] {
                let why = format!("`{name}` has a default, which every agent can read; remove the default");
                return Err(source.fault(&["sensitive", &at.to_string()], why));
            }
        }
        paths.push(path);
    }
    // One that is inside another is masked with it.
    let outer = paths.clone();
    paths.retain(|path| !outer.iter().any(|other| other.len() < path.len() && path.starts_with(other)));
    paths.sort();
    paths.dedup();
    Ok(SensitiveParams::new(paths))
}

/// The named fields of these schemas, or of their items.
fn fields_of<'a>(schemas: &[&'a Value], root: &'a Value) -> Vec<(&'a String, &'a Value)> {
    let own: Vec<_> = schemas.iter().flat_map(|schema| alternatives(schema, root)).collect();
    let items = own.iter().filter_map(|schema| schema.get("items")).flat_map(|items| alternatives(items, root));
    own.iter().copied().chain(items).filter_map(|schema| schema["properties"].as_object()).flatten().collect()
}

pub(super) fn check_published(sensitive: &SensitiveParams, reader: &Reader) -> Result<(), Fault> {
    for read in reader.read.iter().filter(|read| sensitive.is_read_by(&read.expr)) {
        let key = match &read.path[..] {
            [section, ..] if section == "undo" => "undo",
            [key] | [_, _, key] => key.as_str(),
            _ => "",
        };
        if PUBLISHED.contains(&key) {
            let why = format!(
                "`{}` can hold a sensitive value, and `{key}` is shown to people or the agent",
                read.expr.source()
            );
            return Err(read.fault(reader.source, why));
        }
    }
    Ok(())
}

/// Which facts an expression reads settles who may see it, so that must be plain at load.
pub(super) fn check_facts_are_named(reader: &Reader) -> Result<(), Fault> {
    match reader.read.iter().find(|read| read.expr.fields_of("facts").is_none()) {
        Some(read) => Err(read.fault(reader.source, "name each fact that this reads, as in `facts.owner`")),
        None => Ok(()),
    }
}
