//! One `[[egress]]` rule, and how a request is held to it.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::body::{Body, Written};
use super::error::{BindError, Mismatch, Miss, Stage};
use super::fields::{Fields, Naming, Pairs, serialise};
use super::message::Request;
use super::pages::Pages;
use super::path::PathPattern;
use super::request::Parsed;
use super::shape::{Shape, items_of};
use crate::digest::Digest;
use crate::expr::{Expr, Vars, under_one_limit};
use crate::sensitive::SensitiveParams;
use crate::source::{Fault, Place};
use crate::template::Template;
use crate::upstream::{Protocol, Upstream, is_header_name};

/// Each call is kept with its proposal.
pub(super) const MOST_CALLS: usize = 1000;

#[derive(Debug)]
pub struct Rule {
    pub place: Place,
    pub name: Option<String>,
    pub upstream: String,
    pub method: String,
    /// Present if it calls an MCP tool.
    pub tool: Option<String>,
    pub writes: bool,
    pub optional: bool,
    /// Absent when its `for_each` sets the count.
    pub max_calls: Option<usize>,
    pub group: Option<String>,
    pub(super) when: Option<Expr>,
    pub(super) only_if: Option<String>,
    pub(super) otherwise: Option<Template>,
    pub(super) for_each: Option<Expr>,
    pub(super) pages: Option<Pages>,
    pub(super) refused_when: Option<Expr>,
    pub(super) accepted_when: Option<Expr>,
    /// A condition, and what has yet to happen if it holds.
    pub(super) unfinished: Option<(Expr, String)>,
    pub(super) path: PathPattern,
    pub(super) query: Shape,
    pub(super) headers: Shape,
    pub(super) body: Body,
    pub(super) naming: Naming,
}

pub(super) struct Checked {
    pub path: String,
    pub query: String,
    pub headers: Pairs,
    pub body: Bytes,
}

impl Checked {
    /// Equal for two requests of one rule only if the upstream gets the same from both.
    pub fn fingerprint(&self) -> String {
        let mut headers = self.headers.clone();
        // The sort is stable, so the values of one header keep their order.
        headers.sort_by(|a, b| a.0.cmp(&b.0));
        json!([self.path, self.query, headers, Digest::of(&self.body)]).to_string()
    }
}

impl Rule {
    pub(crate) fn escapes_values(&self) -> bool {
        self.body.escapes_values()
    }

    pub(crate) fn check_against(&self, upstream: &Upstream) -> Result<(), Fault> {
        match (upstream.protocol, &self.tool) {
            (Protocol::Mcp, None) => {
                return Err(self
                    .place
                    .fault("this upstream is an MCP server; name a `tool`, and no `method` or `path`"));
            }
            (Protocol::Http, Some(_)) => {
                return Err(self.place.fault("a `tool` needs an upstream with `protocol = \"mcp\"`"));
            }
            _ => {}
        }
        let header = self.headers.keys().find(|name| upstream.owns_header(&name.to_ascii_lowercase()));
        match header.or_else(|| self.query.keys().find(|name| upstream.owns_query_field(name))) {
            Some(name) if name.eq_ignore_ascii_case("user-agent") => {
                Err(self.place.fault("the host sets `User-Agent` itself; give the upstream a `user_agent`"))
            }
            Some(name) => Err(self.place.fault(format!("the host sets `{name}` itself; remove it from this rule"))),
            None => Ok(()),
        }
    }

    fn shapes(&self) -> impl Iterator<Item = &Shape> {
        [&self.query, &self.headers].into_iter().chain(self.body.shapes())
    }

    /// Those that make up a request.
    pub(super) fn request_expressions(&self) -> impl Iterator<Item = &Expr> {
        let fields = self.query.expressions().into_iter().chain(self.headers.expressions());
        self.path.expressions().chain(fields).chain(self.body.expressions())
    }

    /// Those that settle whether, and what, it sends.
    fn deciding_expressions(&self) -> impl Iterator<Item = &Expr> {
        self.when.iter().chain(&self.for_each).chain(self.request_expressions())
    }

    pub(crate) fn reads_facts(&self) -> bool {
        let otherwise = self.otherwise.iter().flat_map(Template::expressions);
        self.deciding_expressions().chain(otherwise).any(|expr| expr.mentions("facts"))
    }

    pub(crate) fn reads_fact(&self, name: &str) -> bool {
        self.deciding_expressions().any(|expr| expr.may_read("facts", name))
    }

