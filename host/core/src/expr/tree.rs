//! Walking and building the tree of an expression.

use cel::common::ast::{CallExpr, EntryExpr, Expr as Node, IdedExpr};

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

/// Whether `variable` is used in any way but to select a field other than `field`.
pub(super) fn may_read_field(tree: &mut IdedExpr, variable: &str, field: &str) -> bool {
    match &mut tree.expr {
        Node::Ident(name) => name == variable,
        Node::Select(select) if select.field != field && matches!(select.operand.expr, Node::Ident(_)) => false,
        node => children_mut(node).into_iter().any(|child| may_read_field(child, variable, field)),
    }
}
