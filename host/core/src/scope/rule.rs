//! One `[[egress]]` rule: how it is read, and how a request is held to it.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::error::{BindError, Mismatch, Miss, Stage};
use super::fields::{Fields, Pairs, serialise};
use super::message::Request;
use super::path::PathPattern;
use super::request::Parsed;
use super::shape::{Bound, Shape};
use crate::digest::Digest;
use crate::expr::{Expr, Reader, Types, Vars, under_one_limit};
use crate::json;
use crate::source::{Fault, Place};
use crate::text::suggestion;
use crate::upstream::{Upstream, is_header_name};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const DEFAULT_READS: usize = 20;
/// Each call is kept with its proposal.
pub(super) const MOST_CALLS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleFile {
    /// Offers this rule's 2xx answers to later rules as `responses.NAME`.
    name: Option<String>,
    /// An `[upstreams.NAME]` of the settings.
    upstream: String,
    method: String,
    /// Below the upstream's base path. `*` is any one segment, and a final `**` the rest.
    path: String,
    /// A table of fields, or `"*"`. Without it there is no query string.
    query: Option<Value>,
    /// A table of form fields, or `"*"`.
    form: Option<Value>,
    /// The JSON body, or `"*"`.
    json: Option<Value>,
    /// The body as text, or `"*"`.
    body: Option<String>,
    /// Every header that the handler may set, other than `Accept`.
    headers: Option<Map<String, Value>>,
    /// For each approval if it writes, and for each attempt if it reads. The default is 1 for a write and 20 for a read.
    max_calls: Option<usize>,
    /// Marks a request that changes nothing although it is not a GET or HEAD.
    #[serde(default)]
    reads: bool,
    /// An expression that must be true for the rule to apply.
    when: Option<String>,
    /// Rules in one group share one count.
    group: Option<String>,
    /// An expression that gives a list. One call is permitted for each `item`.
    for_each: Option<String>,
    /// An expression on `response` that is true when the upstream refused the request.
    refused_when: Option<String>,
    /// The action can succeed although this request is refused.
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BodyKind {
    Form,
    Json,
    Raw,
}

impl BodyKind {
    pub fn key(self) -> &'static str {
        match self {
            Self::Form => "form",
            Self::Json => "json",
            Self::Raw => "body",
        }
    }

    fn content_type(self) -> Option<&'static str> {
        match self {
            Self::Form => Some("application/x-www-form-urlencoded"),
            Self::Json => Some("application/json"),
            Self::Raw => None,
        }
    }
}

#[derive(Debug)]
pub struct Rule {
    pub place: Place,
    pub name: Option<String>,
    pub upstream: String,
    pub method: String,
    pub writes: bool,
    pub optional: bool,
    /// `None` only with `for_each`, where the list sets the count.
    pub(super) max_calls: Option<usize>,
    pub(crate) group: Option<String>,
    pub(super) when: Option<Expr>,
    pub(super) for_each: Option<Expr>,
    pub(super) refused_when: Option<Expr>,
    pub(super) path: PathPattern,
    pub(super) query: Shape,
    pub(super) headers: Shape,
    pub(super) body: Option<(BodyKind, Shape)>,
}

pub(super) struct Checked {
    pub path: String,
    pub query: String,
    pub headers: Pairs,
    pub body: Bytes,
}

impl Checked {
    /// Equal for two requests of one rule only if the upstream gets the same from both.
    pub fn digest(&self) -> Digest {
        let mut headers = self.headers.clone();
        // The sort is stable, so the values of one header keep their order.
        headers.sort_by(|a, b| a.0.cmp(&b.0));
        Digest::of(json!([self.path, self.query, headers, Digest::of(&self.body)]).to_string())
    }
}

