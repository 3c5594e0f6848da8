//! Reads a manifest's `[[egress]]` rules, and finds what is wrong or suspect in them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::body::Body;
use super::fields::{Naming, names_with_brackets};
use super::pages::{self, Pages};
use super::path::PathPattern;
use super::response::response_type;
use super::rule::{MOST_CALLS, Rule};
use super::rule_file::RuleFile;
use super::shape::Shape;
use super::tool;
use crate::expr::{Reader, Types, Vars, Wanted};
use crate::facts::{FactList, Usage};
use crate::source::Fault;
use crate::text::suggestion;
use crate::upstream::is_header_name;

/// HTTP's own, then those of Vault, WebDAV and caches.
const READS: [&str; 8] = ["GET", "HEAD", "QUERY", "LIST", "SCAN", "PROPFIND", "REPORT", "SEARCH"];
const WRITES: [&str; 17] = [
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "MERGE",
    "LINK",
    "UNLINK",
    "PROPPATCH",
    "MKCOL",
    "MKCALENDAR",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "PURGE",
    "BAN",
];
const DEFAULT_READS: usize = 20;

pub fn is_read_method(method: &str) -> bool {
    READS.contains(&method)
}

/// The rules, and what an expression can name once they have all been sent. `manifest` is the whole file as
/// JSON, in which numbers have their normal form. With `is_in_order`, each rule is sent before the next.
pub(crate) fn read_rules(
    files: &[RuleFile],
    manifest: &Value,
    is_in_order: bool,
    facts: &FactList,
    reader: &mut Reader,
    types: &Types,
) -> Result<(Vec<Rule>, Types), Fault> {
    let types = &facts.add_to(types, Usage::Deciding);
    let spelt_out = Arc::new(names_with_brackets(manifest));
    let at_the_end = types_after(files, types).with("response", response_type());
    let mut rules: Vec<Rule> = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let before = types_after(if is_in_order { &files[..index] } else { files }, types);
        let first_read = reader.read.len();
        let index_text = index.to_string();
        let written = &manifest["egress"][index];
        let rule = RuleReader { section: "egress", file, written, index: &index_text, facts, reader }.read(
            &before,
            &at_the_end,
            &spelt_out,
        )?;
        check_among(&rule, &rules, is_in_order, reader)?;
        warn_of_optional_params(&rule, is_in_order, first_read, reader);
        rules.push(rule);
    }
    Ok((rules, at_the_end))
}

/// The rule of the `index`th `[[lookup]]`.
pub(super) fn read_lookup_rule(
    file: &RuleFile,
    index: usize,
    manifest: &Value,
    reader: &mut Reader,
    types: &Types,
) -> Result<Rule, Fault> {
    let first_read = reader.read.len();
    let written = &manifest["lookup"][index];
    let facts = &FactList::default();
    let rule = RuleReader { section: "lookup", file, written, index: &index.to_string(), facts, reader }.read(
        types,
        &types.clone().with("response", response_type()),
        &Arc::new(names_with_brackets(manifest)),
    )?;
    warn_of_optional_params(&rule, true, first_read, reader);
    Ok(rule)
}

fn types_after(files: &[RuleFile], types: &Types) -> Types {
    let answers = json!({ "type": "array", "items": response_type() });
    let named: Vec<_> = files.iter().filter_map(|file| Some((file.name.as_deref()?, answers.clone()))).collect();
    let mut types = types.clone();
    if !named.is_empty() {
        types = types.with("responses", Types::table(named));
    }
    if files.iter().any(|file| file.pages.is_some()) {
        types = types.with("pages", pages::type_once_read());
    }
    types
}

fn check_among(rule: &Rule, earlier: &[Rule], is_in_order: bool, reader: &mut Reader) -> Result<(), Fault> {
    if rule.name.is_some() && earlier.iter().any(|earlier| earlier.name == rule.name) {
        return Err(rule.place.fault("an earlier rule has this `name`"));
    }
    let Some(group) = &rule.group else { return Ok(()) };
    let peers = earlier.iter().filter(|earlier| earlier.group == rule.group).chain([rule]);
    if peers.clone().any(|peer| peer.max_calls.is_none() || peer.max_calls != rule.max_calls) {
        return Err(rule.place.fault("rules in one `group` share one count, so give them the same `max_calls`"));
    }
    let always_sent = peers.filter(|peer| peer.when.is_none() && peer.for_each.is_none()).count();
    if is_in_order && Some(always_sent) > rule.max_calls {
        let why = format!("every rule is sent, and group `{group}` has too few calls for that; give them a `when`");
        reader.warnings.push(rule.place.fault(why).sure_to_fail());
    }
    Ok(())
}

