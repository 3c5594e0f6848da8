//! Gives a write the lookup and the facts that show its target before and after.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::body::{MERGE_PATCH, Sent};
use super::operation::{Operation, REFUSED_WITH_OK};
use super::parameters::{Location, Parameter, declared};
use crate::import::draft::Builder;
use crate::import::names::{in_words, select, snake_case};
use crate::import::secrets::is_secret_name;
use crate::import::shape::Shape;

const MOST_FACTS: usize = 120;
const MOST_FIELDS_VISITED: usize = 2000;
const DEEPEST: usize = 4;
/// A parameter that ends in one of these words changes how an item is written, and not which item is read.
const OF_PRESENTATION: [&str; 16] = [
    "pretty",
    "fields",
    "expand",
    "include",
    "exclude",
    "select",
    "page",
    "limit",
    "offset",
    "cursor",
    "sort",
    "order",
    "direction",
    "format",
    "embed",
    "callback",
];
/// What identifies an item, or would tell that it is no longer the same one.
const IDENTIFYING: [&[&str]; 14] = [
    &["name"],
    &["full_name"],
    &["title"],
    &["login"],
    &["email"],
    &["metadata", "name"],
    &["id"],
    &["uid"],
    &["sid"],
    &["gid"],
    &["metadata", "uid"],
    &["sha"],
    &["commit", "id"],
    &["commit", "sha"],
];

pub(super) struct Write<'a> {
    pub operation: &'a Operation<'a>,
    pub media_type: &'a str,
    /// The top-level fields of its body.
    pub sent: Vec<Sent<'a>>,
    pub whole: Option<String>,
}

/// A field of the item, with expressions that give it as an optional.
struct Field<'a> {
    path: Vec<&'a str>,
    sent: Sent<'a>,
    /// As the lookup's answer has it.
    found: Shape<'a>,
    current: String,
}

pub(super) fn add<'a>(
    builder: &mut Builder,
    write: Write<'a>,
    read: &Operation<'a>,
    is_left_to_the_host: &dyn Fn(&Parameter) -> bool,
) {
    let answer = read.answer();
    if !is_of_one_item(write.operation, &answer) || read.acts() {
        return;
    }
    match lookup(builder, &write, read, is_left_to_the_host) {
        Ok(lookup) => builder.keys["lookup"] = lookup,
        Err(why) => return builder.notes.push(format!("it has no facts: {why}")),
    }
    let mut exists = json!({ "label": "Exists", "value": "lookups.current.status != 404" });
    match write.operation.method {
        "PUT" => exists["to"] = "true".into(),
        "DELETE" => exists["to"] = "false".into(),
        _ => {}
    }
    builder.facts.push(("exists".into(), exists));
    let (item, current) = unwrapped(answer, &write.sent);
    if write.operation.method == "DELETE" {
        add_identity(builder, &item, &current);
    } else {
        add_changes(builder, write, &item, &current);
    }
}

fn is_of_one_item(write: &Operation, answer: &Shape) -> bool {
    let ends_in_parameter = write.path.trim_end_matches('/').rsplit('/').next().is_some_and(|it| it.contains('{'));
    let holds_list = |name| answer.fields().get(name).is_some_and(|it| Shape::or_anything(it).may_be("array"));
    let is_list =
        answer.types().contains("array") || (!ends_in_parameter && (holds_list("items") || holds_list("data")));
    match write.method {
        "PUT" | "PATCH" | "DELETE" => !is_list,
        "POST" => ends_in_parameter && !is_list,
        _ => false,
    }
}

/// The read of the same path, with whatever else picks the item taken from the write.
fn lookup(
    builder: &Builder,
    write: &Write,
    read: &Operation,
    is_left_to_the_host: &dyn Fn(&Parameter) -> bool,
) -> Result<Value, String> {
    let rule = &builder.keys["egress"];
    let mut lookup =
        json!({ "name": "current", "upstream": rule["upstream"], "path": rule["path"], "statuses": [404] });
    let parameters = declared(read).map_err(|why| format!("its GET cannot be read, since {why}"))?;
    for parameter in parameters.iter().filter(|it| it.location != Location::Path && !is_left_to_the_host(it)) {
        let name = parameter.name;
        let is_query = parameter.location == Location::Query;
        // The write's own choice of fields is not passed on, or an agent could hide what is read.
        if !parameter.is_required() && (is_of_presentation(name) || is_secret_name(name)) {
            continue;
        }
        let is_flag = parameter.shape().is_ok_and(|shape| shape.possible_types() == ["boolean"].into());
        let part = if is_query { "query" } else { "headers" };
        let in_body = || {
            write
                .sent
                .iter()
                .find(|it| it.name == name && is_query)
                .map(|it| json!(format!("{{{{ {} }}}}", it.optional)))
        };
        match rule[part].get(name).cloned().or_else(in_body) {
            Some(value) => lookup[part][name] = value,
            None if (is_flag || !is_query) && !parameter.is_required() => {}
            None => {
                return Err(format!(
                    "its GET takes `{name:.100}` and the write does not, so they might mean different things"
                ));
            }
        }
    }
    if read.says_ok() {
        lookup["refused_when"] = REFUSED_WITH_OK.into();
    }
    Ok(lookup)
}

fn is_of_presentation(name: &str) -> bool {
    let name = snake_case(name);
    let last = name.rsplit('_').next().unwrap_or_default();
    OF_PRESENTATION.contains(&last)
        || ["if_", "include_", "exclude_", "sort_"].iter().any(|start| name.starts_with(start))
}

