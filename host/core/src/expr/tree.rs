//! Walking the tree of an expression.

use cel::common::ast::{EntryExpr, Expr as Node, IdedExpr};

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
