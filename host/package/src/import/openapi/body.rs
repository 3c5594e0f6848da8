//! An operation's body, and the parameters that fill it.

use serde_json::{Value, json};

use super::credentials::Credentials;
use super::operation::Operation;
use super::parameters::{FlatFields, Location, OVERRIDES_THE_REQUEST, Parameter, Style};
use crate::import::documents::Node;
use crate::import::draft::{Builder, Reading};
use crate::import::error::Skip;
use crate::import::names::{quoted, select, snake_case, template};
use crate::import::shape::Shape;

pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Encoding {
    Json,
    Form,
    Multipart,
    Raw,
}

pub(super) struct Body<'a> {
    /// It is never a wildcard, and holds only what a header can.
    pub media_type: String,
    encoding: Encoding,
    /// `None` for the loose fields of Swagger 2.0.
    pub shape: Option<Shape<'a>>,
    fields: Vec<Field<'a>>,
    is_required: bool,
}

struct Field<'a> {
    name: &'a str,
    shape: Shape<'a>,
    is_required: bool,
    style: Style,
}

/// A value that the request sends.
pub(super) struct Sent<'a> {
    pub name: &'a str,
    pub shape: Shape<'a>,
    /// An expression that gives an optional.
    pub optional: String,
}

/// What a body adds to its rule.
#[derive(Default)]
pub(super) struct Bound<'a> {
    pub form: FlatFields,
    pub sent: Vec<Sent<'a>>,
    /// An expression that gives the whole body as an optional, if that is one parameter.
    pub whole: Option<String>,
    /// A rule of the body's about which fields go together.
    pub union: Option<(&'static str, Value)>,
}

/// The lower the rank, the better. A merge patch is the one patch whose effect can be shown beforehand.
fn ranked(written: &str) -> Option<(Encoding, u8, String)> {
    let name = written.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || ".+-_".contains(c));
    Some(match name.as_str() {
        "application/json" => (Encoding::Json, 0, name),
        MERGE_PATCH => (Encoding::Json, 1, name),
        "*/*" | "application/*" | "application/*+json" => (Encoding::Json, 3, "application/json".into()),
        "application/x-www-form-urlencoded" => (Encoding::Form, 0, name),
        "multipart/form-data" => (Encoding::Multipart, 0, name),
        _ if name.ends_with("/*") => (Encoding::Raw, 1, "application/octet-stream".into()),
        _ if !name.split_once('/').is_some_and(|(kind, sub)| is_word(kind) && is_word(sub)) => return None,
        _ if name.ends_with("+json") || name == "text/json" => (Encoding::Json, 2, name),
        _ => (Encoding::Raw, 0, name),
    })
}

impl<'a> Body<'a> {
    pub fn of(root: Node<'a>, operation: &Operation<'a>, parameters: &[Parameter<'a>]) -> Result<Option<Self>, Skip> {
        let consumes = [operation.node, root].into_iter().find(|node| node.has("consumes")).unwrap_or(root);
        let consumes: Vec<_> = consumes.get("consumes").items().filter_map(|it| ranked(it.value.as_str()?)).collect();
        let loose: Vec<_> = parameters.iter().filter(|it| it.location == Location::Form).collect();
        if operation.has_read_method() {
            Ok(None)
        } else if let Some(body) = parameters.iter().find(|it| it.location == Location::Body) {
            let (encoding, _, media_type) =
                consumes.into_iter().min().unwrap_or((Encoding::Json, 0, "application/json".into()));
            Self::with_schema(media_type, encoding, body.shape()?, body.node, body.is_required()).map(Some)
        } else if !loose.is_empty() {
            let only_multipart =
                consumes.iter().map(|it| it.0).filter(|it| *it != Encoding::Json).min() == Some(Encoding::Multipart);
            Self::of_loose_fields(&loose, only_multipart).map(Some)
        } else {
            let body = operation.node.get("requestBody").resolved()?;
            let offered = body.get("content").entries().filter_map(|(name, media)| Some((ranked(name)?, media)));
            match offered.min_by(|a, b| a.0.cmp(&b.0)) {
                Some(((encoding, _, media_type), media)) => {
                    let shape = Shape::of(&[media.get("schema")])?;
                    Self::with_schema(media_type, encoding, shape, media, body.is_set("required")).map(Some)
                }
                None if body.get("content").entries().next().is_some() => {
                    Err(Skip::Body("it names no usable media type"))
                }
                None => Ok(None),
            }
        }
    }

    fn of_loose_fields(parameters: &[&Parameter<'a>], only_multipart: bool) -> Result<Self, Skip> {
        let field = |it: &&Parameter<'a>| {
            Ok(Field { name: it.name, shape: it.shape()?, is_required: it.is_required(), style: it.style() })
        };
        let fields: Vec<_> = parameters.iter().map(field).collect::<Result<_, Skip>>()?;
        let is_multipart = only_multipart || fields.iter().any(|field| field.shape.is_file());
        let encoding = if is_multipart { Encoding::Multipart } else { Encoding::Form };
        Ok(Self { media_type: String::new(), encoding, shape: None, fields, is_required: true })
    }

    fn with_schema(
        media_type: String,
        encoding: Encoding,
        shape: Shape<'a>,
        media: Node,
        is_required: bool,
    ) -> Result<Self, Skip> {
        let required = shape.required();
        let mut fields = Vec::new();
        for (name, nodes) in if encoding == Encoding::Multipart { shape.possible_fields() } else { shape.fields() } {
            let field = Shape::of(&nodes)?;
            let style = match Style::of(media.get("encoding").get(name), false, true) {
                Style::Exploded if field.may_be("object") => Style::Brackets,
                style => style,
            };
            if !field.is_set("readOnly") {
                fields.push(Field { name, is_required: required.contains(name), shape: field, style });
            }
        }
        let encoding = if shape.is_file() { Encoding::Raw } else { encoding };
        Ok(Self { media_type, encoding, shape: Some(shape), fields, is_required })
    }

    pub fn field_names(&self) -> impl Iterator<Item = &'a str> {
        self.fields.iter().map(|field| field.name)
    }

