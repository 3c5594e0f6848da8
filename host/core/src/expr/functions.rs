//! The CEL environment: its extensions, and the functions that actiond adds.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, Value};

use super::meter::spend;
use super::values::VALUE_STEPS;

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the string extension is declared once");
    env.add_extension(cel::extensions::lists).expect("the list extension is declared once");
    super::patterns::declare(&mut env);
    super::prices::declare(&mut env);
    Arc::new(env)
});

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut root = Context::with_env(ENV.clone());
    root.add_function("money", money).expect("`money` is ours");
    root.add_function("segments", segments).expect("`segments` is ours");
    super::numbers::declare(&mut root);
    root
});

pub(super) fn root() -> &'static Context<'static, 'static> {
    &ROOT
}

pub(super) fn parser() -> cel::parser::Parser {
    ENV.parser().enable_optional_syntax(true).max_recursion_depth(32)
}

fn money(amount: i64, currency: Arc<String>) -> Result<Value, ExecutionError> {
    let text = super::money::format(amount, &currency);
    text.map(Value::from).ok_or_else(|| ExecutionError::function_error("money", "a currency is three letters"))
}

fn segments(path: Value) -> Result<Value, ExecutionError> {
    match path {
        Value::String(text) => {
            spend(text.matches('/').count() as u64 * 4 * VALUE_STEPS);
            Ok(Value::List(Arc::new(text.split('/').map(Value::from).collect())))
        }
        Value::List(_) => Ok(path),
        _ => Err(ExecutionError::function_error("segments", "expected a string or a list")),
    }
}
