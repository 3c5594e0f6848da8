//! CEL, the one expression language of policy and manifests.

mod check;
mod error;
mod escaped;
mod functions;
mod meter;
mod metering;
mod numbers;
mod paths;
mod patterns;
mod prices;
mod reader;
#[cfg(test)]
mod tests_of_cost;
mod tree;
mod trial;
mod values;
mod vars;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cel::common::ast::{Expr as Node, IdedExpr};
use cel::objects::{Key, OptionalValue};
use serde_json::Value;

pub(crate) use self::check::UNUSABLE;
pub use self::check::{Findings, Mistake, Types};
pub use self::error::{EvalError, ExprError, SyntaxError};
pub(crate) use self::meter::{is_over_limit, spend, under_one_limit, within_limit};
pub(crate) use self::paths::ParamPath;
pub(crate) use self::reader::{Reader, Wanted};
use self::values::Weight;
pub use self::vars::Vars;
use crate::json;

#[derive(Clone, Debug)]
pub struct Expr {
    source: String,
    /// As it is written, for checks.
    tree: IdedExpr,
    /// The same with our arithmetic and the meter, for evaluation.
    program: IdedExpr,
    variables: Vec<String>,
    /// Only then does its limit grow with the answers. Any other must give the executor the verdict
    /// that it gave the gate, which shows approvers what it permits.
    reads_answers: bool,
}

/// What an expression gives where a body may be binary.
pub(crate) enum Data {
    Json(Value),
    Bytes(Vec<u8>),
}

impl Expr {
    pub fn parse(source: &str) -> Result<Self, ExprError> {
        let source = source.trim();
        let tree = parse_tree(source).map_err(|cause| ExprError::Syntax { expression: source.into(), cause })?;
        Ok(Self::of_tree(source, tree))
    }

    fn of_tree(source: &str, tree: IdedExpr) -> Self {
        let variables: Vec<_> = tree.references().variables().into_iter().map(String::from).collect();
        let reads_answers =
            variables.iter().any(|name| matches!(name.as_str(), "response" | "responses" | "pages" | "lookups"));
        Self { source: source.to_owned(), program: compile(tree.clone()), tree, variables, reads_answers }
    }