    /// Adds its parameters, and writes it into the builder's rule.
    pub fn bind(
        mut self,
        builder: &mut Builder,
        credentials: &Credentials,
        may_be_left_out: bool,
    ) -> Result<Bound<'a>, Skip> {
        self.fields.retain(|field| !credentials.is_field(field.name));
        let is_implied =
            ["", "application/json"].contains(&self.media_type.as_str()) && self.encoding == Encoding::Json;
        if !is_implied && matches!(self.encoding, Encoding::Json | Encoding::Raw) {
            builder.keys["egress"]["headers"]["Content-Type"] = self.media_type.as_str().into();
        }
        let clashes = self.fields.iter().any(|field| builder.has(field.name));
        match &self.shape {
            Some(shape) if self.encoding == Encoding::Raw => self.bind_raw(builder, shape),
            Some(shape) if self.encoding != Encoding::Multipart && (clashes || !self.is_flat(shape)) => {
                self.bind_whole(builder, shape, may_be_left_out)
            }
            Some(_) if self.fields.is_empty() && self.encoding == Encoding::Multipart => {
                Err(Skip::Body("it names no parts"))
            }
            _ => self.bind_fields(builder),
        }
    }

    /// Whether its top-level fields say all that there is to say of it.
    fn is_flat(&self, shape: &Shape) -> bool {
        let others = shape.get("additionalProperties");
        let names_its_fields = !shape.fields().is_empty() || *others == false;
        let is_open = others.is_object()
            || *others == true
            || !shape.get("minProperties").is_null()
            || !shape.get("maxProperties").is_null();
        let is_known = |name: &&str| shape.fields().contains_key(name);
        shape.possible_types() == ["object"].into()
            && names_its_fields
            && !is_open
            && shape.required().iter().all(is_known)
            && (shape.unions().is_empty() || self.union_of_names().is_some())
    }

    /// Its one union, if each branch only requires some fields.
    fn union_of_names(&self) -> Option<(&'static str, Value)> {
        let unions = self.shape.as_ref()?.unions();
        let [(keyword, branches)] = &unions[..] else { return None };
        let names = |branch: &Node| {
            let names =
                branch.value["required"].as_array().filter(|_| branch.entries().all(|(key, _)| key == "required"))?;
            names.iter().all(|name| self.field_names().any(|it| name == it)).then(|| json!({ "required": names }))
        };
        Some((keyword, branches.iter().map(names).collect::<Option<_>>()?))
    }

    fn bind_raw(&self, builder: &mut Builder, shape: &Shape) -> Result<Bound<'a>, Skip> {
        let is_text = !shape.is_file()
            && ["text/", "xml", "yaml", "json", "graphql"].iter().any(|it| self.media_type.contains(it));
        let mut schema = json!({ "type": "string", "description": format!("The body, as {}.", self.media_type) });
        if !is_text {
            schema["contentEncoding"] = "base64".into();
        }
        let body = builder.add_schema(&builder.free_name("body", "content"), schema, true).expression;
        builder.keys["egress"]["body"] =
            template(&if is_text { body } else { format!("base64.decode({body})") }).into();
        Ok(Bound::default())
    }

    fn bind_whole(&self, builder: &mut Builder, shape: &Shape<'a>, may_be_left_out: bool) -> Result<Bound<'a>, Skip> {
        if self.encoding == Encoding::Form && !shape.may_be("object") {
            return Err(Skip::Body("a form must be a table"));
        }
        let name = builder.free_name("body", "content");
        let reading =
            builder.add(&name, shape, self.is_required || !(may_be_left_out || shape.required().is_empty()))?;
        builder.fix_fields(&name, shape)?;
        // Some frameworks let a form name its own method.
        if let Some(schema) = builder.properties.get_mut(&name).filter(|_| self.encoding == Encoding::Form) {
            schema["not"] = json!({ "required": ["_method"] });
        }
        let key = if self.encoding == Encoding::Json { "json" } else { "form" };
        builder.keys["egress"][key] = template(&reading.expression).into();
        if self.encoding == Encoding::Form && self.fields.iter().any(|field| field.style == Style::Brackets) {
            builder.keys["egress"]["lists"] = "brackets".into();
        }
        let sent = |(name, nodes): (&'a str, Vec<Node<'a>>)| Sent {
            name,
            shape: Shape::or_anything(&nodes),
            optional: format!("{}{}", reading.optional, select(name, true)),
        };
        Ok(Bound {
            sent: shape.possible_fields().into_iter().map(sent).collect(),
            whole: Some(reading.optional),
            ..Bound::default()
        })
    }

    fn bind_fields(&self, builder: &mut Builder) -> Result<Bound<'a>, Skip> {
        let mut bound =
            Bound { union: self.union_of_names().filter(|_| self.encoding != Encoding::Multipart), ..Bound::default() };
        if self.encoding == Encoding::Json {
            builder.keys["egress"]["json"] = json!({});
        }
        for field in &self.fields {
            let fault = field.style.fault(&field.shape).filter(|_| self.encoding == Encoding::Form);
            if let Some(why) = fault.or((field.name == "_method").then_some(OVERRIDES_THE_REQUEST)) {
                leave_out(builder, field.name, field.is_required, why)?;
                continue;
            }
            let name = builder.free_name(field.name, "field");
            let reading = builder.add_renamed(field.name, &name, &field.shape, field.is_required)?;
            match self.encoding {
                Encoding::Form => bound.form.add(field.name, &reading, &field.shape, field.style),
                Encoding::Multipart => {
                    builder.keys["egress"]["multipart"][field.name] = part(builder, &name, &reading, &field.shape)
                }
                _ => builder.keys["egress"]["json"][field.name] = template(&reading.expression).into(),
            }
            // A fixed field is always sent, and is no parameter for a union to require.
            bound
                .union
                .take_if(|(_, union)| !builder.properties.contains_key(&name) && union.to_string().contains(&name));
            bound.sent.push(Sent { name: field.name, shape: field.shape.clone(), optional: reading.optional });
        }
        Ok(bound)
    }
}

