//! Makes an expression escape the values that it writes into a body, and leave its own markup alone.

use std::mem::take;

use cel::common::ast::{CallExpr, Expr as Node, IdedExpr, LiteralValue, operators as op};

use super::Expr;
use super::functions::{ESCAPE, RAW};
use super::tree::{call, children_mut, node};
use crate::escaping::{Spot, Syntax};

/// Each passes the text of its operands on to its result.
const JOINING: [&str; 4] = [op::ADD, "join", "format", "orValue"];

impl Expr {
    /// `before` is the body's text up to the expression, which adds its own to it. `after` is what follows at once.
    pub(crate) fn escaped_for(&self, syntax: Syntax, before: &mut String, after: Option<&str>) -> Self {
        let mut tree = self.tree.clone();
        protect(&mut tree, syntax, before, after);
        Self { program: super::compile(tree), ..self.clone() }
    }

    pub(crate) fn writes_markup_for(&self, spot: Spot) -> bool {
        has_markup(&mut self.tree.clone(), spot)
    }

    /// The first text that stands in it, if it builds its result from that.
    pub(crate) fn opening_text(&self) -> Option<String> {
        opening_text(&mut self.tree.clone())
    }
}

fn literal_text(tree: &IdedExpr) -> Option<&str> {
    if let Node::Literal(LiteralValue::String(text)) = &tree.expr { Some(text.inner()) } else { None }
}

fn opening_text(tree: &mut IdedExpr) -> Option<String> {
    match &mut tree.expr {
        Node::Call(called) if called.func_name == op::CONDITIONAL => {
            called.args.iter_mut().skip(1).find_map(opening_text)
        }
        Node::Call(called) if called.func_name == op::ADD => opening_text(called.args.first_mut()?),
        Node::Call(called) if called.func_name == "format" => opening_text(called.target.as_mut()?),
        _ => literal_text(tree).map(Into::into),
    }
}

/// Goes through the author's text in the order in which it is written out, so each value is escaped for its own spot.
fn protect(tree: &mut IdedExpr, syntax: Syntax, before: &mut String, after: Option<&str>) {
    if let Some(text) = literal_text(tree) {
        return before.push_str(text);
    }
    let spot = syntax.spot(before, after);
    let builds = has_markup(tree, spot);
    match &mut tree.expr {
        // A macro's accumulator holds only what has been escaped.
        Node::Ident(name) if name.starts_with('@') => {}
        Node::Call(called) if called.func_name == RAW || (called.func_name == "quote" && spot == Spot::JsonValue) => {
            before.push('x');
        }
        Node::Call(called) if builds && [op::CONDITIONAL, "orValue"].contains(&called.func_name.as_str()) => {
            let start = before.clone();
            let conditions = usize::from(called.func_name == op::CONDITIONAL);
            // The first choice comes last, so that it says where the text goes on.
            for choice in children_mut(&mut tree.expr).into_iter().skip(conditions).rev() {
                before.clone_from(&start);
                protect(choice, syntax, before, after);
            }
        }
        Node::Call(called) if builds && is_plain_format(called) => {
            let pattern = called.target.as_deref().and_then(literal_text).unwrap_or_default().replace("%%", "x");
            let mut pieces = pattern.split('%');
            for value in called.args.iter_mut().flat_map(|list| children_mut(&mut list.expr)) {
                before.push_str(pieces.next().unwrap_or_default());
                protect(value, syntax, before, None);
            }
            before.extend(pieces);
        }
        Node::Call(called) if builds && [op::ADD, "join"].contains(&called.func_name.as_str()) => {
            children_mut(&mut tree.expr).into_iter().for_each(|operand| protect(operand, syntax, before, None));
        }
        Node::List(list) if builds => list.elements.iter_mut().for_each(|item| protect(item, syntax, before, None)),
        Node::Comprehension(each) if builds => protect(&mut each.loop_step, syntax, before, None),
        _ => {
            let by_hand = node(Node::Literal(LiteralValue::Boolean(escapes_by_hand(tree, spot).into())));
            let spot = node(Node::Literal(LiteralValue::Int((spot as i64).into())));
            *tree = call(ESCAPE, vec![take(tree), spot, by_hand]);
            before.push('x');
        }
    }
}

fn is_plain_format(called: &CallExpr) -> bool {
    called.func_name == "format"
        && called.target.as_deref().and_then(literal_text).is_some()
        && matches!(called.args[..], [IdedExpr { expr: Node::List(_), .. }])
}

/// Whether the author's own text, or a `raw` value, can reach the result as markup.
fn has_markup(tree: &mut IdedExpr, spot: Spot) -> bool {
    match &mut tree.expr {
        Node::Literal(LiteralValue::String(text)) => text.contains(spot.markup()),
        Node::Call(called) if called.func_name == RAW => true,
        Node::Call(called) if called.func_name == op::CONDITIONAL => {
            called.args.iter_mut().skip(1).any(|branch| has_markup(branch, spot))
        }
        Node::Call(called) if !JOINING.contains(&called.func_name.as_str()) => false,
        Node::Comprehension(each) => has_markup(&mut each.loop_step, spot),
        other => children_mut(other).into_iter().any(|child| has_markup(child, spot)),
    }
}

fn escapes_by_hand(tree: &mut IdedExpr, spot: Spot) -> bool {
    if let Node::Call(called) = &tree.expr
        && called.func_name == "replace"
        && let Some(new) = called.args.get(1).and_then(literal_text)
        && spot.escapes().iter().any(|escape| new.contains(escape))
    {
        return true;
    }
    children_mut(&mut tree.expr).into_iter().any(|child| escapes_by_hand(child, spot))
}
