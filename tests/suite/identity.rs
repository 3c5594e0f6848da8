//! Access tokens from a real OpenID provider, and acting for a user.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::support::probe::{PAY, pay, steps};
use crate::support::*;

const RESOURCE: &str = "https://gate.test/mcp";

struct Issuer(tools::Server);

impl Issuer {
    fn start() -> Self {
        let client = |id| json!({ "client_id": id, "client_secret": "s", "grant_types": ["client_credentials"], "response_types": [], "redirect_uris": [] });
        let mut command = tools::node("oidc-provider.js");
        command.arg(json!({ "clients": [client("copilot"), client("stranger")] }).to_string());
        Self(tools::Server::start(command))
    }

    /// `form` adds to, or replaces, the fields of a sound request.
    async fn token(&self, gate: &Gate, client: &str, form: &[(&str, &str)]) -> String {
        let sound = [("grant_type", "client_credentials"), ("resource", RESOURCE), ("scope", "propose")];
        let fields: std::collections::BTreeMap<_, _> = sound.iter().chain(form).copied().collect();
        let request = gate.http.post(format!("{}/token", self.0.url)).basic_auth(client, Some("s"));
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let answer =
            Answer::to(request.body(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()))
                .await;
        answer.expect(200)["access_token"].as_str().unwrap().into()
    }

    fn trusted_by(&self, site: &Site, rest: &str) {
        let oauth = format!("[oauth]\nissuer = '{}'\nresource = '{RESOURCE}'\nleeway = '1ms'\n{rest}", self.0.url);
        site.append("actiond.toml", &format!("[agents.assistant]\noauth_clients = ['copilot']\n{oauth}"));
    }
}

