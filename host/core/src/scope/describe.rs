//! Writes an action's rules out as permits.

use serde_json::{Map, Value, json};

use super::body::Body;
use super::fields::Lists;
use super::lookups::Lookup;
use super::parts::PartRule;
use super::permit::{Binding, Permit, PermittedField};
use super::rule::Rule;
use super::shape::Shape;
use crate::action::Action;
use crate::expr::{Data, Expr, Vars, is_over_limit, under_one_limit};
use crate::intent::Intent;
use crate::sensitive::MASK;
use crate::template::{Part, Template};
use crate::{binary, json};

/// Past this many bytes, or the cost limit, a `for_each` is shown once with its list rather than once for each item.
const LARGEST_LISTING: usize = 256 << 10;

impl Permit {
    /// What the action may send, whatever its parameters.
    pub fn of_action(action: &Action) -> Vec<Self> {
        let mut describer = Describer { action, filling: None };
        let mut permits: Vec<_> = action.manifest.lookups.iter().map(|lookup| describer.lookup(lookup)).collect();
        permits.extend(action.manifest.egress.iter().map(|rule| describer.permit(rule)));
        with_note_on_result(action, permits)
    }

    /// What the action may send for this intent, given these held facts. No sensitive value may be masked.
    /// Rules that cannot apply are left out.
    pub fn of_intent(action: &Action, intent: &Intent, facts: &Map<String, Value>, proposal_id: &str) -> Vec<Self> {
        let manifest = &action.manifest;
        let mut readable = Vars::default();
        readable.set("params", &manifest.readable(&intent.params));
        // With `responses` unset, whatever reads it fails to evaluate and is shown as written.
        let mut filling = Filling { vars: manifest.vars(intent, proposal_id), readable };
        filling.vars.set_facts(facts);
        let mut describer = Describer { action, filling: Some(filling) };
        with_note_on_result(
            action,
            manifest.egress.iter().flat_map(|rule| describer.permits_for_intent(rule)).collect(),
        )
    }
}

fn with_note_on_result(action: &Action, mut permits: Vec<Permit>) -> Vec<Permit> {
    if let Some((last, result)) = permits.last_mut().zip(action.manifest.result.as_ref()) {
        last.notes.push(format!("Of the answers, the agent gets only this: {}", result.source()));
    }
    if let Some(last) = permits.last_mut().filter(|_| !action.manifest.dropped_fields.is_empty()) {
        last.notes.push(format!("The agent gets no field named {}.", action.manifest.dropped_fields.join(", ")));
    }
    permits
}

struct Describer<'a> {
    action: &'a Action,
    filling: Option<Filling>,
}

struct Filling {
    vars: Vars,
    /// Only `params`, with sensitive values masked and base64 decoded.
    readable: Vars,
}

/// A value as it is sent, and as people read it.
type Shown = (Value, Value);