    pub(crate) fn can_refuse(&self) -> bool {
        self.refused_when.is_some()
    }

    pub(crate) fn has_pages(&self) -> bool {
        self.pages.is_some()
    }

    pub(crate) fn has_wildcard(&self) -> bool {
        self.path.has_wildcard() || self.shapes().any(Shape::has_wildcard)
    }

    pub(crate) fn lists_from_answers(&self) -> bool {
        self.for_each.as_ref().is_some_and(Expr::reads_answers)
    }

    pub(super) fn depends_on_answers(&self) -> bool {
        self.when.iter().chain(&self.for_each).any(Expr::reads_answers)
    }

    /// Whether an answer to the rule of this name can change which calls this rule offers.
    pub(super) fn depends_on_answers_to(&self, name: &str) -> bool {
        self.when.iter().chain(&self.for_each).any(|expr| expr.may_read("responses", name))
    }

    /// Whether the parameters alone settle every byte of its requests.
    pub(crate) fn has_fixed_requests(&self) -> bool {
        !(self.lists_from_answers() || self.has_wildcard() || self.request_expressions().any(Expr::reads_answers))
    }

    /// Whether a sensitive parameter could stand in the URL, and whether it could in the body.
    pub(super) fn may_send(&self, sensitive: &SensitiveParams) -> (bool, bool) {
        if sensitive.is_empty() {
            return (false, false);
        }
        let is_in_list = self.for_each.as_ref().is_some_and(|list| sensitive.is_read_by(list));
        let reads = |expr: &Expr| sensitive.is_read_by(expr) || (is_in_list && expr.mentions("item"));
        let is_in_url = self.path.has_wildcard()
            || self.query.has_wildcard()
            || self.path.expressions().chain(self.query.expressions()).any(reads);
        let is_in_body =
            self.body.shapes().into_iter().any(Shape::has_wildcard) || self.body.expressions().into_iter().any(reads);
        (is_in_url, is_in_body)
    }

    /// One entry for each request that the rule stands for: its `for_each` item, or `None` if it has no list.
    pub(super) fn items(&self, vars: &Vars) -> Result<Vec<Option<Value>>, BindError> {
        items_of(self.for_each.as_ref(), MOST_CALLS, vars)
    }

