//! Arithmetic that mixes integers and fractions. CEL's own refuses to, so its operators are replaced
//! in the tree that is evaluated.

use cel::common::ast::{CallExpr, Expr as Node, IdedExpr, LiteralValue, operators};
use cel::{Context, ExecutionError, Value};

use super::tree::children_mut;
use crate::json::MAX_SAFE_INTEGER;

type Result = std::result::Result<Value, ExecutionError>;
type Operator = fn(Value, Value) -> Result;

/// CEL's name for each operator, ours, and what it does.
const OPERATORS: [(&str, &str, Operator); 5] = [
    (operators::ADD, "@add", |a, b| calculate(a, b, |a, b| a + b, |a, b| a + b)),
    (operators::SUBSTRACT, "@subtract", |a, b| calculate(a, b, |a, b| a - b, |a, b| a - b)),
    (operators::MULTIPLY, "@multiply", |a, b| calculate(a, b, |a, b| a * b, |a, b| a * b)),
    (operators::DIVIDE, "@divide", |a, b| calculate(a, b, |a, b| a / b, |a, b| a / b)),
    (operators::MODULO, "@remainder", |a, b| calculate(a, b, |a, b| a % b, |a, b| a % b)),
];

const AS_INTEGER: &str = "@as_integer";
/// These have no overload for a double, so a whole one is handed over as an integer.
const TAKE_INTEGERS: [&str; 12] = [
    "charAt",
    "flatten",
    "format",
    "indexOf",
    "lastIndexOf",
    "money",
    "range",
    "replace",
    "slice",
    "split",
    "substring",
    "timestamp",
];

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
pub(super) fn declare(root: &mut Context) {
    for (_, name, operator) in OPERATORS {
        root.add_function(name, operator).expect("the name is ours");
    }
    root.add_function(AS_INTEGER, |value: Value| Ok::<_, ExecutionError>(as_integer(value))).expect("the name is ours");
}

pub(super) fn replace_operators(tree: &mut IdedExpr) {
    children_mut(&mut tree.expr).into_iter().for_each(replace_operators);
    let Node::Call(call) = &mut tree.expr else { return };
    let name = call.func_name.as_str();
    if let Some((_, ours, _)) = OPERATORS.iter().find(|(theirs, ..)| *theirs == name) {
        if !call.args.iter().any(is_no_number) {
            call.func_name = (*ours).into();
        }
    } else if [operators::INDEX, operators::OPT_INDEX].contains(&name) {
        call.args.iter_mut().skip(1).for_each(pass_as_integer);
    } else if TAKE_INTEGERS.contains(&name) {
        call.args.iter_mut().for_each(pass_as_integer);
    }
}

/// A macro's accumulator starts with `@`. Leaving it alone keeps `map` and `filter` from copying their list for each item.
fn is_no_number(operand: &IdedExpr) -> bool {
    match &operand.expr {
        Node::Ident(name) => name.starts_with('@'),
        Node::List(_) | Node::Literal(LiteralValue::String(_)) => true,
        _ => false,
    }
}

fn pass_as_integer(argument: &mut IdedExpr) {
    if !matches!(argument.expr, Node::Literal(_)) {
        argument.expr =
            Node::Call(CallExpr { func_name: AS_INTEGER.into(), target: None, args: vec![argument.clone()] });
    }
}

fn as_integer(value: Value) -> Value {
    match value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER as f64 => {
            Value::Int(number as i64)
        }
        Value::List(items) => items.iter().cloned().map(as_integer).collect::<Vec<_>>().into(),
        other => other,
    }
}

fn calculate(a: Value, b: Value, on_doubles: fn(f64, f64) -> f64, otherwise: Operator) -> Result {
    let has_double = matches!(a, Value::Float(_)) || matches!(b, Value::Float(_));
    let Some((x, y)) = as_double(&a).zip(as_double(&b)).filter(|_| has_double) else { return otherwise(a, b) };
    match on_doubles(x, y) {
        // Every comparison with a NaN is false, which would let a proposal past a limit.
        result if !result.is_finite() => {
            Err(ExecutionError::function_error("arithmetic", "the result is not a finite number"))
        }
        result => Ok(Value::Float(without_binary_error(result))),
    }
}

fn as_double(value: &Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some(*number),
        Value::Int(number) => Some(*number as f64),
        Value::UInt(number) => Some(*number as f64),
        _ => None,
    }
}

/// Rounds to the 15 digits that a double always holds, so that `19.99 * 3` is 59.97 in a request.
fn without_binary_error(number: f64) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) }
}
