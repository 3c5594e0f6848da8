//! The CEL environment: its extensions, and the functions that actiond adds.

use std::sync::{Arc, LazyLock};

use cel::common::types::{CelString, INT_TYPE, STRING_TYPE};
use cel::common::value::CowVal;
use cel::objects::OptionalValue;
use cel::{Context, DeclarationError, Env, ExecutionError, Value};

use super::error::refusal;
use super::meter::spend;
use super::values::{BYTES_PER_STEP, VALUE_STEPS};
use crate::escaping::Spot;

pub(super) const ESCAPE: &str = "@escape";
/// An author's word that a value is markup, to be written into a body as it is.
pub(super) const RAW: &str = "raw";

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the string extension is declared once");
    env.add_extension(cel::extensions::lists).expect("the list extension is declared once");
    env.add_extension(cel::extensions::encoders).expect("the base64 extension is declared once");
    env.add_extension(cel::extensions::math).expect("the math extension is declared once");
    declare_conveniences(&mut env).expect("the extensions lack these");
    super::patterns::declare(&mut env);
    super::prices::declare(&mut env);
    Arc::new(env)
});

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut root = Context::with_env(ENV.clone());
    root.add_function("money", money).expect("`money` is ours");
    root.add_function("segments", segments).expect("`segments` is ours");
    root.add_function("joined", joined).expect("`joined` is ours");
    root.add_function("merged", merged).expect("`merged` is ours");
    root.add_function(RAW, |value: Value| Ok::<_, ExecutionError>(value)).expect("`raw` is ours");
    root.add_function(ESCAPE, escape).expect("the name is ours");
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
    let text = crate::money::format(amount, &currency);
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

/// A list as one text, from which it can be told again. An empty optional stays one.
fn joined(list: Value, separator: Arc<String>) -> Result<Value, ExecutionError> {
    let items = match (&list, <&OptionalValue>::try_from(&list).ok()) {
        (Value::List(items), _) => items,
        (_, Some(optional)) => return optional.value().map_or(Ok(list.clone()), |it| joined(it.clone(), separator)),
        _ => return Err(refusal("`joined` takes a list")),
    };
    spend(items.len() as u64 * (1 + separator.len() as u64 / BYTES_PER_STEP));
    let text = |item: &Value| match item {
        Value::String(text) => Some(text.to_string()),
        Value::Int(number) => Some(number.to_string()),
        Value::Float(number) => crate::json::scalar_text(&crate::json::number(*number)?),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    };
    let texts: Option<Vec<_>> = items.iter().map(|item| text(item).filter(|text| !text.is_empty())).collect();
    let texts = texts.ok_or_else(|| refusal("each item of the list must be text or a number, and not empty"))?;
    let whole = texts.join(&separator);
    if !texts.is_empty() && !whole.split(separator.as_str()).eq(&texts) {
        return Err(refusal("an item of the list holds the separator, so it would be read as two"));
    }
    Ok(whole.into())
}

/// What a JSON merge patch (RFC 7386) makes of a value. An empty optional stays one.
fn merged(target: Value, patch: Value) -> Result<Value, ExecutionError> {
    if let Ok(optional) = <&OptionalValue>::try_from(&patch) {
        return optional.value().map_or(Ok(patch.clone()), |patch| merged(target, patch.clone()));
    }
    let Value::Map(changes) = &patch else { return Ok(patch) };
    let mut fields = if let Value::Map(fields) = &target { (*fields.map).clone() } else { Default::default() };
    spend((fields.len() + changes.map.len()) as u64 * 4 * VALUE_STEPS);
    for (key, change) in changes.map.iter() {
        let before = fields.remove(key).unwrap_or(Value::Null);
        if *change != Value::Null {
            fields.insert(key.clone(), merged(before, change.clone())?);
        }
    }
    Ok(Value::Map(cel::objects::Map { map: Arc::new(fields) }))
}

/// Escapes each string in the value. Numbers and booleans hold no markup.
fn escape(value: Value, spot: i64, by_hand: bool) -> Result<Value, ExecutionError> {
    match &value {
        Value::String(text) => {
            let escaped = Spot::ALL[spot as usize].escape(text, by_hand);
            escaped.map(Value::from).map_err(refusal)
        }
        Value::List(items) => {
            let items = items.iter().map(|item| escape(item.clone(), spot, by_hand));
            Ok(Value::List(Arc::new(items.collect::<Result<_, _>>()?)))
        }
        Value::Map(_) | Value::Bytes(_) => Err(refusal("a table or bytes cannot stand in text")),
        other => match <&OptionalValue>::try_from(other).ok().and_then(OptionalValue::value) {
            Some(inner) => Ok(Value::Opaque(Arc::new(OptionalValue::of(escape(inner.clone(), spot, by_hand)?)))),
            None => Ok(value),
        },
    }
}

/// CEL's own extensions lack these: base64 takes only bytes, and rounding only a double.
fn declare_conveniences(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload("base64.encode", "base64_encode_string", vec![STRING_TYPE], |args| {
        let text = args[0].downcast_ref::<CelString>().map_or("", |text| text.inner());
        Ok(CowVal::owned(CelString::from(crate::binary::to_base64(text.as_bytes()))))
    })?;
    for name in ["math.ceil", "math.floor", "math.round", "math.trunc"] {
        env.add_overload(name, &format!("{name}_int"), vec![INT_TYPE], |mut args| Ok(args.swap_remove(0)))?;
    }
    Ok(())
}
