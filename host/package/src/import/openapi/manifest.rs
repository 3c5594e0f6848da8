//! Writes one operation's manifest.

use std::collections::BTreeMap;

use actiond_core::upstream::{Upstream, is_header_name};
use serde_json::json;

use super::api::Api;
use super::body::{Body, Bound, leave_out};
use super::credentials::is_usual_credential;
use super::facts::{self, Write};
use super::operation::{Operation, REFUSED_WITH_OK};
use super::parameters::{
    FlatFields, Location, OVERRIDES_THE_REQUEST, Parameter, Style, as_text, declared, is_override,
};
use super::path::{Piece, encoded, pieces};
use super::servers::Home;
use crate::import::draft::{Builder, Draft, Fixed, Reading};
use crate::import::error::Skip;
use crate::import::names::{quoted, snake_case, template};
use crate::import::secrets::Secrecy;
use crate::import::shape::Shape;

impl Api<'_> {
    /// Gives a function that writes the manifest of the entry at a place.
    pub fn drafter(&self, name: &str, upstream: &Upstream) -> impl Fn(usize, &Fixed) -> Result<Draft, Skip> + Sync {
        let home = Home::of(self.root, &self.operations, upstream);
        move |index, fixed| Writer { api: self, name, upstream, home: &home }.draft(index, fixed)
    }
}

struct Writer<'a> {
    api: &'a Api<'a>,
    name: &'a str,
    upstream: &'a Upstream,
    home: &'a Home,
}

impl<'a> Writer<'a> {
    fn draft(&self, index: usize, fixed: &Fixed) -> Result<Draft, Skip> {
        let operation = &self.api.operations[index];
        operation.fault.clone().map_or(Ok(()), Err)?;
        self.home.check(self.api.root, operation)?;
        let secrecy = Secrecy::of_path(operation.path);
        let mut builder = Builder::new(&self.api.entries[index], operation.description(), fixed, secrecy);
        builder.keys["egress"] = json!({ "upstream": self.name, "method": operation.method });
        let parameters = declared(operation)?;

        self.bind_path(&mut builder, operation, &parameters)?;
        let query = self.bind_query_and_headers(&mut builder, &parameters)?;
        let body = Body::of(self.api.root, operation, &parameters)?;
        let media_type = body.as_ref().map(|body| body.media_type.clone()).unwrap_or_default();
        let may_be_left_out = operation.method == "DELETE";
        let bound = body.map(|body| body.bind(&mut builder, &self.api.credentials, may_be_left_out)).transpose()?;
        let Bound { form, sent, whole, union } = bound.unwrap_or_default();
        FlatFields::write_into(&mut builder.keys["egress"], query, form);

        add_rules_for_answers(&mut builder, operation);
        if let Some(read) = self.api.reads.get(operation.path).map(|at| &self.api.operations[*at])
            && read.fault.is_none()
            && self.home.check(self.api.root, read).is_ok()
        {
            let write = Write { operation, media_type: &media_type, sent, whole };
            facts::add(&mut builder, write, read, &|parameter| self.is_left_to_the_host(parameter));
        }
        Ok(builder.finish(union.map_or(json!({}), |(keyword, branches)| json!({ keyword: branches }))))
    }

    fn bind_path(&self, builder: &mut Builder, operation: &Operation, parameters: &[Parameter]) -> Result<(), Skip> {
        let pieces = pieces(operation.path)?;
        let mut readings: BTreeMap<&str, (Reading, String)> = BTreeMap::new();
        let mut path = encoded(&self.home.prefix);
        let mut target = String::new();
        let mut before = "";
        for (place, piece) in pieces.iter().enumerate() {
            let (name, may_hold_slashes) = match piece {
                Piece::Text(text) => {
                    path.push_str(text);
                    before = text;
                    continue;
                }
                Piece::Parameter { name, may_hold_slashes } => (*name, *may_hold_slashes),
            };
            let parameter =
                parameters.iter().find(|it| it.location == Location::Path && it.name.trim_matches(['+', '*']) == name);
            if !readings.contains_key(name) {
                readings.insert(name, self.add_path_parameter(builder, operation, name, parameter)?);
            }
            let (reading, text) = &readings[name];
            let is_last_segment = before.ends_with('/') && place + 2 == pieces.len() && operation.path.ends_with('}');
            let is_marked =
                parameter.is_some_and(|it| it.node.is_set("x-multi-segment") || it.node.is_set("allowReserved"));
            // Where real slashes could reach another operation, they are encoded like any other character.
            let is_spread =
                (may_hold_slashes || is_marked) && is_last_segment && !self.api.neighbours.is_continued(operation);
            path.push_str(&template(&if is_spread { format!("segments({text})") } else { text.clone() }));
            // The target starts at the noun before the first parameter.
            let noun_starts = before.trim_end_matches('/').rfind('/').map_or(0, |at| at + 1);
            target.push_str(if target.is_empty() { before[noun_starts..].trim_start_matches('/') } else { before });
            target.push_str(&if reading.is_sensitive { "…".into() } else { template(text) });
        }
        let is_value =
            |(name, value): &(&str, &str)| Some(format!("string({}) == {}", readings.get(name)?.1, quoted(value)));
        let rule = |values: Vec<_>| {
            let that = format!("!({})", values.iter().map(is_value).collect::<Option<Vec<_>>>()?.join(" && "));
            Some(json!({ "that": that, "message": "These values name another operation" }))
        };
        let rules: Vec<_> = self.api.neighbours.reserved_together(operation).into_iter().filter_map(rule).collect();
        if !rules.is_empty() {
            builder.keys["require"] = rules.into();
        }
        builder.keys["egress"]["path"] = path.into();
        if !target.is_empty() {
            builder.set_target(target);
        }
        Ok(())
    }