/// `first` is the first of the expressions that belong to this rule.
fn warn_of_optional_params(rule: &Rule, is_always_sent: bool, first: usize, reader: &mut Reader) {
    let guards = rule.when.as_ref().map_or("", |when| when.source());
    for read in &reader.read[first..] {
        let is_condition = read.path.last().is_some_and(|key| key == "when");
        let unguarded = read.findings.unguarded.iter().filter(|path| is_always_sent && path.starts_with("params."));
        for path in unguarded.filter(|path| is_condition || !guards.contains(&format!("has({path})"))) {
            let why =
                format!("`{path}` is optional, but a proposal without it is refused; require it, or read it with `.?`");
            reader.warnings.push(read.fault(reader.source, why));
        }
        if read.findings.unguarded.contains("pages.cursor") {
            let why = "the first page has no cursor; write `pages.?cursor`";
            reader.warnings.push(read.fault(reader.source, why).sure_to_fail());
        }
        for path in read.findings.never_absent.iter().filter(|_| rule.writes) {
            let why = format!("`{path}` has a default, so it is never absent and is always sent; remove the default");
            reader.warnings.push(read.fault(reader.source, why));
        }
    }
}

struct RuleReader<'a, 'source> {
    section: &'a str,
    file: &'a RuleFile,
    facts: &'a FactList,
    written: &'a Value,
    index: &'a str,
    reader: &'a mut Reader<'source>,
}

