//! The CEL environment: its extensions, and the functions that actiond adds.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{Expr as Node, IdedExpr, LiteralValue};
use cel::{Context, Env, ExecutionError, Value};
use parking_lot::RwLock;
use regex::Regex;

use super::error::SyntaxError;
use super::tree::children_mut;

/// `matches` with a literal pattern is renamed to this. CEL's own compiles the pattern on each call.
pub(super) const PRECOMPILED_MATCHES: &str = "@matches";

/// Holds only patterns written in the operator's files, so an agent cannot grow it.
static PATTERNS: LazyLock<RwLock<HashMap<String, Regex>>> = LazyLock::new(RwLock::default);

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the string extension is declared once");
    env.add_extension(cel::extensions::lists).expect("the list extension is declared once");
    Arc::new(env)
});

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut root = Context::with_env(ENV.clone());
    root.add_function("money", money).expect("`money` is ours");
    root.add_function("segments", segments).expect("`segments` is ours");
    root.add_function(PRECOMPILED_MATCHES, matches).expect("`@matches` is ours");
    super::numbers::declare(&mut root);
    root
});

pub(super) fn root() -> &'static Context<'static, 'static> {
    &ROOT
}

pub(super) fn parser() -> cel::parser::Parser {
    ENV.parser().enable_optional_syntax(true).max_recursion_depth(32)
}

pub(super) fn precompile_patterns(tree: &mut IdedExpr) -> Result<(), SyntaxError> {
    if let Node::Call(call) = &mut tree.expr
        && call.func_name == "matches"
        && call.args.len() + usize::from(call.target.is_some()) == 2
        && let Some(Node::Literal(LiteralValue::String(pattern))) = call.args.last().map(|arg| &arg.expr)
    {
        let pattern = pattern.inner();
        let regex = Regex::new(pattern).map_err(|cause| SyntaxError::Pattern { pattern: pattern.into(), cause })?;
        PATTERNS.write().insert(pattern.to_owned(), regex);
        call.func_name = PRECOMPILED_MATCHES.into();
        call.args.splice(..0, call.target.take().map(|target| *target));
    }
    children_mut(&mut tree.expr).into_iter().try_for_each(precompile_patterns)
}

fn matches(text: Arc<String>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    let found = PATTERNS.read().get(&*pattern).map(|regex| regex.is_match(&text));
    found.ok_or_else(|| ExecutionError::function_error("matches", "the pattern was not compiled"))
}

fn money(amount: i64, currency: Arc<String>) -> Result<Value, ExecutionError> {
    let text = super::money::format(amount, &currency);
    text.map(Value::from).ok_or_else(|| ExecutionError::function_error("money", "a currency is three letters"))
}

fn segments(path: Value) -> Result<Value, ExecutionError> {
    match path {
        Value::String(text) => Ok(Value::List(Arc::new(text.split('/').map(Value::from).collect()))),
        Value::List(_) => Ok(path),
        _ => Err(ExecutionError::function_error("segments", "expected a string or a list")),
    }
}