    /// Refuses a list from the parameters that is longer than this rule could get through.
    pub(crate) fn check_list(&self, vars: &Vars) -> Result<(), BindError> {
        let list = self.for_each.as_ref().filter(|_| !self.lists_from_answers());
        match items_of(list, self.max_calls.unwrap_or(MOST_CALLS), vars) {
            Err(why @ BindError::TooManyItems { .. }) => Err(why),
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
        for_each_item(items, vars, |vars| self.path.check_values(vars))
    }

    /// For a rule that `builtin:request` sends: refuses parameters with which it is sure to fail, whatever
    /// upstreams answer. Returns whether it may send anything.
    pub(crate) fn rehearse(&self, vars: &mut Vars) -> Result<bool, BindError> {
        match self.when.as_ref().map(|when| (when, when.holds(vars))) {
            Some((_, Ok(false))) => {
                return self.stop_reason(vars).map_or(Ok(false), |why| Err(BindError::Otherwise(why)));
            }
            Some((when, Err(why))) if !when.reads_answers() || why.missing_param().is_some() => return Err(why.into()),
            _ => {}
        }
        let is_unknown = |expr: &Expr| {
            expr.reads_answers() || expr.mentions("part") || (self.lists_from_answers() && expr.mentions("item"))
        };
        let items = if self.lists_from_answers() { vec![None] } else { self.items(vars)? };
        let may_send = !items.is_empty();
        let is_known = !self.lists_from_answers() && !self.request_expressions().any(Expr::reads_answers);
        for_each_item(items, vars, |vars| {
            if is_known {
                return self.build("", vars).map(drop);
            }
            self.path.check_values(vars)?;
            self.path.check_known(vars, &is_unknown)?;
            self.shapes().try_for_each(|shape| shape.check_known(vars, &is_unknown))
        })?;
        Ok(may_send)
    }

    /// Its `otherwise`, filled in as far as it can be.
    pub(super) fn stop_reason(&self, vars: &Vars) -> Option<String> {
        self.otherwise.as_ref().map(|message| message.sentence(vars).unwrap_or_else(|_| message.to_string()))
    }

    pub(super) fn resembles(&self, method: &str, segments: &[&str]) -> bool {
        self.method == method && self.path.resembles(segments)
    }

    pub(super) fn check(
        &self,
        sent: &Parsed,
        segments: &[&str],
        upstream: &Upstream,
        vars: &mut Vars,
    ) -> Result<Checked, Miss> {
        let path = self.path.check(segments, vars).map_err(|why| {
            if self.resembles(sent.method, segments) { (Stage::Condition, why) } else { (Stage::Path, why) }
        })?;
        if sent.method != self.method {
            return Err((Stage::Method, Mismatch::Method(self.method.clone())));
        }
        let mut query = sent.query.clone();
        query.retain(|(name, _)| !upstream.owns_query_field(name));
        self.query.check_fields(&query, &self.naming, vars).map_err(|why| (Stage::Query, why))?;
        let body = self.body.check(sent, &self.naming, vars).map_err(|why| (Stage::Body, why))?;
        let headers = self.check_headers(sent, upstream, &body, vars).map_err(|why| (Stage::Headers, why))?;
        Ok(Checked { path, query: serialise(&query), headers, body: body.bytes })
    }

    /// The headers that the rule lists, and for a multipart body the `Content-Type`, which the host completes.
    fn listed_headers(&self, body: &Written, vars: &Vars) -> Result<(Fields, Option<String>), BindError> {
        let mut listed = Fields::new(self.headers.fill(vars)?, &Naming::default())?.lower_case();
        let content_type = body.boundary.as_ref().map(|boundary| {
            let media_type = listed.remove("content-type").or(self.body.content_type().map(Into::into));
            format!("{}; boundary={boundary}", media_type.unwrap_or_default())
        });
        Ok((listed, content_type))
    }

    fn check_headers(
        &self,
        sent: &Parsed,
        upstream: &Upstream,
        body: &Written,
        vars: &Vars,
    ) -> Result<Pairs, Mismatch> {
        let (listed, content_type) = self.listed_headers(body, vars)?;
        let mut headers = sent.headers.clone();
        headers.retain(|(name, _)| !upstream.owns_header(name) && (name != "content-type" || listed.lists(name)));
        let checked: Pairs =
            headers.iter().filter(|(name, _)| name != "accept" || listed.lists(name)).cloned().collect();
        if !headers.iter().any(|(name, _)| name == "content-type") {
            let implied = content_type.or(self.body.content_type().map(Into::into));
            headers.extend(implied.map(|value| ("content-type".into(), value)));
        }
        if let Some(name) = unprintable(&headers) {
            return Err(Mismatch::ControlCharacter(name));
        }
        listed.check(&checked).map(|()| headers)
    }

    /// The one request that a rule with no wildcard permits.
    pub(super) fn build(&self, base_url: &str, vars: &mut Vars) -> Result<Request, BindError> {
        let path = self.path.fill(vars)?;
        let query = serialise(&Fields::new(self.query.fill(vars)?, &self.naming)?.pairs());
        let body = self.body.build(&self.naming, vars)?;
        let (listed, content_type) = self.listed_headers(&body, vars)?;
        let mut headers = listed.pairs();
        headers.extend(content_type.map(|value| ("content-type".into(), value)));
        if let Some(name) = unprintable(&headers) {
            return Err(BindError::Header(name));
        }
        let mark = if query.is_empty() { "" } else { "?" };
        Ok(Request {
            method: self.method.clone(),
            url: format!("{base_url}{path}{mark}{query}"),
            headers,
            body: body.bytes,
        })
    }
}

/// For each call that a rule offers, its `for_each` item if there is one.
pub(super) type Items = Arc<[Option<Value>]>;

/// The items share one cost limit.
fn for_each_item(
    items: Vec<Option<Value>>,
    vars: &mut Vars,
    check: impl Fn(&mut Vars) -> Result<(), BindError>,
) -> Result<(), BindError> {
    under_one_limit(|| {
        for item in items {
            if let Some(item) = &item {
                vars.set("item", item);
            }
            check(vars)?;
        }
        Ok(())
    })
}

/// The name of a header that cannot be sent.
fn unprintable(headers: &Pairs) -> Option<String> {
    let is_printable = |value: &str| value.bytes().all(|byte| byte == b'\t' || (byte >= b' ' && byte != 0x7f));
    headers.iter().find(|(name, value)| !is_header_name(name) || !is_printable(value)).map(|(name, _)| name.clone())
}
