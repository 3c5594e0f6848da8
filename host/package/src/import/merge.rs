//! Applies what a description has changed to a manifest that the operator has edited.

use std::collections::BTreeSet;

use actiond_config::edit;
use actiond_core::source::Source;
use serde_json::Value;
use toml_edit::{Item, TableLike};

use super::toml_text::inline;
use crate::error::Result;

pub(super) struct Merged {
    pub text: String,
    /// The keys that both changed. The operator's value stays.
    pub conflicts: Vec<String>,
}

/// One value as the last import wrote it, as the file has it now, and as this import would write it.
#[derive(Clone, Copy)]
struct Versions<'a> {
    base: &'a Value,
    ours: &'a Value,
    theirs: &'a Value,
}

pub(super) fn merge(base: &str, ours: &str, theirs: &str) -> Result<Merged> {
    if ours == base || base == theirs {
        return Ok(Merged { text: if ours == base { theirs } else { ours }.into(), conflicts: Vec::new() });
    }
    let read = |text| Source::new("the manifest", text)?.to_json();
    let versions = Versions { base: &read(base)?, ours: &read(ours)?, theirs: &read(theirs)? };
    let mut document = edit::parse(ours)?;
    let mut conflicts = Vec::new();
    merge_table(document.as_table_mut(), versions, "", &mut conflicts);
    Ok(Merged { text: edit::with_line_ends_of(ours, &document.to_string()), conflicts })
}

fn merge_table(table: &mut dyn TableLike, versions: Versions, path: &str, conflicts: &mut Vec<String>) {
    let Versions { base, ours, theirs } = versions;
    let keys: BTreeSet<_> = [base, theirs].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    for key in keys {
        let inner = Versions { base: &base[key], ours: &ours[key], theirs: &theirs[key] };
        if inner.base == inner.theirs || inner.ours == inner.theirs {
            continue;
        }
        let path = format!("{path}.{key}");
        if table.get_mut(key).is_some_and(|item| merge_inside(item, inner, &path, conflicts)) {
            continue;
        }
        match table.get_mut(key) {
            _ if inner.ours != inner.base => conflicts.push(path[1..].into()),
            _ if inner.theirs.is_null() => _ = table.remove(key),
            Some(item) => edit::set(item, inline(inner.theirs)),
            None => insert(table, key, inner.theirs),
        }
    }
}

/// Among tables with headings it gets one too, and so comes after them. The order of facts matters.
fn insert(table: &mut dyn TableLike, key: &str, value: &Value) {
    let item = Item::from(inline(value));
    let has_headings =
        !table.is_empty() && table.iter().all(|(_, item)| item.as_table().is_some_and(|it| !it.is_dotted()));
    table.insert(key, if has_headings { item.into_table().map_or_else(|item| item, Item::Table) } else { item });
}

/// Says whether all three versions are tables, or lists of as many tables, which it has then merged.
fn merge_inside(item: &mut Item, versions: Versions, path: &str, conflicts: &mut Vec<String>) -> bool {
    let Versions { base, ours, theirs } = versions;
    if let Some(table) = item.as_table_like_mut().filter(|_| base.is_object() && theirs.is_object()) {
        merge_table(table, versions, path, conflicts);
        return true;
    }
    let length = |value: &Value| value.as_array().map(Vec::len);
    let is_aligned = length(base) == length(ours) && length(base) == length(theirs);
    let Some(tables) = item.as_array_of_tables_mut().filter(|_| is_aligned) else { return false };
    for (at, table) in tables.iter_mut().enumerate() {
        let inner = Versions { base: &base[at], ours: &ours[at], theirs: &theirs[at] };
        merge_table(table, inner, &format!("{path}[{at}]"), conflicts);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "summary = 'a'\n[params]\nproperties.n = { type = 'integer' }\nproperties.x = {}\n\
        [[egress]]\npath = '/a'\njson.n = 1\n";

    #[test]
    fn both_sides_changes_are_kept_with_the_operators_comments() {
        let ours = BASE.replace("'integer' }", "'integer', maximum = 5 } # Mine.").replace("properties.x = {}\n", "");
        let theirs =
            BASE.replace("'integer' }", "'integer', minimum = 1 }").replace("json.n = 1", "json.n = 1\njson.m = 2");
        let merged = merge(BASE, &ours, &theirs).unwrap();
        let value = Source::new("", &merged.text).unwrap().to_json().unwrap();
        assert_eq!(
            value["params"]["properties"],
            serde_json::json!({ "n": { "type": "integer", "minimum": 1, "maximum": 5 } })
        );
        assert_eq!(value["egress"][0]["json"]["m"], 2);
        assert!(merged.text.contains("# Mine."));
        assert!(merged.conflicts.is_empty());
    }

    #[test]
    fn where_both_changed_a_value_the_operators_stays() {
        let merged = merge(BASE, &BASE.replace("/a", "/mine"), &BASE.replace("/a", "/theirs")).unwrap();
        assert!(merged.text.contains("/mine"));
        assert_eq!(merged.conflicts, ["egress[0].path"]);
    }
}
