//! Puts the functions that charge the meter into the tree that is evaluated, around whatever can
//! cost more as the input grows.

use std::mem::take;

use cel::common::ast::{CallExpr, ComprehensionExpr, Expr as Node, IdedExpr, ListExpr, LiteralValue, operators as op};

use super::patterns::{MATCHES, PRECOMPILED_MATCHES};
use super::prices::*;
use super::tree::{call, children_mut, is_namespace, node, wrap};
use super::values::{BYTES_PER_STEP, VALUE_STEPS};

/// What an item costs in a loop that is in no other. Its body's fixed steps add up only linearly, so
/// one pass fits the limit however long its body is.
const OUTER_LOOP_STEPS: u64 = 12;
const OPERANDS: &str = "@operands";

pub(super) fn install(tree: &mut IdedExpr) {
    visit(tree, false);
}

fn visit(tree: &mut IdedExpr, in_loop: bool) {
    if let Node::Comprehension(each) = &mut tree.expr {
        return meter_loop(each, in_loop);
    }
    children_mut(&mut tree.expr).into_iter().for_each(|child| visit(child, in_loop));
    match &mut tree.expr {
        Node::List(_) | Node::Map(_) => children_mut(&mut tree.expr).into_iter().for_each(|it| charge(it, COPY)),
        Node::Call(called) => tree.expr = meter_call(take(called), in_loop).expr,
        _ => {}
    }
}

fn meter_loop(each: &mut ComprehensionExpr, in_loop: bool) {
    visit(&mut each.iter_range, in_loop);
    visit(&mut each.accu_init, in_loop);
    visit(&mut each.loop_step, true);
    visit(&mut each.result, in_loop);
    charge(&mut each.accu_init, COPY);
    if !matches!(each.result.expr, Node::Ident(_)) {
        charge(&mut each.result, COPY);
    }
    // The accumulator of `all` and `exists` is always true or false, and these tests of it are quicker.
    if let (Node::Literal(LiteralValue::Boolean(_)), Node::Call(_)) = (&each.accu_init.expr, &each.loop_cond.expr) {
        each.loop_cond = call(op::EQUALS, vec![node(Node::Ident(each.accu_var.clone())), each.accu_init.clone()]);
    }
    let body = if in_loop { fixed_steps(&mut each.loop_step) + OUTER_LOOP_STEPS } else { OUTER_LOOP_STEPS };
    each.iter_range = call(LOOP, vec![take(&mut each.iter_range), integer(body)]);
}

fn meter_call(mut called: CallExpr, in_loop: bool) -> IdedExpr {
    let has_constant = called.args.iter().any(is_constant);
    let (for_target, for_arguments) = match (called.func_name.as_str(), called.args.as_mut_slice()) {
        (op::CONDITIONAL | op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT | op::NEGATE, _) => (None, None),
        ("hasValue" | "value" | "or" | "orValue" | "none" | "type" | "dyn", _) => (None, None),
        (op::EQUALS | op::NOT_EQUALS, _) if has_constant => (None, None),
        (op::EQUALS, _) => return call(EQUALS, called.args),
        (op::NOT_EQUALS, _) => return call(DIFFERS, called.args),
        // If the kinds differ, the error holds a copy of both operands. That adds up only in a loop.
        (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, _) if has_constant && !in_loop => (None, None),
        (op::IN, [_, list]) if is_constant(list) && matches!(list.expr, Node::List(_)) => (None, None),
        (op::IN, [item, container]) => {
            charge(item, READ);
            charge(container, SEARCH);
            (None, None)
        }
        (name @ (op::INDEX | op::OPT_INDEX), [_, index]) => {
            charge(index, INDEX);
            if name == op::OPT_INDEX {
                return call(COPY, vec![node(Node::Call(called))]);
            }
            (None, None)
        }
        (op::OPT_SELECT, _) => return call(COPY, vec![node(Node::Call(called))]),
        // A macro's accumulator starts with `@`, and the interpreter appends to it in place.
        (op::ADD, [IdedExpr { expr: Node::Ident(name), .. }, _]) if name.starts_with('@') => (None, None),
        ("size", _) => (Some(SIZE), Some(SIZE)),
        ("startsWith" | "endsWith" | "quote", _) => (None, Some(READ)),
        ("of" | "ofNonZeroValue", _) => (None, Some(COPY)),
        ("sort" | "@sortByAssociatedKeys", _) => (Some(SORT), Some(SORT)),
        ("range", [count]) => {
            wrap(count, RANGE);
            (None, None)
        }
        ("distinct", []) if called.target.is_some() => return call(DISTINCT, operands(called)),
        ("matches", arguments) if arguments.len() + usize::from(called.target.is_some()) == 2 => {
            return call(MATCHES, operands(called));
        }
        (PRECOMPILED_MATCHES, _) => (None, None),
        ("replace" | "split" | "join" | "format" | "indexOf" | "lastIndexOf", _) if called.target.is_some() => {
            return meter_text_call(called);
        }
        (name, _) if name.starts_with('@') || ["money", "segments", "joined", "raw"].contains(&name) => {
            (Some(CONVERT), Some(CONVERT))
        }
        _ => (Some(READ), Some(READ)),
    };
    if let Some((target, function)) = called.target.as_mut().filter(|target| !is_namespace(target)).zip(for_target) {
        charge(target, function);
    }
    if let Some(function) = for_arguments {
        called.args.iter_mut().for_each(|argument| charge(argument, function));
    }
    node(Node::Call(called))
}

