//! The packages in `clients`, as they are installed.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const WEBHOOK_KEY: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";

/// Leads to whichever gate `target` names. It loses the answer to the first proposal of one unit.
async fn lossy_relay(target: Arc<Mutex<String>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let has_lost = Arc::new(Mutex::new(false));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let address = target.lock().replace("http://", "");
            let has_lost = has_lost.clone();
            tokio::spawn(async move {
                let mut gate = TcpStream::connect(address).await?;
                if *has_lost.lock() {
                    return copy_bidirectional(&mut client, &mut gate).await.map(drop);
                }
                let (mut from_client, mut to_client) = client.split();
                let (mut from_gate, mut to_gate) = gate.split();
                let answers = async {
                    let mut chunk = vec![0; 65536];
                    while let count @ 1.. = from_gate.read(&mut chunk).await? {
                        if String::from_utf8_lossy(&chunk[..count]).contains(r#"{"amount":1}"#)
                            && !std::mem::replace(&mut *has_lost.lock(), true)
                        {
                            break;
                        }
                        tokio::io::AsyncWriteExt::write_all(&mut to_client, &chunk[..count]).await?;
                    }
                    Ok(())
                };
                tokio::select! {
                    outcome = answers => outcome,
                    outcome = tokio::io::copy(&mut from_client, &mut to_gate) => outcome.map(drop),
                }
            });
        }
    });
    url
}

async fn outlasts_a_lost_answer_and_a_restart(mut client: Command) {
    let api = Upstream::ok();
    let receiver = Upstream::ok();
    let site = Site::new(&api);
    let params = "params.properties.amount.type = 'integer'\n";
    site.write(
        "handlers/pay.toml",
        no_code("pay", &format!("{params}{}", egress("POST /pay", "json = '{{ params }}'"))),
    );
    site.rule("nothing", "pay", "block", "when = 'has(params.amount) && params.amount == 0'");
    let route = format!(
        "[[notify]]\nname = 'ends'\nevents = ['ended']\nwebhook = {{ url = '{}', secret = 'hook' }}",
        receiver.url
    );
    let gate = site.append("actiond.toml", &route).write("secrets/hook", WEBHOOK_KEY).serve().await;
    gate.post(json!({ "action": "pay", "params": { "amount": 0 } })).await.expect(403);
    receiver.has_writes(1).await;
    let event = receiver.last();
    let headers = ["webhook-id", "webhook-timestamp", "webhook-signature"]
        .map(|name| (name.to_owned(), json!(event.header(name))));
    client.arg(WEBHOOK_KEY).arg(Value::from_iter(headers).to_string()).arg(str::from_utf8(&event.body).unwrap());

    let target = Arc::new(Mutex::new(gate.agent_url.clone()));
    client.env("ACTIOND_URL", lossy_relay(target.clone()).await).env("ACTIOND_TOKEN", "bot");
    let mut process = client.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    assert_eq!(tokio::task::block_in_place(|| lines.next()).unwrap().unwrap(), "waiting");
    drop(gate);
    let gate = site.serve().await;
    *target.lock() = gate.agent_url.clone();
    let pending = Answer::to(gate.as_reviewer("lead", "GET /v1/proposals?state=pending")).await.expect(200);
    gate.approve("lead", &pending["proposals"][0]).await.expect(200);

    let seen: Value = serde_json::from_str(&tokio::task::block_in_place(|| lines.next()).unwrap().unwrap()).unwrap();
    let expected = json!({
        "event": "ended", "forgery": "refused", "refusal": "invalid_params", "blocked": "blocked", "found": ["pay"],
        "cancelled": "cancelled", "early": "pending", "listed": 1, "ended": "succeeded",
        "plans": ["blocked", "pending", "cancelled", "cancelled"], "repeats": [true, true, true],
    });
    assert_eq!(seen, expected);
    assert!(process.wait().unwrap().success());
    assert_eq!(api.writes().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_python_package_outlasts_a_lost_answer_and_a_restart() {
    for mode in ["sync", "async"] {
        let mut client = tools::python("tests/python/package_client.py");
        client.arg(mode);
        outlasts_a_lost_answer_and_a_restart(client).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_typescript_package_outlasts_a_lost_answer_and_a_restart() {
    outlasts_a_lost_answer_and_a_restart(tools::node("package-client.js")).await;
}