async fn list_actions(gate: &Gate, token: &str) -> Answer {
    Answer::to(gate.as_agent(token, "GET /v1/actions")).await
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_token_with_the_wrong_audience_issuer_algorithm_expiry_scope_or_client_is_refused() {
    let (issuer, other, site) = (Issuer::start(), Issuer::start(), Site::new(&Upstream::ok()));
    issuer.trusted_by(&site, "algorithms = ['RS256']\nscope = 'propose'");
    let gate = site.serve().await;
    let (sound, brief) =
        (issuer.token(&gate, "copilot", &[]).await, issuer.token(&gate, "copilot", &[("ttl", "1")]).await);
    list_actions(&gate, &sound).await.expect(200);
    let parts: Vec<_> = sound.split('.').collect();
    let under = |header: Value| format!("{}.{}.{}", URL_SAFE_NO_PAD.encode(header.to_string()), parts[1], parts[2]);
    for (token, expected) in [
        (issuer.token(&gate, "copilot", &[("resource", "https://other.test")]).await, "another audience"),
        (issuer.token(&gate, "copilot", &[("alg", "ES256")]).await, "algorithm is not accepted"),
        (issuer.token(&gate, "stranger", &[]).await, "no agent lists"),
        (other.token(&gate, "copilot", &[]).await, "none of the issuer's keys"),
        (format!("{}.{}.{}", parts[0], brief.split('.').nth(1).unwrap(), parts[2]), "none of the issuer's keys"),
        (under(json!({ "alg": "none" })), "known algorithm"),
        (under(json!({ "alg": "HS256" })), "algorithm is not accepted"),
    ] {
        assert_says(list_actions(&gate, &token).await.problem(401, "unauthorized"), expected);
    }
    eventually("expiry", async || {
        list_actions(&gate, &brief).await.json.to_string().contains("has expired").then_some(())
    })
    .await;
    let unscoped = list_actions(&gate, &issuer.token(&gate, "copilot", &[("scope", "")]).await).await;
    assert_says(unscoped.headers["www-authenticate"].to_str().unwrap(), "insufficient_scope");
    unscoped.problem(403, "forbidden");
    Answer::to(gate.as_reviewer(&sound, "GET /v1/proposals")).await.problem(401, "unauthorized");

    // The right keys do not make up for the wrong `iss`.
    let moved = format!("issuer = 'https://issuer.test'\njwks_url = '{}/jwks'", issuer.0.url);
    site.replace("actiond.toml", &format!("issuer = '{}'", issuer.0.url), &moved);
    gate.reload().await.expect(200);
    assert_says(list_actions(&gate, &sound).await.problem(401, "unauthorized"), "another issuer");
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn clients_are_led_to_the_issuer_and_its_keys_can_rotate() {
    let (issuer, site) = (Issuer::start(), Site::new(&Upstream::ok()));
    issuer.trusted_by(&site, "");
    let gate = site.serve().await;
    let challenge = Answer::to(gate.http.post(format!("{}/mcp", gate.agent_url))).await;
    assert_eq!(
        challenge.headers["www-authenticate"],
        r#"Bearer resource_metadata="https://gate.test/.well-known/oauth-protected-resource/mcp""#
    );
    let metadata =
        Answer::to(gate.http.get(format!("{}/.well-known/oauth-protected-resource/mcp", gate.agent_url))).await;
    assert_has(&metadata.expect(200), json!({ "resource": RESOURCE, "authorization_servers": [issuer.0.url] }));

    let old = issuer.token(&gate, "copilot", &[("alg", "ES256")]).await;
    list_actions(&gate, &old).await.expect(200);
    gate.http.post(format!("{}/rotate", issuer.0.url)).send().await.unwrap();
    let new = issuer.token(&gate, "copilot", &[]).await;
    eventually("the new key", async || (list_actions(&gate, &new).await.status == 200).then_some(())).await;
    list_actions(&gate, &old).await.problem(401, "unauthorized");
    list_actions(&gate, "bot").await.expect(200);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_client_that_hangs_up_does_not_stop_the_keys_being_fetched() {
    let (issuer, site) = (Issuer::start(), Site::new(&Upstream::ok()));
    let gate = site.serve().await;
    let keys = Answer::to(gate.http.get(format!("{}/jwks", issuer.0.url))).await.expect(200);
    let slow = Upstream::start(move |_| Reply::json(200, keys.clone()).held());
    issuer.trusted_by(&site, &format!("jwks_url = '{}'", slow.url));
    gate.reload().await.expect(200);
    let token = issuer.token(&gate, "copilot", &[]).await;
    tokio::select! {
        _ = list_actions(&gate, &token) => panic!("it was answered without the keys"),
        () = eventually("the fetch", async || (slow.count() == 1).then_some(())) => {}
    }
    list_actions(&gate, "bot").await.expect(200);
    slow.release();
    list_actions(&gate, &token).await.expect(200);
    assert_eq!(slow.count(), 1);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_persons_token_that_lacks_the_user_claim_is_refused_unless_that_is_optional() {
    let (issuer, site) = (Issuer::start(), Site::new(&Upstream::ok()));
    issuer.trusted_by(&site, "user_claim = 'user'");
    let gate = site.serve().await;
    let nameless = issuer.token(&gate, "copilot", &[("sub", "42")]).await;
    assert_says(list_actions(&gate, &nameless).await.problem(401, "unauthorized"), "lacks the claim `user`");
    list_actions(&gate, &issuer.token(&gate, "copilot", &[("sub", "42"), ("user", "clerk")]).await).await.expect(200);
    site.set("oauth", "user_optional = true");
    gate.reload().await.expect(200);
    list_actions(&gate, &nameless).await.expect(200);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_user_reaches_policy_approver_audit_and_handler_and_selects_the_secret() {
    let (issuer, api) = (Issuer::start(), Upstream::ok());
    let site = Site::new(&api);
    issuer.trusted_by(&site, "user_claim = 'user'");
    site.set("upstreams.api", "per_user = true").probe("pay", PAY).rule(
        "interns",
        "pay",
        "block",
        "when = \"user == 'intern'\"",
    );
    Output::of(&mut site.command(&["secret", "set", "api_key", "--user", "idp|clerk@example.test"]), "clerks-own")
        .success();
    let gate = site.serve().await;
    let propose = async |user: &str| {
        let token = issuer.token(&gate, "copilot", &[("user", user)]).await;
        let body = json!({ "action": "pay", "params": steps([json!({ "do": "describe" }), pay("send")]), "idempotency_key": "k" });
        let proposal = Answer::to(gate.as_agent(&token, "POST /v1/proposals").json(&body)).await.json;
        (gate.ended(&proposal).await, token)
    };
    assert_has(&propose("intern").await.0, json!({ "state": "blocked", "decision": { "rule": "interns" } }));
    for user in ["newcomer", "../api_key", ""] {
        assert_has(&propose(user).await.0, json!({ "state": "failed", "error": { "code": "credential_unavailable" } }));
    }
    assert_eq!(api.connections(), 0);

    let (ended, token) = propose("idp|clerk@example.test").await;
    let who = json!({ "agent": "assistant", "user": "idp|clerk@example.test" });
    [&ended, &ended["result"][0]].into_iter().for_each(|seen| assert_has(seen, who.clone()));
    let [sent] = api.seen().try_into().unwrap();
    assert_eq!(sent.header("authorization"), "Bearer clerks-own");
    assert!(!format!("{sent:?}{}{ended}", gate.log()).contains(&token));
    let entry = site.sql_value("SELECT entry FROM audit WHERE proposal_id = ?1 ORDER BY seq", &[id(&ended)]);
    assert_says(entry, "idp|clerk@example.test");
    let (_, someone_else) = propose("newcomer").await;
    Answer::to(gate.as_agent(&someone_else, &format!("GET /v1/proposals/{}", id(&ended))))
        .await
        .problem(404, "not_found");
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn policy_sees_the_listed_claims_and_no_others() {
    let api = Upstream::ok();
    let issuer = Issuer::start();
    let site = Site::new(&api);
    issuer.trusted_by(&site, "claims = ['scope']");
    site.write("handlers/a.toml", no_code("a", &egress("POST /", "")));
    site.rule("scoped", "a", "allow", "when = \"claims.?scope.orValue('') == 'propose' && size(claims) == 1\"");
    let gate = site.serve().await;
    for (token, state) in [(issuer.token(&gate, "copilot", &[]).await, "succeeded"), ("bot".into(), "pending")] {
        let proposal =
            Answer::to(gate.as_agent(&token, "POST /v1/proposals").json(&json!({ "action": "a" }))).await.expect(202);
        gate.reaches(&proposal, state).await;
    }
    assert_eq!(api.count(), 1);
    site.rule("misspelt", "a", "block", "when = 'has(claims.scopes)'");
    assert_says(site.run(&["check"]).failure(), "`scopes` is not among the `claims` of [oauth]");
}