/// Its price depends on all of its operands, so they are bound to a name first, as CEL's `bind` does it.
fn meter_text_call(called: CallExpr) -> IdedExpr {
    let func_name = called.func_name.clone();
    let operands = operands(called);
    let bound = || node(Node::Ident(OPERANDS.into()));
    let operand = |at: usize| call(op::INDEX, vec![bound(), integer(at as u64)]);
    let args = (1..operands.len()).map(operand).collect();
    let name = node(Node::Literal(LiteralValue::String(func_name.clone().into())));
    node(Node::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Node::List(ListExpr::new(Vec::new()))),
        iter_var: "#unused".into(),
        iter_var2: None,
        accu_var: OPERANDS.into(),
        accu_init: call(TEXT_CALL, vec![node(Node::List(ListExpr::new(operands))), name]),
        loop_cond: node(Node::Literal(LiteralValue::Boolean(false.into()))),
        loop_step: bound(),
        result: node(Node::Call(CallExpr { func_name, target: Some(operand(0).into()), args })),
    })))
}

fn operands(called: CallExpr) -> Vec<IdedExpr> {
    called.target.map(|target| *target).into_iter().chain(called.args).collect()
}

fn integer(number: u64) -> IdedExpr {
    node(Node::Literal(LiteralValue::Int((number as i64).into())))
}

/// A constant's cost is among the fixed steps.
fn charge(operand: &mut IdedExpr, function: &str) {
    if !is_constant(operand) {
        wrap(operand, function);
    }
}

fn is_constant(tree: &IdedExpr) -> bool {
    match &tree.expr {
        Node::Literal(_) => true,
        Node::List(list) => list.elements.iter().all(is_constant),
        _ => false,
    }
}

/// What one evaluation costs whatever the input. A loop pays for its own body.
fn fixed_steps(tree: &mut IdedExpr) -> u64 {
    let own = match &mut tree.expr {
        Node::Comprehension(each) => {
            let once = [&mut each.iter_range, &mut each.accu_init, &mut each.result];
            return OUTER_LOOP_STEPS + once.into_iter().map(fixed_steps).sum::<u64>();
        }
        Node::Literal(LiteralValue::String(text)) => 1 + text.len() as u64 / BYTES_PER_STEP,
        Node::Literal(_) => 1,
        Node::List(list) => VALUE_STEPS * (1 + list.elements.len() as u64),
        Node::Map(map) => 2 * VALUE_STEPS * (2 + map.entries.len() as u64),
        Node::Call(_) => 2 * VALUE_STEPS,
        _ => VALUE_STEPS,
    };
    own + children_mut(&mut tree.expr).into_iter().map(fixed_steps).sum::<u64>()
}
