use actiond_sdk::{Call, Result};
use serde_json::{Value, json};

actiond_sdk::handler!(run);

fn sum(value: &Value) -> f64 {
    match value {
        Value::Array(items) => items.iter().map(sum).fold(0.0, |total, it| total + it),
        Value::Object(fields) => fields.values().map(sum).fold(0.0, |total, it| total + it),
        other => other.as_f64().unwrap_or_default(),
    }
}

fn run(call: &Call, params: Value) -> Result<Value> {
    let api = call.upstream("api")?;
    let path = ["items", params["id"].as_str().unwrap_or_default()];
    let request = match params.get("text") {
        Some(text) => api.post(path).json(&json!({ "text": text })),
        None => api.get(path),
    };
    let answer: Value = request.send()?.success()?.json()?;
    Ok(
        json!({ "sum": sum(&answer), "name": answer["name"], "user": call.user, "attempt": call.attempt, "settings": call.settings::<Value>()?, "facts": call.facts::<Value>()? }),
    )
}