impl Rule {
    /// `written` is the same list as JSON, in which numbers have their normal form.
    pub(crate) fn parse_all(
        files: &[RuleFile],
        written: &Value,
        reader: &mut Reader,
        types: &Types,
    ) -> Result<Vec<Self>, Fault> {
        let names: Vec<_> = files.iter().filter_map(|file| file.name.as_deref()).collect();
        let list = json!({ "type": "array", "items": answer_type() });
        let types = if names.is_empty() {
            types.clone()
        } else {
            types.clone().with("responses", Types::table(names.iter().map(|name| (*name, list.clone()))))
        };
        let mut rules: Vec<Self> = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let rule = Self::parse(file, &written[index], &index.to_string(), reader, &types)?;
            if rule.name.is_some() && rules.iter().any(|earlier| earlier.name == rule.name) {
                return Err(rule.place.fault("an earlier rule has this `name`"));
            }
            let peers = rules.iter().filter(|earlier| rule.group.is_some() && earlier.group == rule.group);
            if peers.clone().any(|peer| peer.max_calls != rule.max_calls)
                || (rule.group.is_some() && rule.max_calls.is_none())
            {
                return Err(rule
                    .place
                    .fault("rules in one `group` share one count, so give them the same `max_calls`"));
            }
            rules.push(rule);
        }
        Ok(rules)
    }

    fn parse(file: &RuleFile, written: &Value, index: &str, reader: &mut Reader, types: &Types) -> Result<Self, Fault> {
        let at = |key| ["egress", index, key];
        let source = reader.source;
        let method = file.method.to_ascii_uppercase();
        if !METHODS.contains(&method.as_str()) {
            return Err(
                source.fault(&at("method"), format!("unknown method `{method}`{}", suggestion(&method, METHODS)))
            );
        }
        if file.max_calls.is_some_and(|max| !(1..=MOST_CALLS).contains(&max)) {
            return Err(source.fault(&at("max_calls"), format!("`max_calls` must be from 1 to {MOST_CALLS}")));
        }
        let writes = !file.reads && !matches!(method.as_str(), "GET" | "HEAD");
        let when = file.when.as_ref().map(|text| reader.condition(&at("when"), text, types)).transpose()?;
        let for_each =
            file.for_each.as_ref().map(|text| reader.expression(&at("for_each"), text, types)).transpose()?;
        let types = if for_each.is_some() { types.clone().with("item", json!({})) } else { types.clone() };
        let refused_when = (file.refused_when.as_ref())
            .map(|text| reader.condition(&at("refused_when"), text, &types.clone().with("response", answer_type())))
            .transpose()?;
        let path = PathPattern::new(reader.template(&at("path"), &file.path, &types)?);

        let mut shape = |key: &'static str, flat: bool| {
            let shape = Shape::parse(written.get(key).unwrap_or(&json!({})), &at(key), reader, &types)?;
            if flat && matches!(shape, Shape::Literal(_) | Shape::List(_)) {
                Err(source.fault(&at(key), format!("`{key}` must be a table of fields, or \"*\"")))
            } else {
                Ok(shape)
            }
        };
        let body = match (&file.form, &file.json, &file.body) {
            (None, None, None) => None,
            (Some(_), None, None) => Some((BodyKind::Form, shape("form", true)?)),
            (None, Some(_), None) => Some((BodyKind::Json, shape("json", false)?)),
            (None, None, Some(_)) => Some((BodyKind::Raw, shape("body", false)?)),
            _ => return Err(source.fault(&["egress", index], "a rule takes one of `form`, `json` and `body`")),
        };
        let names: Vec<_> = file.headers.iter().flatten().map(|(name, _)| name).collect();
        let repeated = |name: &str| names.iter().filter(|other| other.eq_ignore_ascii_case(name)).count() > 1;
        if let Some(name) = names.iter().find(|name| !is_header_name(name) || repeated(name)) {
            return Err(source.fault(&at("headers"), format!("`{name}` is repeated, or is not a header name")));
        }
        Ok(Self {
            place: source.place(&["egress", index]),
            name: file.name.clone(),
            upstream: file.upstream.clone(),
            max_calls: file.max_calls.or(for_each.is_none().then_some(if writes { 1 } else { DEFAULT_READS })),
            group: file.group.clone(),
            path: path.map_err(|why| source.fault(&at("path"), why))?,
            query: if file.query.is_some() { shape("query", true)? } else { Shape::Map(Default::default()) },
            headers: shape("headers", true)?,
            method,
            writes,
            optional: file.optional,
            when,
            for_each,
            refused_when,
            body,
        })
    }

    pub(crate) fn check_against(&self, upstream: &Upstream) -> Result<(), Fault> {
        let header = self.headers.keys().find(|name| upstream.owns_header(&name.to_ascii_lowercase()));
        match header.or_else(|| self.query.keys().find(|name| upstream.owns_query_field(name))) {
            Some(name) => Err(self.place.fault(format!("the host sets `{name}` itself; remove it from this rule"))),
            None => Ok(()),
        }
    }

    fn shapes(&self) -> impl Iterator<Item = &Shape> {
        [&self.query, &self.headers].into_iter().chain(self.body.as_ref().map(|(_, shape)| shape))
    }

    pub(crate) fn can_refuse(&self) -> bool {
        self.refused_when.is_some()
    }

    pub(crate) fn lists_from_answers(&self) -> bool {
        self.for_each.as_ref().is_some_and(|list| list.mentions("responses"))
    }

    /// One entry for each request that the rule stands for: its `for_each` item, or `None` if it has no list.
    pub(super) fn items(&self, vars: &Vars) -> Result<Vec<Option<Value>>, BindError> {
        let Some(list) = &self.for_each else { return Ok(vec![None]) };
        match list.eval_keeping_doubles(vars)? {
            Some(Value::Array(items)) if items.len() > MOST_CALLS => {
                Err(BindError::TooManyItems { expression: list.source().into(), count: items.len(), most: MOST_CALLS })
            }
            Some(Value::Array(items)) => Ok(items.into_iter().map(Some).collect()),
            None => Ok(Vec::new()),
            Some(other) => Err(BindError::NotAList(json::kind(&other))),
        }
    }

    /// Refuses a list from the parameters that is longer than this rule could get through.
    pub(crate) fn check_list(&self, vars: &Vars) -> Result<(), BindError> {
        let Some(list) = self.for_each.as_ref().filter(|_| !self.lists_from_answers()) else { return Ok(()) };
        match (list.eval(vars), self.max_calls.unwrap_or(MOST_CALLS)) {
            (Ok(Some(Value::Array(items))), most) if items.len() > most => {
                Err(BindError::TooManyItems { expression: list.source().into(), count: items.len(), most })
            }
            _ => Ok(()),
        }
    }

    /// Refuses parameters that would take a path somewhere else than it seems to go, or that cost too much to check.
    pub(crate) fn check_path(&self, vars: &mut Vars) -> Result<(), BindError> {
        match self.when.as_ref().map(|when| when.holds(vars)) {
            Some(Ok(false)) => return Ok(()),
            Some(Err(why)) if why.is_too_costly() => return Err(why.into()),
            _ => {}
        }
        let items = match self.items(vars) {
            Err(why) if why.is_too_costly() => return Err(why),
            // What depends on answers cannot be filled in yet, and is checked during the run.
            items => items.unwrap_or_else(|_| vec![None]),
        };
        under_one_limit(|| {
            for item in items {
                if let Some(item) = &item {
                    vars.set("item", item);
                }
                self.path.check_values(vars)?;
            }
            Ok(())
        })
    }

    pub(super) fn depends_on_answers(&self) -> bool {
        self.when.iter().chain(&self.for_each).any(|expr| expr.mentions("responses"))
    }

    /// Whether an answer to the rule of this name can change which calls this rule offers.
    pub(super) fn depends_on_answers_to(&self, name: &str) -> bool {
        self.when.iter().chain(&self.for_each).any(|expr| expr.may_read("responses", name))
    }

    pub(super) fn reads_answers(&self) -> bool {
        self.depends_on_answers()
            || self.refused_when.as_ref().is_some_and(|refused| refused.mentions("responses"))
            || self.path.mentions("responses")
            || self.shapes().any(|shape| shape.mentions("responses"))
    }

    /// Whether the parameters alone settle every byte of its requests.
    pub(crate) fn has_fixed_requests(&self) -> bool {
        !(self.lists_from_answers() || self.path.has_wildcard() || self.path.mentions("responses"))
            && self.shapes().all(|shape| !shape.has_wildcard() && !shape.mentions("responses"))
    }

    /// Whether the parameters also settle whether it applies.
    pub(crate) fn is_fully_bound(&self) -> bool {
        self.has_fixed_requests() && !self.depends_on_answers()
    }

    pub(super) fn resembles(&self, method: &str, segments: &[&str]) -> bool {
        self.method == method && self.path.resembles(segments)
    }

    pub(super) fn check(
        &self,
        sent: &Parsed,
        segments: &[&str],
        upstream: &Upstream,
        vars: &Vars,
    ) -> Result<Checked, Miss> {
        let path = self.path.check(segments, vars).map_err(|why| {
            if self.resembles(sent.method, segments) { (Stage::Condition, why) } else { (Stage::Path, why) }
        })?;
        if sent.method != self.method {
            return Err((Stage::Method, Mismatch::Method(self.method.clone())));
        }
        let mut query = sent.query.clone();
        query.retain(|(name, _)| !upstream.owns_query_field(name));
        check_flat(&self.query, &query, vars).map_err(|why| (Stage::Query, why))?;
        Ok(Checked {
            path,
            query: serialise(&query),
            body: self.check_body(sent, vars).map_err(|why| (Stage::Body, why))?,
            headers: self.check_headers(sent, upstream, vars).map_err(|why| (Stage::Headers, why))?,
        })
    }

    fn check_body(&self, request: &Parsed, vars: &Vars) -> Result<Bytes, Mismatch> {
        let sent = request.body;
        match &self.body {
            None if sent.is_empty() => Ok(Bytes::new()),
            None => Err(Mismatch::UnexpectedBody),
            Some((BodyKind::Form, shape)) => {
                let pairs = request.form()?;
                check_flat(shape, pairs, vars).map(|()| serialise(pairs).into())
            }
            Some((BodyKind::Json, shape)) => {
                let value = request.json()?;
                shape.fill(vars)?.check_json("", value)?;
                Ok(value.map(|value| value.to_string()).unwrap_or_default().into())
            }
            Some((BodyKind::Raw, Shape::Any)) => Ok(sent.clone()),
            Some((BodyKind::Raw, shape)) => match raw_text(&shape.fill(vars)?)? {
                text if text.as_bytes() == sent => Ok(text.into()),
                text => Err(Mismatch::Field {
                    name: "body".into(),
                    bound: Some(text.into()),
                    sent: Some(String::from_utf8_lossy(sent).into()),
                }),
            },
        }
    }

    fn check_headers(&self, sent: &Parsed, upstream: &Upstream, vars: &Vars) -> Result<Pairs, Mismatch> {
        let listed = Fields::new(&self.headers.fill(vars)?)?.lower_case();
        let mut headers = sent.headers.clone();
        headers.retain(|(name, _)| !upstream.owns_header(name) && (name != "content-type" || listed.lists(name)));
        let printable = |value: &str| value.bytes().all(|byte| byte == b'\t' || (byte >= b' ' && byte != 0x7f));
        if let Some((name, _)) = headers.iter().find(|(name, value)| !is_header_name(name) || !printable(value)) {
            return Err(Mismatch::ControlCharacter(name.clone()));
        }
        let checked: Pairs =
            headers.iter().filter(|(name, _)| name != "accept" || listed.lists(name)).cloned().collect();
        listed.check(&checked)?;
        if !headers.iter().any(|(name, _)| name == "content-type") {
            let implied = self.body.as_ref().and_then(|(kind, _)| kind.content_type());
            headers.extend(implied.map(|value| ("content-type".into(), value.into())));
        }
        Ok(headers)
    }

    /// The one request that a fully bound rule permits.
    pub(super) fn build(&self, upstream: &Upstream, vars: &Vars) -> Result<Request, BindError> {
        let pairs = |shape: &Shape| Ok::<_, BindError>(Fields::new(&shape.fill(vars)?)?.pairs());
        let query = serialise(&pairs(&self.query)?);
        let body = match &self.body {
            None => String::new(),
            Some((BodyKind::Form, shape)) => serialise(&pairs(shape)?),
            Some((BodyKind::Json, shape)) => shape.fill(vars)?.to_json().map(|it| it.to_string()).unwrap_or_default(),
            Some((BodyKind::Raw, shape)) => raw_text(&shape.fill(vars)?)?,
        };
        let mark = if query.is_empty() { "" } else { "?" };
        Ok(Request {
            method: self.method.clone(),
            url: format!("{}{}{mark}{query}", upstream.base_url(), self.path.fill(vars)?),
            headers: pairs(&self.headers)?,
            body: body.into(),
        })
    }
}

fn answer_type() -> Value {
    Types::table([("status", json!({ "type": "integer" })), ("headers", json!({})), ("json", json!({}))])
}

fn check_flat(shape: &Shape, sent: &[(String, String)], vars: &Vars) -> Result<(), Mismatch> {
    match shape {
        Shape::Any => Ok(()),
        _ => Fields::new(&shape.fill(vars)?)?.check(sent),
    }
}

fn raw_text(bound: &Bound) -> Result<String, BindError> {
    bound.to_json().map_or(Ok(String::new()), |value| {
        json::scalar_text(&value).ok_or_else(|| BindError::BodyNotText(json::kind(&value)))
    })
}
