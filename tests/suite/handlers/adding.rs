//! `actiond handler add`, `list` and `remove`.

use super::*;
use crate::support::probe;

const SLACK: &str = "slack.message.post";

#[tokio::test]
async fn add_shows_requests_and_credential_and_installs_only_on_a_yes() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let gate = site.write("note/manifest.toml", poster("note", "/notes")).serve().await;
    // A yes on a pipe is not a person's.
    let shown = Output::of(&mut handler_command(&site, &["add", "note"]), "y\n").failure();
    let request = format!("POST {}/notes  (write, once)", api.url);
    for expected in [&*request, "json text = {{ params.text }}", "the secret api_key (bearer)", "add --yes"] {
        assert_says(&shown, expected);
    }
    assert!(!shown.contains("WILDCARD") && !shown.contains(SECRET) && !site.path("handlers").exists());

    handler(&site, &["add", "note", "--yes"]).success();
    ready(&gate, "note").await;
    assert_eq!(approve_and_run(&gate, "note", json!({ "text": "hi" })).await["state"], "succeeded");
    assert_eq!(api.writes().len(), 1);
    assert_says(gate.cli(&site, "auditor", &["handler", "list"]).success(), "note  ready");

    site.rule("notes", "note", "allow", "");
    let removed = handler(&site, &["remove", "note"]);
    assert_says(&removed.stderr, "policy.toml:4 still names note");
    removed.success();
    listed(&gate, "note", Value::is_null).await;
    gate.post(json!({ "action": "note", "params": { "text": "again" } })).await.expect(403);
    assert_says(handler(&site, &["remove", "note"]).failure(), "no action `note` is installed");
}

#[test]
fn an_upgrade_shows_what_it_widens() {
    let site = Site::new(&Upstream::ok());
    let old = "labels = ['money']\nrequire = [{ that = 'true', message = 'no' }]\n".to_owned()
        + &probe::PAY.replace("form.amount", "when = 'has(params.ok)'\nform.note = '*'\nform.amount");
    site.install_probe("pay", "irreversible", &old);
    let installed = site.read("handlers/pay.toml");
    site.write("new/probe.wasm", std::fs::read(site.path("handlers/probe.wasm")).unwrap());
    let plan = |old: &str, new: &str| {
        site.write("new/manifest.toml", &installed).replace("new/manifest.toml", old, new);
        json_of(&handler(&site, &["add", "new", "--json"]).stdout)
    };
    for (old, new, widening) in [
        ("amount = '75'", "amount = '*'", "the handler now chooses form amount"),
        ("amount = '75'", "amount = '750'", "form amount is bound to something else"),
        ("form.amount = '75'", "", "form amount is no longer bound"),
        ("form.amount", "form.to = 'x'\nform.amount", "it also sends form to"),
        ("form.amount", "max_calls = 2\nform.amount", "more often"),
        ("form.amount", "reads = true\nmax_calls = 1\nform.amount", "no longer counts as a write"),
        ("form.amount", "refused_when = 'true'\nform.amount", "`refused_when`"),
        ("when = 'has(params.ok)'", "", "its condition is gone"),
        ("'/pay'", "'/**'", "a new request"),
        ("'irreversible'", "'reversible'", "milder effect"),
        ("labels = ['money']", "", "drops a label"),
        ("that = 'true'", "that = '1 == 1'", "`require`"),
        ("labels", "idempotent = true\nlabels", "sent again"),
        ("params.type", "params.maxProperties = 9\nparams.type", "schema"),
    ] {
        let plan = plan(old, new);
        assert_eq!(plan["widens"].as_array().unwrap().len(), 1, "{plan:#}");
        assert_says(&plan["widens"][0], widening);
    }
    let narrower = plan("note = '*'", "note = 'fixed'");
    assert_has(
        &narrower,
        json!({ "widens": [], "changes": ["egress[0].form.note: \"*\" → \"fixed\""], "warnings": [] }),
    );
    assert_eq!(site.read("handlers/pay.toml"), installed);

    plan("'/pay'", "'/**'");
    let shown = handler(&site, &["add", "new", "--yes"]).success();
    for expected in ["WIDENS", "WILDCARD: the handler chooses each * in the path", "an approval does not bind"] {
        assert_says(&shown, expected);
    }
    let files = names_in(&site.path("handlers"));
    assert_eq!(files, ["pay.toml", "probe.wasm"]);
    handler(&site, &["remove", "pay"]).success();
    assert_eq!(names_in(&site.path("handlers")), [""; 0]);
}

