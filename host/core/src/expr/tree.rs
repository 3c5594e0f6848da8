//! Walking and building the tree of an expression.

use std::collections::BTreeSet;

use cel::common::ast::{CallExpr, EntryExpr, Expr as Node, IdedExpr, LiteralValue, operators as op};

/// These stand before a function's name, as in `math.abs(x)`, and are no variables.
pub(super) const NAMESPACES: [&str; 5] = ["base64", "lists", "math", "optional", "strings"];

pub(super) fn is_namespace(tree: &IdedExpr) -> bool {
    matches!(&tree.expr, Node::Ident(name) if NAMESPACES.contains(&name.as_str()))
}

pub(super) fn node(expr: Node) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

pub(super) fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Node::Call(CallExpr { func_name: function.into(), target: None, args }))
}

pub(super) fn wrap(argument: &mut IdedExpr, function: &str) {
    *argument = call(function, vec![std::mem::take(argument)]);
}

pub(super) fn children_mut(node: &mut Node) -> Vec<&mut IdedExpr> {
    match node {
        Node::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Node::Comprehension(each) => {
            let each = &mut **each;
            vec![&mut each.iter_range, &mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result]
        }
        Node::List(list) => list.elements.iter_mut().collect(),
        Node::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Node::Select(select) => vec![&mut select.operand],
        Node::Ident(_) | Node::Literal(_) | Node::Struct(_) | Node::Unspecified => Vec::new(),
    }
}

/// Whether `variable` is used in any way but as `variable.field`.
pub(super) fn uses_more_than_field(tree: &mut IdedExpr, variable: &str, field: &str) -> bool {
    match &mut tree.expr {
        Node::Ident(name) => name == variable,
        Node::Select(select) if select.field == field && matches!(select.operand.expr, Node::Ident(_)) => false,
        node => children_mut(node).into_iter().any(|child| uses_more_than_field(child, variable, field)),
    }
}

/// Adds each field of `variable` that is named. Returns false if the variable is used in any other way.
pub(super) fn collect_fields(tree: &mut IdedExpr, variable: &str, fields: &mut BTreeSet<String>) -> bool {
    let is_variable = |tree: &IdedExpr| matches!(&tree.expr, Node::Ident(name) if name == variable);
    let named = match &tree.expr {
        Node::Select(select) if is_variable(&select.operand) => Some(select.field.as_str()),
        Node::Call(call) if [op::OPT_SELECT, op::INDEX, op::OPT_INDEX].contains(&call.func_name.as_str()) => {
            match &call.args[..] {
                [parent, IdedExpr { expr: Node::Literal(LiteralValue::String(name)), .. }] if is_variable(parent) => {
                    Some(name.inner())
                }
                _ => None,
            }
        }
        _ => None,
    };
    if let Some(name) = named {
        fields.insert(name.into());
        return true;
    }
    !is_variable(tree) && children_mut(&mut tree.expr).into_iter().all(|child| collect_fields(child, variable, fields))
}
