//! Parses and checks the expressions of one file, and places what is wrong with them.

use super::{Expr, Findings, Types};
use crate::source::{Fault, Source};
use crate::template::{Part, Template};

pub(crate) struct Reader<'a> {
    pub source: &'a Source,
    pub warnings: Vec<Fault>,
    /// Each expression that has been read, with where it is written and what was found in it.
    pub read: Vec<Read>,
    /// A value that reads one of these facts is known only during the run.
    pub unheld_facts: Vec<String>,
}

pub(crate) struct Read {
    pub path: Vec<String>,
    pub expr: Expr,
    pub findings: Findings,
}

impl Read {
    pub fn fault(&self, source: &Source, message: impl std::fmt::Display) -> Fault {
        source.fault(&self.path.iter().map(String::as_str).collect::<Vec<_>>(), message)
    }
}

/// What an expression has to give.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Anything,
    Text,
    TextOrBytes,
    /// Anything that JSON can hold.
    Json,
    Table,
    List,
}

impl Wanted {
    fn is_met_by(self, kind: &str) -> bool {
        let is_text = matches!(kind, "string" | "number" | "boolean" | "timestamp");
        match self {
            Self::Anything => true,
            Self::Text => is_text,
            Self::TextOrBytes => is_text || kind == "bytes",
            Self::Json => !matches!(kind, "bytes" | "duration"),
            Self::Table => kind == "object",
            Self::List => kind == "array",
        }
    }

    fn in_words(self) -> &'static str {
        match self {
            Self::Anything | Self::Json => "a JSON value",
            Self::Text | Self::TextOrBytes => "text",
            Self::Table => "a table",
            Self::List => "a list",
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, warnings: Vec::new(), read: Vec::new(), unheld_facts: Vec::new() }
    }

    /// `wanted` is for a template that is one expression. Among text, each must give text.
    pub fn template(&mut self, path: &[&str], text: &str, types: &Types, wanted: Wanted) -> Result<Template, Fault> {
        let mut template = Template::parse(text).map_err(|why| self.source.fault(path, why))?;
        for part in &mut template.parts {
            if let Part::Expr(expr) = part {
                expr.reads_answers |= self.unheld_facts.iter().any(|name| expr.may_read("facts", name));
            }
        }
        let wanted = if matches!(template.parts[..], [Part::Expr(_)]) { wanted } else { Wanted::Text };
        for expr in template.expressions() {
            // In a path this one stands for several segments.
            let wanted = if expr.is_call_of("segments") { Wanted::Anything } else { wanted };
            self.note(path, expr, expr.check(types), wanted)?;
        }
        Ok(template)
    }

    /// For people, so that it can write out a list.
    pub fn sentence(&mut self, path: &[&str], text: &str, types: &Types) -> Result<Template, Fault> {
        let template = Template::parse(text).map_err(|why| self.source.fault(path, why))?;
        template.expressions().try_for_each(|expr| self.note(path, expr, expr.check(types), Wanted::Json))?;
        Ok(template)
    }

    pub fn expression(&mut self, path: &[&str], text: &str, types: &Types, wanted: Wanted) -> Result<Expr, Fault> {
        let expr = Expr::parse(text).map_err(|why| self.source.fault(path, why))?;
        self.note(path, &expr, expr.check(types), wanted).map(|()| expr)
    }

    pub fn condition(&mut self, path: &[&str], text: &str, types: &Types) -> Result<Expr, Fault> {
        let expr = Expr::parse(text).map_err(|why| self.source.fault(path, why))?;
        self.note(path, &expr, expr.check_condition(types), Wanted::Anything).map(|()| expr)
    }

    fn note(&mut self, path: &[&str], expr: &Expr, findings: Findings, wanted: Wanted) -> Result<(), Fault> {
        if let Some(why) = findings.errors.first() {
            return Err(self.source.fault(path, why));
        }
        self.warnings.extend(findings.warnings.iter().map(|why| self.source.fault(path, why)));
        let wrong_kind = findings.kinds.first().filter(|_| !findings.kinds.iter().any(|kind| wanted.is_met_by(kind)));
        let failure = findings.failure.clone().or_else(|| {
            wrong_kind
                .map(|kind| format!("`{}` is of type {kind}, where {} is needed", expr.source(), wanted.in_words()))
        });
        self.warnings.extend(failure.map(|why| self.source.fault(path, why).sure_to_fail()));
        self.read.push(Read { path: path.iter().map(ToString::to_string).collect(), expr: expr.clone(), findings });
        Ok(())
    }
}