    /// Whether it can be evaluated only once an upstream has answered.
    pub(crate) fn reads_answers(&self) -> bool {
        self.reads_answers
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The value, or `None` for an empty optional.
    pub fn eval(&self, vars: &Vars) -> Result<Option<Value>, ExprError> {
        self.eval_with(vars, json::number)
    }

    /// For a value that later expressions read: a whole double stays a double.
    pub(crate) fn eval_keeping_doubles(&self, vars: &Vars) -> Result<Option<Value>, ExprError> {
        self.eval_with(vars, |double| serde_json::Number::from_f64(double).map(Value::Number))
    }

    pub(crate) fn eval_data(&self, vars: &Vars) -> Result<Option<Data>, ExprError> {
        let convert = |value: &cel::Value| {
            let inner = <&OptionalValue>::try_from(value).ok().and_then(OptionalValue::value);
            match inner.unwrap_or(value) {
                cel::Value::Bytes(bytes) => Ok(Some(Data::Bytes(bytes.to_vec()))),
                other => Ok(to_json(other, json::number)?.map(Data::Json)),
            }
        };
        self.evaluate(vars, convert).map_err(|cause| self.fault(cause, vars))
    }

    fn eval_with(&self, vars: &Vars, write_double: WriteDouble) -> Result<Option<Value>, ExprError> {
        self.evaluate(vars, |value| to_json(value, write_double)).map_err(|cause| self.fault(cause, vars))
    }

    fn fault(&self, cause: EvalError, vars: &Vars) -> ExprError {
        let error = ExprError::Evaluation { expression: self.source.clone(), cause };
        if vars.holds_sensitive_values { error.without_values() } else { error }
    }

    fn evaluate<T>(
        &self,
        vars: &Vars,
        convert: impl FnOnce(&cel::Value) -> Result<T, EvalError>,
    ) -> Result<T, EvalError> {
        let value = under_one_limit(|| {
            let limit = meter::allow(if self.reads_answers { vars.steps_for_answers() } else { 0 });
            // A fault inside the interpreter must block a proposal, not take the gate down.
            match catch_unwind(AssertUnwindSafe(|| self.resolve(vars))) {
                Ok(Ok(value)) => convert(&value),
                Ok(Err(error)) => Err(EvalError::of_interpreter(error)),
                Err(cause) if cause.is::<meter::OverLimit>() => Err(EvalError::TooCostly(limit)),
                Err(_) => Err(EvalError::Panicked),
            }
        });
        patterns::forget_compiled();
        value
    }

    fn resolve(&self, vars: &Vars) -> Result<cel::Value, cel::ExecutionError> {
        // A limit that is shared may have been passed already.
        meter::spend(1);
        let value = cel::Value::resolve_val(&self.program, &vars.context)?;
        meter::spend(Weight::of(&*value).whole.saturating_mul(prices::COPIES_PER_CONVERSION));
        value.as_ref().try_into()
    }

    pub fn holds(&self, vars: &Vars) -> Result<bool, ExprError> {
        match self.eval(vars)? {
            Some(Value::Bool(holds)) => Ok(holds),
            other => {
                let found = other.as_ref().map_or("nothing", json::kind);
                Err(ExprError::NotACondition { expression: self.source.clone(), found })
            }
        }
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.variables.iter().any(|name| name == variable)
    }

    pub(crate) fn mentions_more_than(&self, variable: &str, field: &str) -> bool {
        tree::uses_more_than_field(&mut self.tree.clone(), variable, field)
    }

    pub(crate) fn may_read(&self, variable: &str, field: &str) -> bool {
        self.fields_of(variable).is_none_or(|fields| fields.contains(field))
    }

    /// The fields of `variable` that it names. `None` if it also uses the variable in some other way.
    pub(crate) fn fields_of(&self, variable: &str) -> Option<BTreeSet<String>> {
        let mut fields = BTreeSet::new();
        tree::collect_fields(&mut self.tree.clone(), variable, &mut fields).then_some(fields)
    }

    pub(crate) fn variables(&self) -> Vec<String> {
        self.variables.clone()
    }

    /// Whether the whole expression is a call of `function`.
    pub(crate) fn is_call_of(&self, function: &str) -> bool {
        matches!(&self.tree.expr, Node::Call(call) if call.func_name == function)
    }
}

/// Whether an expression can write it after a dot.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn compile(mut tree: IdedExpr) -> IdedExpr {
    numbers::replace_operators(&mut tree);
    metering::install(&mut tree);
    tree
}

fn parse_tree(source: &str) -> Result<IdedExpr, SyntaxError> {
    if source.starts_with("{{") && source.ends_with("}}") {
        return Err(SyntaxError::Braces);
    }
    let parsed = catch_unwind(|| functions::parser().parse(source)).map_err(|_| SyntaxError::Unreadable)?;
    let mut tree = parsed.map_err(|errors| match errors.errors.first() {
        Some(error) => SyntaxError::Grammar {
            message: error::operator_advice(&error.msg).unwrap_or(&error.msg).into(),
            column: error.pos.1,
        },
        None => SyntaxError::Unreadable,
    })?;
    patterns::precompile(&mut tree)?;
    Ok(tree)
}

type WriteDouble = fn(f64) -> Option<Value>;

