//! Which parameters an expression reads.

use cel::common::ast::{Expr as Node, IdedExpr, LiteralValue, operators as op};

use super::Expr;
use super::tree::children_mut;

/// The names that lead from `params` to a value. It passes through lists.
pub(crate) type ParamPath = Vec<String>;

impl Expr {
    /// Each as far as the expression spells it out. Asking whether a parameter is there reads nothing.
    pub(crate) fn param_paths(&self) -> Vec<ParamPath> {
        let mut paths = Vec::new();
        collect(&mut self.tree.clone(), &mut paths);
        paths
    }

    /// Whether it gives a parameter, or all of them, as they are.
    pub(crate) fn is_plain_param(&self) -> bool {
        path_of(&self.tree).is_some()
    }

    /// The parameters that it hands to `base64.decode`.
    pub(crate) fn decoded_params(&self) -> Vec<ParamPath> {
        let mut paths = Vec::new();
        each_base64_call(&mut self.tree.clone(), "decode", &mut |argument| paths.extend(path_of(argument)));
        paths
    }

    pub(crate) fn encodes_base64(&self) -> bool {
        let mut encodes = false;
        each_base64_call(&mut self.tree.clone(), "encode", &mut |_| encodes = true);
        encodes
    }
}

fn path_of(tree: &IdedExpr) -> Option<ParamPath> {
    let (parent, name) = match &tree.expr {
        Node::Ident(name) if name == "params" => return Some(Vec::new()),
        Node::Select(select) if !select.test => (&*select.operand, Some(select.field.clone())),
        Node::Call(call) if [op::OPT_SELECT, op::INDEX, op::OPT_INDEX].contains(&call.func_name.as_str()) => {
            match &call.args.get(1)?.expr {
                Node::Literal(LiteralValue::String(name)) => (&call.args[0], Some(name.inner().to_owned())),
                Node::Literal(LiteralValue::Int(_)) => (&call.args[0], None),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(path_of(parent)?.into_iter().chain(name).collect())
}

fn collect(tree: &mut IdedExpr, paths: &mut Vec<ParamPath>) {
    if matches!(&tree.expr, Node::Select(select) if select.test && path_of(&select.operand).is_some()) {
        return;
    }
    match path_of(tree) {
        Some(path) => paths.push(path),
        None => children_mut(&mut tree.expr).into_iter().for_each(|child| collect(child, paths)),
    }
}

fn each_base64_call(tree: &mut IdedExpr, function: &str, visit: &mut dyn FnMut(&IdedExpr)) {
    if let Node::Call(call) = &tree.expr
        && call.func_name == function
        && let [argument] = &call.args[..]
    {
        visit(argument);
    }
    children_mut(&mut tree.expr).into_iter().for_each(|child| each_base64_call(child, function, visit));
}