    /// Also gives an expression for it as one text.
    fn add_path_parameter(
        &self,
        builder: &mut Builder,
        operation: &Operation,
        name: &str,
        parameter: Option<&Parameter>,
    ) -> Result<(Reading, String), Skip> {
        let shape = parameter.map(Parameter::shape).transpose()?.unwrap_or_default();
        let has_other_style = parameter.is_some_and(|it| matches!(it.node.text("style"), Some("label" | "matrix")));
        let fault =
            Style::Joined(",").fault(&shape).or(has_other_style.then_some("whose style is `label` or `matrix`"));
        fault.map_or(Ok(()), |why| leave_out(builder, name, true, why))?;
        // The name of a secret is not the secret.
        let secrecy = std::mem::take(&mut builder.secrecy);
        let reading = builder.add(name, &shape, true)?;
        builder.secrecy = secrecy;
        builder.describe(name, parameter.and_then(|it| it.node.text("description")));
        let reserved = self.api.neighbours.reserved_values(operation, name);
        if let Some(schema) = builder.properties.get_mut(name) {
            if shape.possible_types().is_empty() {
                schema["type"] = json!(["string", "integer"]);
            }
            if !reserved.is_empty()
                && (shape.may_be("string") || shape.possible_types().is_empty())
                && shape.get("enum").is_null()
            {
                schema["not"] = json!({ "enum": reserved });
            }
        }
        let text = as_text(&reading, &shape, ",");
        Ok((reading, text))
    }

    fn is_left_to_the_host(&self, parameter: &Parameter) -> bool {
        let name = parameter.name.to_ascii_lowercase();
        let is_owned = match parameter.location {
            Location::Header => self.upstream.owns_header(&name) || ["accept", "content-type"].contains(&name.as_str()),
            Location::Query => self.upstream.owns_query_field(parameter.name),
            _ => false,
        };
        is_owned || self.api.credentials.is_parameter(parameter)
    }

    fn bind_query_and_headers(&self, builder: &mut Builder, parameters: &[Parameter]) -> Result<FlatFields, Skip> {
        let mut query = FlatFields::default();
        let is_wanted = |it: &&Parameter| matches!(it.location, Location::Query | Location::Header | Location::Cookie);
        for parameter in parameters.iter().filter(is_wanted).filter(|it| !self.is_left_to_the_host(it)) {
            let is_document = parameter.node.has("content");
            let shape = if is_document { Shape::default() } else { parameter.shape()? };
            let is_taken = |key: &&str| {
                let is_declared = parameters.iter().any(|it| it.location == Location::Query && it.name == *key);
                is_declared
                    || is_override(key)
                    || builder.is_fixed(key)
                    || is_usual_credential(key)
                    || self.upstream.owns_query_field(key)
            };
            let poses = parameter.style() == Style::Exploded && shape.fields().keys().any(is_taken);
            if let Some(why) =
                fault_in(parameter, &shape).or(poses.then_some("whose own keys would pass for other fields"))
            {
                leave_out(builder, parameter.name, parameter.is_required(), why)?;
                continue;
            }
            let is_query = parameter.location == Location::Query;
            let name = builder.free_name(parameter.name, if is_query { "query" } else { "header" });
            let reading = builder.add_renamed(parameter.name, &name, &shape, parameter.is_required())?;
            builder.describe(&name, parameter.node.text("description"));
            if let Some(schema) = builder.properties.get_mut(&name).filter(|_| shape.possible_types().is_empty()) {
                // A table here would add fields that the description does not name.
                schema["type"] = if is_document { json!("string") } else { json!(["string", "number", "boolean"]) };
            }
            if is_query {
                query.add(parameter.name, &reading, &shape, parameter.style());
            } else {
                builder.keys["egress"]["headers"][parameter.name] = template(&as_text(&reading, &shape, ",")).into();
            }
        }
        Ok(query)
    }
}

fn fault_in(parameter: &Parameter, shape: &Shape) -> Option<&'static str> {
    let name = snake_case(parameter.name);
    match parameter.location {
        _ if parameter.name.is_empty() => Some("which has no name"),
        _ if is_override(parameter.name) => Some(OVERRIDES_THE_REQUEST),
        Location::Cookie => Some("which is a cookie"),
        Location::Header if !is_header_name(parameter.name) || name == "cookie" => {
            Some("which cannot be a header's name")
        }
        _ => parameter.style().fault(shape),
    }
}

fn add_rules_for_answers(builder: &mut Builder, operation: &Operation) {
    let answers = operation.answers();
    let secrets: Vec<_> = answers.iter().flat_map(|answer| builder.secrecy.in_answer(answer)).collect();
    builder.drop_secrets_of(&secrets);
    let rule = &mut builder.keys["egress"];
    if operation.acts() {
        rule["writes"] = true.into();
    }
    if operation.says_ok() {
        rule["refused_when"] = REFUSED_WITH_OK.into();
    }
    if operation.may_answer("202") && !operation.has_read_method() {
        rule["unfinished"] = json!({ "when": "response.status == 202", "message": "the work is still under way" });
    }
}
