//! Arithmetic that mixes integers and fractions. CEL's own refuses to, so its operators are replaced
//! in the tree that is evaluated.

use cel::common::ast::{EntryExpr, Expr as Node, IdedExpr, LiteralValue, operators};
use cel::{Context, ExecutionError, Value};

use super::tree::{children_mut, wrap};
use crate::json::MAX_SAFE_INTEGER;

type Result = std::result::Result<Value, ExecutionError>;
type Operator = fn(Value, Value) -> Result;

/// CEL's name for each operator, ours, and what it does.
const OPERATORS: [(&str, &str, Operator); 5] = [
    (operators::ADD, "@add", |a, b| calculate(a, b, |a, b| rounded(a + b, a, b), |a, b| a + b)),
    (operators::SUBSTRACT, "@subtract", |a, b| calculate(a, b, |a, b| rounded(a - b, a, b), |a, b| a - b)),
    (operators::MULTIPLY, "@multiply", |a, b| calculate(a, b, |a, b| rounded(a * b, 0.0, 0.0), |a, b| a * b)),
    (operators::DIVIDE, "@divide", |a, b| calculate(a, b, |a, b| rounded(a / b, 0.0, 0.0), |a, b| a / b)),
    (operators::MODULO, "@remainder", |a, b| calculate(a, b, |a, b| rounded(a % b, a, b) % b, |a, b| a % b)),
];

const AS_INTEGER: &str = "@as_integer";
const AS_ONE_KIND: &str = "@as_one_kind";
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
    root.add_function(AS_ONE_KIND, |value: Value| Ok::<_, ExecutionError>(as_one_kind(value)))
        .expect("the name is ours");
}

pub(super) fn replace_operators(tree: &mut IdedExpr) {
    children_mut(&mut tree.expr).into_iter().for_each(replace_operators);
    if let Node::Map(map) = &mut tree.expr {
        for entry in &mut map.entries {
            if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                pass_as_integer(&mut entry.key);
            }
        }
    }
    let Node::Call(call) = &mut tree.expr else { return };
    let name = call.func_name.as_str();
    if let Some((_, ours, _)) = OPERATORS.iter().find(|(theirs, ..)| *theirs == name) {
        if !call.args.iter().any(is_no_number) {
            call.func_name = (*ours).into();
        }
    } else if [operators::INDEX, operators::OPT_INDEX].contains(&name) {
        call.args.iter_mut().skip(1).for_each(pass_as_index);
    } else if let Some(list) = call.target.as_mut().filter(|_| name == "sort") {
        wrap(list, AS_ONE_KIND);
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
        wrap(argument, AS_INTEGER);
    }
}

/// A double that is still one after this is refused as an index.
fn pass_as_index(index: &mut IdedExpr) {
    if matches!(index.expr, Node::Literal(LiteralValue::Double(_))) {
        wrap(index, AS_INTEGER);
    } else {
        pass_as_integer(index);
    }
}

/// `sort` refuses a list that mixes integers and doubles.
fn as_one_kind(list: Value) -> Value {
    match list {
        Value::List(items) if items.iter().any(|item| matches!(item, Value::Float(_))) => {
            items.iter().map(|item| as_double(item).map_or(item.clone(), Value::Float)).collect::<Vec<_>>().into()
        }
        other => other,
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
        result if result.abs() > MAX_SAFE_INTEGER as f64 => {
            Err(ExecutionError::function_error("arithmetic", "the result is too large to be exact"))
        }
        result => Ok(Value::Float(result)),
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

/// Rounds to the 15 digits that a double always holds, so that `19.99 * 3` is 59.97 in a request. A sum is
/// only as exact as the larger of its terms `a` and `b`, which is why `100.1 - 100` is then 0.1.
fn rounded(result: f64, a: f64, b: f64) -> f64 {
    if result.fract() == 0.0 || !result.is_finite() {
        return result;
    }
    let largest = result.abs().max(a.abs()).max(b.abs());
    let decimals = (14.0 - largest.log10().floor()).max(0.0) as usize;
    format!("{result:.decimals$}").parse().unwrap_or(result)
}