/// An operation can do without a parameter that it does not require.
pub(super) fn leave_out(builder: &mut Builder, name: &str, is_required: bool, why: &'static str) -> Result<(), Skip> {
    let name = format!("{name:.100}");
    if is_required {
        return Err(Skip::Parameter { name, why });
    }
    builder.notes.push(format!("it leaves out the parameter `{name}`, {why}"));
    Ok(())
}

fn part(builder: &mut Builder, name: &str, reading: &Reading, shape: &Shape) -> Value {
    let is_list = shape.may_be("array") && shape.items().is_file();
    if !shape.is_file() && !is_list {
        return template(&reading.expression).into();
    }
    let schema = json!({ "type": "string", "description": "The name that the file is sent under." });
    let filename = builder.add_schema(&builder.free_name(&format!("{name}_filename"), "part"), schema, false);
    let filename = template(&format!(
        "{}.orValue({})",
        filename.expression,
        quoted(&format!("{:.60}", snake_case(&format!("{name} file"))))
    ));
    if reading.is_required && !is_list {
        return json!({ "filename": filename, "content": template(&format!("base64.decode({})", reading.expression)) });
    }
    let files = if is_list { format!("{}.orValue([])", reading.optional) } else { format!("[?{}]", reading.optional) };
    json!({ "filename": filename, "content": template("base64.decode(part)"), "for_each": files })
}
