//! Tries one call of an expression at load, on a sample of each type that its operands can have.

use std::collections::BTreeSet;
use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr as Node, IdedExpr};
use cel::{ExecutionError, Value};

use super::tree::{NAMESPACES, children_mut, is_namespace, node};
use super::{EvalError, Expr, Vars};

/// More operands than this could have too many mixes of types.
const MOST_SAMPLED: usize = 3;

pub(super) enum Trial {
    /// Its result always has this type, if that is known.
    MayWork(Option<&'static str>),
    AlwaysFails(String),
}

/// `kinds` has the types of the target, if there is one, and of each argument. An empty set stands for any type.
pub(super) fn try_call(call: &CallExpr, kinds: &[BTreeSet<&str>]) -> Trial {
    let mut call = call.clone();
    let mut mixes = vec![Vec::new()];
    let mut sampled = 0;
    // These fail on a wrong constant, such as a currency or a time zone, whatever the other operand holds.
    let mut fails_by_constants = true;
    let is_money = call.func_name == "money";
    let target = call.target.as_deref_mut().filter(|target| !is_namespace(target));
    for (at, (operand, kinds)) in target.into_iter().chain(&mut call.args).zip(kinds).enumerate() {
        if is_constant(operand) {
            continue;
        }
        sampled += 1;
        if kinds.is_empty() || sampled > MOST_SAMPLED {
            return Trial::MayWork(None);
        }
        fails_by_constants &= at == 0 && (is_money || *kinds == ["timestamp"].into());
        let name = format!("operand{at}");
        *operand = node(Node::Ident(name.clone()));
        let samples: Vec<_> = kinds.iter().flat_map(|kind| samples(kind)).collect();
        let extend = |mix: &Vec<_>| {
            samples
                .iter()
                .map(|sample| [mix.clone(), vec![(name.clone(), sample.clone())]].concat())
                .collect::<Vec<_>>()
        };
        mixes = mixes.iter().flat_map(extend).collect();
    }
    let expr = Expr::of_tree("", node(Node::Call(call)));
    let outcomes: Vec<_> = mixes.into_iter().map(|mix| evaluate(&expr, mix)).collect();
    let is_sure = |error: &EvalError| fails_by_constants || is_of_types(error);
    if let Some(Err(error)) = outcomes.first()
        && outcomes.iter().all(|outcome| outcome.as_ref().is_err_and(is_sure))
    {
        return Trial::AlwaysFails(if is_of_types(error) { describe(kinds) } else { error.to_string() });
    }
    let results: BTreeSet<_> = outcomes.into_iter().flatten().collect();
    Trial::MayWork(results.first().copied().flatten().filter(|_| results.len() == 1))
}

/// CEL's own list of an expression's variables leaves out the accumulator of a macro.
fn is_constant(tree: &mut IdedExpr) -> bool {
    match &mut tree.expr {
        Node::Ident(name) => NAMESPACES.contains(&name.as_str()),
        other => children_mut(other).into_iter().all(is_constant),
    }
}

fn samples(kind: &str) -> Vec<Value> {
    match kind {
        "number" => vec![Value::Int(1), Value::Float(1.0)],
        "string" => vec!["1".into()],
        "boolean" => vec![Value::Bool(true), Value::Bool(false)],
        "array" => vec![Value::List(Arc::default())],
        "object" => vec![std::collections::HashMap::<String, Value>::new().into()],
        "bytes" => vec![Value::Bytes(Arc::default())],
        "timestamp" => vec![Value::Timestamp(chrono::DateTime::UNIX_EPOCH.fixed_offset())],
        "duration" => vec![Value::Duration(chrono::Duration::seconds(1))],
        _ => vec![Value::Null],
    }
}

/// Gives the type of the result.
fn evaluate(expr: &Expr, operands: Vec<(String, Value)>) -> Result<Option<&'static str>, EvalError> {
    let mut vars = Vars::default();
    for (name, value) in operands {
        vars.context.add_variable_from_value(name, value);
    }
    expr.evaluate(&vars, |value| {
        Ok(match value {
            Value::Int(_) | Value::UInt(_) | Value::Float(_) => Some("number"),
            Value::String(_) => Some("string"),
            Value::Bool(_) => Some("boolean"),
            Value::List(_) => Some("array"),
            Value::Bytes(_) => Some("bytes"),
            Value::Timestamp(_) => Some("timestamp"),
            Value::Duration(_) => Some("duration"),
            _ => None,
        })
    })
}

fn is_of_types(error: &EvalError) -> bool {
    use ExecutionError::*;
    let EvalError::Interpreter(error) = error else { return false };
    matches!(
        **error,
        NoSuchOverload(_)
            | UnsupportedBinaryOperator(..)
            | ValuesNotComparable(..)
            | UnexpectedType { .. }
            | UnsupportedTargetType { .. }
            | InvalidArgumentCount { .. }
    )
}

fn describe(kinds: &[BTreeSet<&str>]) -> String {
    let name = |kinds: &BTreeSet<&str>| kinds.iter().copied().collect::<Vec<_>>().join(" or ");
    let names: Vec<_> = kinds.iter().map(name).filter(|name| !name.is_empty()).collect();
    format!("it does not take these types ({})", names.join(", "))
}
