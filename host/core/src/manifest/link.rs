//! A manifest's `link`: where a person can see the target.

use serde_json::Value;
use url::Url;

use crate::expr::{Expr, Reader, Types, Vars, Wanted};
use crate::source::Fault;
use crate::template::{Part, Template, scalar};
use crate::{json, percent};

#[derive(Debug)]
pub(super) struct Link(Template);

impl Link {
    pub fn read(text: &str, reader: &mut Reader, types: &Types) -> Result<Self, Fault> {
        let template = reader.template(&["link"], text, types, Wanted::Text)?;
        let has_scheme = match template.parts.first() {
            Some(Part::Text(start)) => start.starts_with("https://") || start.starts_with("http://"),
            start => start.is_some(),
        };
        let ends_host =
            |part: &&Part| part.as_text().is_some_and(|it| it.replacen("://", "", 1).contains(['/', '?', '#']));
        let mut host = template.parts.iter().take_while(|part| !ends_host(part));
        if !has_scheme
            || host.any(|part| matches!(part, Part::Expr(it) if it.mentions("params") || it.mentions("target")))
        {
            let why = "a link starts with `https://`, a setting or a fact, and has no parameter before the `/` that \
                ends its host, so that no agent chooses where it leads";
            return Err(reader.source.fault(&["link"], why));
        }
        Ok(Self(template))
    }

    /// `None` unless it comes to a web address. Each value but a leading one is percent-encoded.
    pub fn fill(&self, vars: &Vars) -> Option<String> {
        let piece = |(at, part): (usize, &Part)| match part {
            Part::Text(text) => Some(text.clone()),
            Part::Expr(expr) if at == 0 => scalar(expr, vars).ok(),
            Part::Expr(expr) => encoded(expr, vars),
        };
        let url = Url::parse(&self.0.parts.iter().enumerate().map(piece).collect::<Option<String>>()?).ok()?;
        (matches!(url.scheme(), "https" | "http") && url.username().is_empty()).then(|| url.into())
    }
}

fn encoded(expr: &Expr, vars: &Vars) -> Option<String> {
    let segments = match expr.eval(vars).ok()?? {
        Value::Array(segments) if expr.is_call_of("segments") => segments,
        value => vec![value],
    };
    // A browser resolves these however they are encoded.
    let encode =
        |value| json::scalar_text(value).filter(|text| !matches!(&**text, "." | "..")).map(|it| percent::encode(&it));
    Some(segments.iter().map(encode).collect::<Option<Vec<_>>>()?.join("/"))
}