impl Describer<'_> {
    fn is_sensitive(&self, expr: &Expr) -> bool {
        self.action.manifest.sensitive.is_read_by(expr)
    }

    fn permits_for_intent(&mut self, rule: &Rule) -> Vec<Permit> {
        let is_hidden = rule.for_each.as_ref().is_some_and(|list| list.reads_answers() || self.is_sensitive(list));
        let Some(Filling { vars, .. }) = &mut self.filling else { return Vec::new() };
        vars.unset("item");
        let is_open = match rule.when.as_ref().map(|when| (when, when.holds(vars))) {
            None | Some((_, Ok(true))) => false,
            Some((when, Err(_))) if when.reads_answers() => true,
            Some(_) => return Vec::new(),
        };
        let list = rule.for_each.as_ref().filter(|_| !is_hidden).map(|list| list.eval_keeping_doubles(vars));
        let mut permits = match list {
            None => vec![self.permit(rule)],
            Some(Ok(Some(Value::Array(items)))) => self.permits_for_items(rule, &items),
            Some(_) => Vec::new(),
        };
        for permit in &mut permits {
            permit.when.take_if(|_| !is_open);
            permit.only_if.take_if(|_| !is_open);
            permit.notes = self.notes(rule, is_open);
        }
        permits
    }

    fn lookup(&mut self, Lookup { name, rule, statuses }: &Lookup) -> Permit {
        let mut permit = Permit { name: Some(format!("lookups.{name}")), ..self.permit(rule) };
        permit
            .notes
            .push("A lookup: it is sent for each proposal, before anyone is asked, and again before the run.".into());
        let statuses: Vec<_> = statuses.iter().map(u16::to_string).collect();
        permit
            .notes
            .extend((!statuses.is_empty()).then(|| format!("An answer of {} is a fact too.", statuses.join(" or "))));
        permit
    }

    fn permits_for_items(&mut self, rule: &Rule, items: &[Value]) -> Vec<Permit> {
        let whole = Permit { max_calls: Some(items.len()), ..self.permit(rule) };
        let mut permits = Vec::new();
        let mut size = 0;
        under_one_limit(|| {
            for item in items {
                self.set("item", Some(item));
                let one = Permit { for_each: None, max_calls: Some(1), ..self.permit(rule) };
                size += serde_json::to_string(&one.clone().without_words()).map_or(0, |text| text.len());
                if size > LARGEST_LISTING || is_over_limit() {
                    return vec![whole];
                }
                permits.push(one);
            }
            permits
        })
    }

    fn set(&mut self, name: &str, value: Option<&Value>) {
        match (&mut self.filling, value) {
            (Some(filling), Some(value)) => filling.vars.set(name, value),
            (Some(filling), None) => filling.vars.unset(name),
            (None, _) => {}
        }
    }

    fn permit(&mut self, rule: &Rule) -> Permit {
        let mut fields = Vec::new();
        self.list_fields("query", String::new(), &rule.query, &mut fields);
        match &rule.body {
            Body::Multipart(parts) => parts.iter().for_each(|part| self.list_parts(part, &mut fields)),
            body => {
                body.shapes().into_iter().for_each(|it| self.list_fields(body.key(), String::new(), it, &mut fields))
            }
        }
        self.list_fields("headers", String::new(), &rule.headers, &mut fields);
        let open = fields.iter().filter(|field| field.binding == Binding::Any).map(PermittedField::label);
        let path = rule.path.describe(self.filling.as_ref().map(|it| &it.vars), &|expr| self.is_sensitive(expr));
        Permit {
            name: rule.name.clone(),
            upstream: rule.upstream.clone(),
            method: rule.method.clone(),
            url: format!("{}{path}", self.action.upstreams[&rule.upstream].base_url()),
            writes: rule.writes,
            max_calls: rule.max_calls,
            group: rule.group.clone(),
            when: rule.when.as_ref().map(|when| when.source().into()),
            only_if: rule.only_if.clone(),
            for_each: rule.for_each.as_ref().map(|list| list.source().into()),
            wildcards: rule.path.has_wildcard().then(|| "path".into()).into_iter().chain(open).collect(),
            fields,
            notes: self.notes(rule, true),
        }
    }

    /// `is_open` says that its `when` has yet to be settled.
    fn notes(&self, rule: &Rule, is_open: bool) -> Vec<String> {
        let is_read = |name: &&str| rule.request_expressions().any(|expr| expr.may_read("responses", name));
        let names = self.action.manifest.egress.iter().filter_map(|earlier| earlier.name.as_deref());
        let sources: Vec<_> = names.filter(is_read).map(|name| format!("the answer kept as {name}")).collect();
        let reads_pages = rule.pages.is_none() && rule.request_expressions().any(|expr| expr.mentions("pages"));
        let sources = [sources, Vec::from_iter(reads_pages.then(|| "the pages that were read".to_owned()))].concat();
        let otherwise = match &self.filling {
            Some(filling) => rule.stop_reason(&filling.vars),
            None => rule.otherwise.as_ref().map(Template::to_string),
        };
        let lists = match rule.naming.lists {
            Lists::Repeated => None,
            Lists::Brackets => Some("name[]"),
            Lists::Numbered => Some("name[0], name[1] and so on"),
        };
        let notes = [
            otherwise.filter(|_| is_open).map(|why| format!("If not, the action stops and fails with: {why}")),
            (!sources.is_empty())
                .then(|| format!("The gate fills in what is still open from {}.", sources.join(" and "))),
            rule.pages
                .as_ref()
                .map(|pages| format!("It is sent again for each further page, up to {} in all.", pages.max)),
            lists.map(|names| format!("The items of a list are sent as {names}.")),
            rule.request_expressions()
                .any(|expr| expr.reads_answers() && expr.mentions("facts"))
                .then(|| "A fact that is still open here is sent as it stands just before the run.".into()),
            rule.tool.as_ref().map(|tool| format!("It is one call of the MCP tool {tool}.")),
            rule.optional.then(|| "The action goes on even if this is refused.".into()),
            rule.accepted_when.as_ref().map(|when| format!("It also counts as accepted if {}", when.source())),
            rule.refused_when.as_ref().map(|when| format!("It counts as refused if {}", when.source())),
            rule.unfinished.as_ref().map(|(_, what)| format!("The upstream may accept it while {what}.")),
        ];
        notes.into_iter().flatten().collect()
    }

    fn list_parts(&mut self, part: &PartRule, fields: &mut Vec<PermittedField>) {
        let list = part.for_each.as_ref();
        let is_hidden = list.is_some_and(|list| list.reads_answers() || self.is_sensitive(list));
        let known = self.filling.as_ref().filter(|_| !is_hidden).and_then(|filling| part.items(&filling.vars).ok());
        if let (None, Some(list)) = (&known, list) {
            let binding = Binding::Expression { expression: format!("one for each `part` of {}", list.source()) };
            fields.push(PermittedField { part: "multipart".into(), name: part.name.clone(), binding, decoded: None });
        }
        for (at, item) in known.unwrap_or(vec![None]).iter().enumerate() {
            self.set("part", item.as_ref());
            let name = if list.is_some() { format!("{}[{at}]", part.name) } else { part.name.clone() };
            let count = fields.len();
            self.list_fields("multipart", name.clone(), &part.content, fields);
            for (key, shape) in [("filename", &part.filename), ("type", &part.media_type)] {
                if let Some(shape) = shape.as_ref().filter(|_| fields.len() > count) {
                    self.list_fields("multipart", format!("{name} ({key})"), shape, fields);
                }
            }
        }
    }

    fn list_fields(&self, part: &str, name: String, shape: &Shape, fields: &mut Vec<PermittedField>) {
        let is_json = matches!(part, "json" | "multipart");
        let mut decoded = None;
        let binding = match shape {
            Shape::Map(inner) if !(inner.is_empty() && is_json) => {
                return inner.iter().for_each(|(key, shape)| {
                    let name = match (name.is_empty(), is_json) {
                        (true, _) => key.clone(),
                        (false, true) => format!("{name}.{key}"),
                        (false, false) => format!("{name}[{key}]"),
                    };
                    self.list_fields(part, name, shape, fields);
                });
            }
            Shape::List(items) if !items.is_empty() => {
                let is_numbered = is_json || items.iter().any(|item| matches!(item, Shape::Map(_) | Shape::List(_)));
                let item_name = |at| if is_numbered { format!("{name}[{at}]") } else { name.clone() };
                return items
                    .iter()
                    .enumerate()
                    .for_each(|(at, item)| self.list_fields(part, item_name(at), item, fields));
            }
            Shape::Map(_) => Binding::Value { value: json!({}) },
            Shape::List(_) => Binding::Value { value: json!([]) },
            Shape::Any => Binding::Any,
            Shape::Literal(value) => Binding::Value { value: value.clone() },
            Shape::Template(template) => match self.show(template) {
                Some(Some((value, readable))) => {
                    decoded = (readable != value).then_some(readable);
                    Binding::Value { value }
                }
                Some(None) => return,
                None => Binding::Expression { expression: template.to_string() },
            },
        };
        fields.push(PermittedField { part: part.into(), name, binding, decoded });
    }

    /// `None` if it is not known before the run, and `Some(None)` if it is left out.
    fn show(&self, template: &Template) -> Option<Option<Shown>> {
        if let [Part::Expr(expr)] = &template.parts[..] {
            return self.show_value(expr);
        }
        let mut sent = String::new();
        let mut readable = String::new();
        for part in &template.parts {
            let (value, words) = match part {
                Part::Text(text) => (json!(text), json!(text)),
                Part::Expr(expr) => self.show_value(expr)??,
            };
            sent.push_str(&json::scalar_text(&value)?);
            readable.push_str(&json::scalar_text(&words)?);
        }
        Some(Some((sent.into(), readable.into())))
    }

    fn show_value(&self, expr: &Expr) -> Option<Option<Shown>> {
        let filling = self.filling.as_ref().filter(|_| !expr.reads_answers())?;
        let Some(data) = expr.eval_data(&filling.vars).ok()? else { return Some(None) };
        let from_params = || expr.is_plain_param().then(|| expr.eval(&filling.readable).ok()?).flatten();
        if self.is_sensitive(expr) {
            let masked = from_params().unwrap_or(MASK.into());
            return Some(Some((masked.clone(), masked)));
        }
        Some(Some(match data {
            Data::Bytes(bytes) => (binary::to_base64(&bytes).into(), binary::in_words(&bytes).into()),
            Data::Json(value) => {
                let encoded = value.as_str().filter(|_| expr.encodes_base64()).and_then(binary::from_base64);
                let readable = encoded.map(|bytes| binary::in_words(&bytes).into()).or_else(from_params);
                (value.clone(), readable.unwrap_or(value))
            }
        }))
    }
}
