//! The reference MCP servers behind the gate, driven by the official clients.

use std::process::Command;

use super::*;

const TOKEN: &str = "the-token-of-the-wrapped-server";

/// Has a client propose each action and wait for it, while a person denies whatever mentions `forbidden`.
async fn drive(gate: &Gate, mut client: Command, calls: Value) -> Value {
    client.arg(calls.to_string()).env("ACTIOND_URL", &gate.agent_url).env("ACTIOND_TOKEN", "bot");
    let program = tokio::task::spawn_blocking(move || Output::of(&mut client, ""));
    eventually("the client to finish", async || {
        let page = Answer::to(gate.as_reviewer("lead", "GET /v1/proposals?state=pending")).await.expect(200);
        for proposal in page["proposals"].as_array().unwrap() {
            if proposal["params"].to_string().contains("forbidden") {
                gate.review("lead", proposal, "deny", json!({})).await.expect(200);
            } else {
                gate.approve("lead", proposal).await.expect(200);
            }
        }
        program.is_finished().then_some(())
    })
    .await;
    serde_json::from_str(&program.await.unwrap().success()).unwrap()
}

fn clients() -> [Command; 2] {
    [tools::node("mcp-proposer.js"), tools::python("tests/python/mcp_proposer.py")]
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_stateful_reference_server_gets_approved_calls_and_no_others() {
    let site = Site::new(&Upstream::ok());
    // The server has a tool that prints its environment, so it gets none.
    let mut command = tools::node("mcp-everything.js");
    command.arg(site.path("requests.log")).env_clear().env("PATH", std::env::var("PATH").unwrap());
    let server = tools::Server::start(command);
    import(&site, &format!("mcp --as ref --url {} --only echo --only get-sum --read get-sum --yes", server.url));
    let gate = site.serve().await;
    for client in clients() {
        let calls = json!([["ref.get_sum", { "a": 2, "b": 3.5 }], ["ref.echo", { "message": "welcome" }], ["ref.echo", { "message": "forbidden" }]]);
        let ended = drive(&gate, client, calls).await;
        assert_has(&ended, json!([{ "state": "succeeded" }, { "state": "succeeded" }, { "state": "denied" }]));
        assert_says(&ended[0]["result"]["body"]["content"][0]["text"], "5.5");
    }
    assert_eq!(site.read("requests.log").matches("welcome").count(), 2);
    assert!(!site.read("requests.log").contains("forbidden"));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_filesystem_server_is_wrapped_behind_a_token_and_writes_only_what_is_approved() {
    let site = Site::new(&Upstream::ok());
    site.write("files/.keep", "").write("wrap-token", TOKEN);
    let program = repository().join("tests/node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    let mut command = site.command(&["wrap", "--listen", "127.0.0.1:0", "--token-file", "wrap-token", "--", "node"]);
    command.arg(program).arg(site.path("files"));
    let server = tools::Server::start(command);
    let arguments = format!("mcp --as fs --url {} --all --read read_* --yes", server.url);
    let without_token = site.run(&[&["import"], &arguments.split(' ').collect::<Vec<_>>()[..]].concat()).failure();
    assert_says(without_token, "actiond secret set fs_token");
    import(site.write("secrets/fs_token", TOKEN), &arguments);
    let gate = site.serve().await;
    for (client, name) in clients().into_iter().zip(["one", "two"]) {
        let file = site.path(&format!("files/{name}.txt"));
        let calls = json!([
            ["fs.write_file", { "path": file, "content": "hello" }],
            ["fs.write_file", { "path": file, "content": "forbidden" }],
            ["fs.read_text_file", { "path": file }],
        ]);
        let ended = drive(&gate, client, calls).await;
        assert_has(
            &ended,
            json!([{ "state": "succeeded" }, { "state": "denied" }, { "result": { "body": { "content": [{ "text": "hello" }] } } }]),
        );
        assert_eq!(std::fs::read_to_string(file).unwrap(), "hello");
    }
    let ping = || {
        gate.http.post(&server.url).bearer_auth(TOKEN).json(&json!({ "jsonrpc": "2.0", "id": "a", "method": "ping" }))
    };
    assert_eq!(Answer::to(ping()).await.expect(200)["id"], "a");
    Answer::to(ping().header("origin", "http://localhost")).await.expect(403);
}

#[test]
fn wrap_takes_only_a_loopback_address_and_says_when_its_server_stops() {
    let wrap = |address| Site::empty().run(&["wrap", "--listen", address, "--", "true"]).failure();
    assert_says(wrap("192.0.2.1:8790"), "takes a loopback address");
    let said = wrap("127.0.0.1:0");
    assert!(said.contains("has stopped") || said.contains("did not answer as an MCP server"), "{said}");
}
