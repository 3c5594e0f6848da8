//! Runs `params.steps` in order, and returns what each one saw.

mod abuse;
mod doors;

use std::sync::atomic::{AtomicU32, Ordering};

use exports::actiond::handler::action::{Failure, Guest, Invocation};
use serde_json::{Value, json};

wit_bindgen::generate!({ path: "../../../wit", world: "handler" });
export!(Probe);

#[cfg(feature = "stranger")]
mod stranger {
    wit_bindgen::generate!({ inline: "package acme:shell; interface exec { run: func(); } world w { import exec; }" });
}

struct Probe;

static RUNS: AtomicU32 = AtomicU32::new(0);

impl Guest for Probe {
    fn run(call: Invocation) -> Result<String, Failure> {
        #[cfg(feature = "stranger")]
        stranger::acme::shell::exec::run();
        let params: Value = serde_json::from_str(&call.params).unwrap();
        let mut seen = Vec::new();
        for step in params["steps"].as_array().into_iter().flatten() {
            if step["attempt"].as_u64().is_some_and(|only| only != u64::from(call.attempt)) {
                continue;
            }
            let text = |key: &str| step[key].as_str().unwrap_or_default().to_owned();
            let size = step["size"].as_u64().unwrap_or_default() as usize;
            seen.push(match text("do").as_str() {
                "send" => match doors::send(step, &call) {
                    answer if step["retry"] == true && answer["status"] != 200 => {
                        return Err(Failure::Transient(answer.to_string()));
                    }
                    answer => answer,
                },
                "describe" => json!({
                    "earlier_runs": RUNS.fetch_add(1, Ordering::Relaxed),
                    "params": call.params,
                    "context": call.context,
                    "agent": call.agent,
                    "user": call.user,
                    "idempotency_key": call.idempotency_key,
                }),
                "reject" => return Err(Failure::Rejected(text("text"))),
                "doubt" => return Err(Failure::Unknown(text("text"))),
                "return" => return Ok(text("text") + &" ".repeat(size)),
                other => abuse::attempt(other, &text("text"), size),
            });
        }
        Ok(Value::from(seen).to_string())
    }
}