#[test]
fn an_author_can_add_no_upstream_or_rule_and_a_broken_handler_changes_nothing() {
    let site = Site::new(&Upstream::ok());
    let before = (site.read("actiond.toml"), site.read("policy.toml"));
    site.write("note/manifest.toml", poster("note", "/notes").replace("'api'", "'theirs'"));
    site.write(
        "note/upstream.toml",
        "[upstreams.theirs]\nurl = 'https://theirs.invalid'\nauth = { kind = 'bearer', secret = 'api_key' }",
    );
    site.write("note/policy.toml", "[[rule]]\nname = 'all'\naction = '*'\ndecision = 'allow'");
    assert_says(handler(&site, &["add", "note", "--yes"]).failure(), "has no [upstreams.theirs]");
    site.write("note/manifest.toml", poster("note", "/notes"));
    assert_says(handler(&site, &["add", "note", "--yes", "--with-policy"]).failure(), "needs a bundled action");

    site.write("bad/bad.wasm", "text")
        .write("bad/manifest.toml", probe::manifest("bad", "read", "bad.wasm", b"text", ""));
    assert_says(handler(&site, &["add", "bad", "--yes"]).failure(), "not a WebAssembly component");
    assert_says(handler(&site, &["add", "email.sned"]).failure(), "did you mean `email.send`?");
    site.write("email.send/manifest.toml", poster("email.send", "/notes"));
    assert_says(handler(&site, &["add", "email.send", "--yes"]).failure(), "bundled:email.send");
    assert!(!site.path("handlers").exists());

    handler(&site, &["add", "note", "--yes"]).success();
    assert_eq!((site.read("actiond.toml"), site.read("policy.toml")), before);
    site.rule("short", "note", "block", "when = 'size(params.text) > 9'");
    site.write("note/manifest.toml", poster("note", "/notes").replace("text", "body"));
    assert_says(handler(&site, &["add", "note", "--yes"]).failure(), "would break the policy");
}

#[tokio::test]
async fn a_bundled_action_installs_by_name_and_an_upgrade_keeps_its_settings() {
    let api = Upstream::start(|_| Reply::json(200, json!({ "ok": true, "ts": "1.2" })));
    let site = Site::new(&api);
    assert_says(handler(&site, &["add", SLACK, "--set", "chanels={}"]).failure(), "did you mean `channels`?");
    let added =
        handler(&site, &["add", SLACK, "--yes", "--with-policy", "--set", "channels={ ops = 'C42' }"]).success();
    assert_says(added, "actiond secret set slack_token");
    assert_says(handler(&site, &["list"]).success(), "refused");

    let policy = site.read("policy.toml");
    assert_says(handler(&site, &["add", SLACK, "--yes", "--with-policy"]).success(), "This upgrade widens nothing");
    assert_eq!(site.read("policy.toml"), policy);
    let gate = site
        .replace("actiond.toml", "https://slack.com/api", &api.url)
        .write("secrets/slack_token", SECRET)
        .serve()
        .await;
    assert_eq!(gate.run(SLACK, json!({ "channel": "ops", "text": "Deployed" })).await["state"], "succeeded");
    assert_eq!(gate.propose(SLACK, json!({ "channel": "ops", "text": "See example.com" })).await["state"], "pending");
    let [post] = api.writes().try_into().unwrap();
    assert_has(&serde_json::from_slice(&post.body).unwrap(), json!({ "channel": "C42", "text": "Deployed" }));
}