fn to_json(value: &cel::Value, write_double: WriteDouble) -> Result<Option<Value>, EvalError> {
    Ok(Some(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => write_double(*number).ok_or(EvalError::NotFinite)?,
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::Timestamp(time) => time.to_rfc3339().into(),
        cel::Value::List(items) => {
            items.iter().filter_map(|item| to_json(item, write_double).transpose()).collect::<Result<_, _>>()?
        }
        cel::Value::Map(map) => {
            let mut fields = serde_json::Map::new();
            for (key, value) in map.map.iter() {
                let Key::String(key) = key else { return Err(EvalError::KeyNotText) };
                fields.extend(to_json(value, write_double)?.map(|value| (key.to_string(), value)));
            }
            fields.into()
        }
        other => match <&OptionalValue>::try_from(other) {
            Ok(optional) => return optional.value().map_or(Ok(None), |value| to_json(value, write_double)),
            Err(_) => return Err(EvalError::NoJsonForm(other.type_of().to_string())),
        },
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn eval(source: &str) -> Result<Option<Value>, ExprError> {
        let mut vars = Vars::default();
        vars.set(
            "params",
            &json!({ "amount": 7500, "rate": 1.5, "price": 599.0, "one": 1.0, "to": ["B@x.test", "a@x.test"] }),
        );
        Expr::parse(source)?.eval(&vars)
    }

    #[test]
    fn json_values_behave_as_people_expect() {
        for (source, expected) in [
            ("params.amount + 1", json!(7501)),
            ("params.rate < 2 && params.amount > 7499.5", json!(true)),
            ("params.to.map(a, a.lowerAscii()).sort()", json!(["a@x.test", "b@x.test"])),
            ("params.to.all(a, a.matches('@x[.]test$'))", json!(true)),
            ("params.?note.orValue('none')", json!("none")),
            ("{'a': params.?note, 'b': params.?amount}", json!({ "b": 7500 })),
            ("money(params.amount, 'usd')", json!("$75.00")),
            ("segments('a/b')", json!(["a", "b"])),
            ("base64.encode(params.to[0]) == base64.encode(bytes(params.to[0]))", json!(true)),
            ("string(base64.decode('aMOp\\n'))", json!("hé")),
            (
                "[math.round(params.rate), math.ceil(params.amount), math.greatest(params.amount, 1.5)]",
                json!([2, 7500, 7500]),
            ),
            ("joined([params.amount, params.price, 'a b', true], ',')", json!("7500,599,a b,true")),
            ("{'a': joined(params.?tags, ','), 'b': joined(params.?to, '|')}", json!({ "b": "B@x.test|a@x.test" })),
        ] {
            assert_eq!(eval(source), Ok(Some(expected)), "{source}");
        }
        assert_eq!(eval("params.?note"), Ok(None));
    }

    #[test]
    fn a_whole_double_mixes_with_integers_and_stands_in_for_one() {
        for (source, expected) in [
            ("params.price / 100", json!(5.99)),
            ("params.amount / 1000", json!(7)),
            ("19.99 * 3", json!(59.97)),
            ("[100.1 - 100, 1000.07 - 1000, int((100.1 - 100) * 100), 0.3 % 0.1]", json!([0.1, 0.07, 10, 0])),
            ("[params.price, 2].sort() + [{params.one: 7}[1]]", json!([2, 599, 7])),
            ("2 * params.price - 1", json!(1197)),
            ("params.price % 2 == 1 && params.price in [1, 599] && -params.price < 0", json!(true)),
            ("params.to[params.one]", json!("a@x.test")),
            ("{1: 'a'}[params.one]", json!("a")),
            ("'abc'.substring(params.one)", json!("bc")),
            ("money(params.price * 100, 'usd')", json!("$599.00")),
            ("string(params.price) + ' each'", json!("599 each")),
            ("'%d and %.2f'.format([params.price, params.price])", json!("599 and 599.00")),
            ("(params.to + params.to).size()", json!(4)),
            ("params.to[0] + params.to[1]", json!("B@x.testa@x.test")),
            (
                "timestamp('2026-01-02T00:00:00Z') - duration('24h') + duration('1s') - timestamp('2026-01-01T00:00:00Z') == duration('1s')",
                json!(true),
            ),
        ] {
            assert_eq!(eval(source), Ok(Some(expected)), "{source}");
        }
        for source in [
            "params.price / 0 > 1",
            "0.0 / 0.0 > 1",
            "params.price * 99999999999999",
            "9223372036854775807 + params.amount",
        ] {
            assert!(eval(source).is_err(), "{source}");
        }
    }

    #[test]
    fn faults_are_errors_that_quote_the_expression() {
        for source in ["params.note", "params.amount < 'x'", "1 / 0", "params.amount <", "'a'.matches('(')", ""] {
            assert!(eval(source).unwrap_err().to_string().contains(&format!("`{source}`")), "{source}");
        }
    }
}