impl<'a> RuleReader<'a, '_> {
    fn at(&self, key: &'a str) -> [&'a str; 3] {
        [self.section, self.index, key]
    }

    fn fault(&self, key: &'a str, why: impl std::fmt::Display) -> Fault {
        self.reader.source.fault(&self.at(key), why)
    }

    /// `before` is what can be named before its request is sent, and `after` once that is answered.
    fn read(mut self, before: &Types, after: &Types, spelt_out: &Arc<BTreeSet<String>>) -> Result<Rule, Fault> {
        let file = self.file;
        let method = self.method()?;
        let writes = file.writes || (!file.reads && !is_read_method(&method));
        self.check_keys(writes)?;
        let when = self.condition("when", &file.when, before)?;
        if when.as_ref().is_some_and(|when| when.holds(&Vars::default()) == Ok(false)) && file.otherwise.is_some() {
            self.reader.warnings.push(self.fault("when", "`when` is never true").sure_to_fail());
        }
        let for_the_agent = self.facts.add_to(before, Usage::ForTheAgent);
        let otherwise =
            file.otherwise.as_ref().map(|it| self.reader.sentence(&self.at("otherwise"), it, &for_the_agent));
        let for_each = file.for_each.as_ref();
        let for_each =
            for_each.map(|it| self.reader.expression(&self.at("for_each"), it, before, Wanted::List)).transpose()?;
        let with_own = |types: &Types| match (&for_each, &file.pages) {
            (Some(_), _) => types.clone().with("item", json!({})),
            (_, Some(_)) => types.clone().with("pages", pages::type_while_reading()),
            _ => types.clone(),
        };
        let types = with_own(before);
        let after = with_own(after);
        let query = self.fields("query", &types)?;
        let pages = file
            .pages
            .as_ref()
            .map(|it| Pages::parse(it, &query, &self.at("pages"), self.reader, &types))
            .transpose()?;
        let unfinished = file.unfinished.as_ref().map(|unfinished| {
            let when =
                self.reader.condition(&[self.section, self.index, "unfinished", "when"], &unfinished.when, &after)?;
            Ok((when, unfinished.message.clone()))
        });
        let usual_calls = for_each.is_none().then_some(if writes { 1 } else { DEFAULT_READS });
        let rule = Rule {
            place: self.reader.source.place(&[self.section, self.index]),
            name: file.name.clone(),
            upstream: file.upstream.clone(),
            optional: file.optional,
            max_calls: file.max_calls.or(pages.as_ref().map(|pages| pages.max)).or(usual_calls),
            group: file.group.clone(),
            only_if: file.only_if.clone(),
            otherwise: otherwise.transpose()?,
            refused_when: self.condition("refused_when", &file.refused_when, &after)?,
            accepted_when: self.condition("accepted_when", &file.accepted_when, &after)?,
            unfinished: unfinished.transpose()?,
            path: self.path(&types)?,
            headers: self.fields("headers", &self.facts.add_to(&types, Usage::Any))?,
            body: match &file.tool {
                Some(name) => tool::read_body(name, self.written, &[self.section, self.index], self.reader, &types)?,
                None => Body::parse(self.written, &[self.section, self.index], self.reader, &types)?,
            },
            tool: file.tool.clone(),
            naming: Naming { lists: file.lists.unwrap_or_default(), spelt_out: spelt_out.clone() },
            method,
            writes,
            when,
            for_each,
            pages,
            query,
        };
        if rule.pages.is_some() && !rule.request_expressions().any(|expr| expr.mentions("pages")) {
            return Err(
                self.fault("pages", "every page would be the same request; put `{{ pages.?cursor }}` in a field")
            );
        }
        Ok(rule)
    }

    fn method(&self) -> Result<String, Fault> {
        let method = match (&self.file.tool, &self.file.method, &self.file.path) {
            (Some(_), ..) => "POST".into(),
            (_, Some(method), Some(_)) => method.to_ascii_uppercase(),
            (_, None, _) => return Err(self.fault("method", "missing key `method`")),
            (.., None) => return Err(self.fault("path", "missing key `path`")),
        };
        let known = READS.into_iter().chain(WRITES);
        if known.clone().any(|known| known == method) {
            return Ok(method);
        }
        let valid = known.clone().collect::<Vec<_>>().join(", ");
        Err(self.fault("method", format!("unknown method `{method}`{} (valid: {valid})", suggestion(&method, known))))
    }

    /// Refuses keys that do not go together, since one of them would be ignored.
    fn check_keys(&self, writes: bool) -> Result<(), Fault> {
        let file = self.file;
        let is_count = |count: Option<usize>| count.is_none_or(|count| (1..=MOST_CALLS).contains(&count));
        let names: Vec<_> = file.headers.iter().flatten().map(|(name, _)| name).collect();
        let is_repeated = |name: &str| names.iter().filter(|other| other.eq_ignore_ascii_case(name)).count() > 1;
        if let Some(name) = names.iter().find(|name| !is_header_name(name) || is_repeated(name)) {
            return Err(self.fault("headers", format!("`{name}` is repeated, or is not a header name")));
        }
        let is_paged = file.pages.is_some();
        let faults = [
            (file.reads && file.writes, "writes", "a rule takes one of `reads` and `writes`"),
            (file.tool.is_none() && self.written.get("arguments").is_some(), "arguments", "`arguments` need a `tool`"),
            (!is_count(file.max_calls), "max_calls", "`max_calls` must be from 1 to 1000"),
            (!is_count(file.pages.as_ref().map(|pages| pages.max)), "pages", "`max` must be from 1 to 1000"),
            (is_paged && writes, "pages", "only a read has pages; set `reads = true` if this changes nothing"),
            (is_paged && file.for_each.is_some(), "pages", "a rule takes one of `pages` and `for_each`"),
            (is_paged && file.max_calls.is_some(), "max_calls", "`pages.max` sets the count; remove `max_calls`"),
            (file.when.is_none() && file.otherwise.is_some(), "otherwise", "`otherwise` needs a `when`"),
            (file.when.is_none() && file.only_if.is_some(), "only_if", "`only_if` only describes a `when`; add that"),
            (
                file.lists.is_some() && file.query.is_none() && file.form.is_none(),
                "lists",
                "`lists` needs a `query` or a `form`",
            ),
        ];
        faults.into_iter().find(|(applies, ..)| *applies).map_or(Ok(()), |(_, key, why)| Err(self.fault(key, why)))
    }

    fn condition(
        &mut self,
        key: &'a str,
        text: &Option<String>,
        types: &Types,
    ) -> Result<Option<crate::expr::Expr>, Fault> {
        text.as_ref().map(|text| self.reader.condition(&self.at(key), text, types)).transpose()
    }

    fn fields(&mut self, key: &'a str, types: &Types) -> Result<Shape, Fault> {
        Shape::parse_fields(self.written.get(key).unwrap_or(&json!({})), &self.at(key), self.reader, types)
    }

    fn path(&mut self, types: &Types) -> Result<PathPattern, Fault> {
        let template = self.reader.template(
            &self.at("path"),
            self.file.path.as_deref().unwrap_or_default(),
            types,
            Wanted::Text,
        )?;
        let is_free_text = |expr: &crate::expr::Expr| expr.check(types).is_free_text;
        PathPattern::new(template, &is_free_text).map_err(|why| self.fault("path", why))
    }
}
