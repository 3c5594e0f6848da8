//! Text with `{{ expressions }}` in it.

use serde_json::Value;

use crate::escaping::Syntax;
use crate::expr::{Data, Expr, ExprError, Vars};
use crate::json;

#[derive(Clone, Debug, Default)]
pub struct Template {
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    Expr(Expr),
}

impl Part {
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl Template {
    pub fn parse(source: &str) -> Result<Self, ExprError> {
        let mut parts = Vec::new();
        let mut rest = source;
        while let Some((text, after)) = rest.split_once("{{") {
            let end = expression_end(after).ok_or(ExprError::Unclosed)?;
            parts.extend((!text.is_empty()).then(|| Part::Text(text.into())));
            parts.push(Part::Expr(Expr::parse(&after[..end])?));
            rest = &after[end + 2..];
        }
        parts.extend((!rest.is_empty()).then(|| Part::Text(rest.into())));
        Ok(Self { parts })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.parts.iter().filter_map(|part| if let Part::Expr(expr) = part { Some(expr) } else { None })
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.expressions().any(|expr| expr.mentions(variable))
    }

    /// A lone expression keeps its type, and gives `None` if it is an empty optional.
    pub fn fill(&self, vars: &Vars) -> Result<Option<Value>, ExprError> {
        match self.parts.as_slice() {
            [Part::Expr(expr)] => expr.eval(vars),
            _ => self.text(vars).map(|text| Some(text.into())),
        }
    }

    /// As [`Self::fill`], where a lone expression may also give bytes.
    pub(crate) fn fill_data(&self, vars: &Vars) -> Result<Option<Data>, ExprError> {
        match self.parts.as_slice() {
            [Part::Expr(expr)] => expr.eval_data(vars),
            _ => self.text(vars).map(|text| Some(Data::Json(text.into()))),
        }
    }

    /// Its own text, with `1` for each value. It is enough to tell the language that it is written in.
    pub(crate) fn outline(&self) -> String {
        let piece = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Expr(expr) => expr.opening_text().unwrap_or("1".into()),
        };
        self.parts.iter().map(piece).collect()
    }

    /// The same template, in which each value is escaped for where it stands. A lone expression is the
    /// whole document, and so is escaped only where it writes markup of its own.
    pub(crate) fn escaped_for(&self, syntax: Syntax) -> Self {
        let mut before = String::new();
        let mut parts = Vec::new();
        for (at, part) in self.parts.iter().enumerate() {
            parts.push(match part {
                Part::Text(text) => {
                    before.push_str(text);
                    part.clone()
                }
                Part::Expr(expr) => {
                    let after = self.parts.get(at + 1).map_or(Some(""), Part::as_text);
                    let is_document = self.parts.len() == 1 && !expr.writes_markup_for(syntax.spot("", after));
                    Part::Expr(if is_document { expr.clone() } else { expr.escaped_for(syntax, &mut before, after) })
                }
            });
        }
        Self { parts }
    }

    /// Each expression must give a string, number or boolean.
    pub fn text(&self, vars: &Vars) -> Result<String, ExprError> {
        self.join(|expr| scalar(expr, vars))
    }

    /// For people: lists are written out, and an empty optional is left out.
    pub fn sentence(&self, vars: &Vars) -> Result<String, ExprError> {
        let word = |value: &Value| json::scalar_text(value).unwrap_or_else(|| value.to_string());
        self.join(|expr| {
            Ok(match expr.eval(vars)? {
                Some(Value::Array(items)) => items.iter().map(word).collect::<Vec<_>>().join(", "),
                value => value.as_ref().map(word).unwrap_or_default(),
            })
        })
    }

    fn join(&self, fill: impl Fn(&Expr) -> Result<String, ExprError>) -> Result<String, ExprError> {
        let text = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Expr(expr) => fill(expr),
        };
        self.parts.iter().map(text).collect()
    }
}

impl std::fmt::Display for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Expr(expr) => write!(f, "{{{{ {} }}}}", expr.source()),
        })
    }
}

pub(crate) fn scalar(expr: &Expr, vars: &Vars) -> Result<String, ExprError> {
    let value = expr.eval(vars)?;
    value.as_ref().and_then(json::scalar_text).ok_or_else(|| ExprError::NotText {
        expression: expr.source().into(),
        found: value.as_ref().map_or("nothing", json::kind),
    })
}

/// The offset of the closing `}}`, past any braces and strings of the expression itself.
fn expression_end(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 0;
    let mut depth = 0_usize;
    loop {
        match bytes.get(at..)? {
            [] => return None,
            [b'}', b'}', ..] if depth == 0 => return Some(at),
            [b'{', ..] => depth += 1,
            [b'}', ..] => depth = depth.saturating_sub(1),
            rest @ [quote @ (b'\'' | b'"'), ..] => {
                let raw = at > 0 && bytes[at - 1].eq_ignore_ascii_case(&b'r');
                let fence = if rest.starts_with(&[*quote; 3]) { &rest[..3] } else { &rest[..1] };
                at += fence.len();
                while !bytes.get(at..)?.starts_with(fence) {
                    at += if !raw && bytes.get(at) == Some(&b'\\') { 2 } else { 1 };
                }
                at += fence.len() - 1;
            }
            _ => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::tests::random_text;

    fn fill(source: &str, x: &Value) -> Result<Option<Value>, ExprError> {
        let mut vars = Vars::default();
        vars.set("x", x);
        Template::parse(source)?.fill(&vars)
    }

    #[test]
    fn braces_and_quotes_inside_an_expression_do_not_end_it() {
        assert_eq!(fill("{{ {'a': {'b': x}} }}", &json!(1)), Ok(Some(json!({ "a": { "b": 1 } }))));
        assert_eq!(fill(r"{{ '}}\'' + r'\' + '''a'b''' }}!", &json!(1)), Ok(Some(json!(r"}}'\a'b!"))));
        assert_eq!(fill("n={{x}}", &json!(1)), Ok(Some(json!("n=1"))));
        assert!(fill("n={{ x }}", &json!([1])).unwrap_err().to_string().contains("a list"));
        assert!(fill("{{ x ", &json!(1)).unwrap_err().to_string().contains("not closed"));
    }

    #[test]
    fn a_filled_value_is_never_read_as_a_template() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let text = random_text(&mut rng);
            assert_eq!(fill("<{{ x }}>", &json!(text)), Ok(Some(json!(format!("<{text}>")))));
            let quoted = format!("{{{{ {} }}}}", json!(text));
            assert_eq!(fill(&quoted, &json!(0)), Ok(Some(json!(text))), "{quoted}");
            assert!(Template::parse(&format!("{text}{{{{{text}")).is_err());
        }
    }
}