/// Some APIs answer `{"pet": {…}}`, and take the pet's own fields. It also gives an expression for the item.
fn unwrapped<'a>(answer: Shape<'a>, sent: &[Sent]) -> (Shape<'a>, String) {
    let mut fields = answer.fields();
    fields.retain(|name, _| !["links", "meta", "ok"].contains(name));
    if let [(name, nodes)] = &Vec::from_iter(fields)[..]
        && let inner = Shape::or_anything(nodes)
        && !inner.possible_fields().is_empty()
        && !sent.iter().any(|it| it.name == *name)
    {
        return (inner, format!("lookups.current.json{}", select(name, true)));
    }
    (answer, "lookups.current.json".into())
}

fn add_identity(builder: &mut Builder, item: &Shape, current: &str) {
    for path in IDENTIFYING {
        let found = path
            .iter()
            .try_fold(item.clone(), |shape, name| Some(Shape::or_anything(shape.possible_fields().get(name)?)));
        if found.is_some_and(|it| it.may_be("string") || it.may_be("integer") || it.may_be("number")) {
            let steps: String = path.iter().map(|name| select(name, true)).collect();
            push(builder, path, json!({ "when": "facts.exists", "value": format!("{current}{steps}") }));
        }
    }
}

fn add_changes<'a>(builder: &mut Builder, write: Write<'a>, item: &Shape<'a>, current: &str) {
    let is_merge = write.media_type == MERGE_PATCH;
    let sent = match write.whole {
        // A merge patch has the form of the item, whether or not the description says so.
        Some(whole) if is_merge && write.sent.is_empty() => fields_inside(item, &whole),
        _ => write.sent,
    };
    let mut open = VecDeque::from(matched(sent, item, &[], current));
    for _ in 0..MOST_FIELDS_VISITED {
        let Some(Field { path, sent, found, current }) = open.pop_front() else { return };
        if builder.facts.len() > MOST_FACTS {
            break;
        }
        let inner = fields_inside(&sent.shape, &sent.optional);
        if !inner.is_empty() && !found.possible_fields().is_empty() && path.len() < DEEPEST {
            open.extend(matched(inner, &found, &path, &current));
            continue;
        }
        let is_table = sent.shape.may_be("object");
        // Nothing says whether a table in any other patch replaces the item's, or adds to it.
        if is_table && !is_merge && write.operation.method != "PUT" {
            continue;
        }
        let name = fact_name(builder, &path);
        let to = if is_table && is_merge {
            format!("merged(facts.{name}, {})", sent.optional)
        } else {
            sent.optional.clone()
        };
        let mut fact = json!({
            "when": format!("{}.hasValue()", sent.optional),
            "value": format!("facts.exists ? {current}.orValue(null) : null"),
            "to": to,
        });
        let secrecy = builder.secrecy;
        // A field that is sent as an id is only expanded on request, and the lookup makes none.
        let holds_secrets =
            !sent.shape.may_be("string") && [&found, &sent.shape].iter().any(|it| !secrecy.in_answer(it).is_empty());
        if holds_secrets
            || path.iter().any(|name| secrecy.is_secret(name, &found) || secrecy.is_secret(name, &sent.shape))
        {
            fact["sensitive"] = true.into();
        }
        push(builder, &path, fact);
    }
    builder.notes.push(format!("only its {MOST_FACTS} outermost fields are facts"));
}

fn fields_inside<'a>(shape: &Shape<'a>, optional: &str) -> Vec<Sent<'a>> {
    let field = |(name, nodes): (&'a str, Vec<_>)| Sent {
        name,
        shape: Shape::or_anything(&nodes),
        optional: format!("{optional}{}", select(name, true)),
    };
    shape.possible_fields().into_iter().map(field).filter(|it| !it.shape.is_set("readOnly")).collect()
}

/// The fields that are sent, and that the answer has under the same name and type.
fn matched<'a>(sent: Vec<Sent<'a>>, item: &Shape<'a>, path: &[&'a str], current: &str) -> Vec<Field<'a>> {
    let fields = item.possible_fields();
    let kinds = |shape: &Shape<'a>| {
        let listed = if shape.may_be("array") { shape.items().possible_types() } else { shape.possible_types() };
        let kinds = listed.into_iter().map(|kind| if kind == "integer" { "number" } else { kind });
        kinds.map(|kind| (shape.may_be("array"), kind)).collect::<Vec<_>>()
    };
    let matching = |sent: Sent<'a>| {
        // Some APIs take `FriendlyName`, and answer with `friendly_name`.
        let (name, nodes) =
            fields.get_key_value(sent.name).or_else(|| fields.get_key_value(snake_case(sent.name).as_str()))?;
        let found = Shape::or_anything(nodes);
        let is_alike = kinds(&found).iter().any(|kind| kinds(&sent.shape).contains(kind));
        let current = format!("{current}{}", select(name, true));
        (is_alike && !sent.shape.is_set("readOnly") && !found.is_set("writeOnly")).then(|| Field {
            path: [path, &[sent.name]].concat(),
            sent,
            found,
            current,
        })
    };
    sent.into_iter().filter_map(matching).collect()
}

fn fact_name(builder: &Builder, path: &[&str]) -> String {
    let mut name = format!("{:.100}", snake_case(&path.join(" ")));
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || select(&name, false).starts_with('[') {
        name.insert_str(0, "field_");
    }
    while builder.facts.iter().any(|(other, _)| *other == name) {
        name.push('_');
    }
    name
}

fn push(builder: &mut Builder, path: &[&str], mut fact: Value) {
    fact["label"] = in_words(&path.join(" ")).into();
    builder.facts.push((fact_name(builder, path), fact));
}
