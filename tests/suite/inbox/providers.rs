//! The recipes in `docs/identity-providers.md`, against a stand-in that signs tokens of each provider's shape.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;

use super::Visit;
use super::sign_on::try_sign_on;
use crate::support::*;

const PERSON: &str = "treasurer@example.com";
const RESOURCE: &str = "https://gate.example.com/mcp";

static KEY: LazyLock<EncodingKey> = LazyLock::new(|| {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    EncodingKey::from_rsa_pem(pair.serialize_pem().as_bytes()).unwrap()
});

fn sign(issuer: &str, mut claims: Value) -> String {
    let now = jsonwebtoken::get_current_timestamp();
    claims["iss"] = issuer.into();
    claims["iat"] = now.into();
    claims["exp"] = (now + 600).into();
    let header = Header { kid: Some("only".into()), ..Header::new(Algorithm::RS256) };
    jsonwebtoken::encode(&header, &claims, &KEY).unwrap()
}

/// It signs on whoever asks, with `claims`. The nonce travels in the code.
fn answer(seen: &Seen, issuer: &str, claims: &Value) -> Reply {
    let origin = format!("http://{}", seen.header("host"));
    let (path, query) = seen.path.split_once('?').unwrap_or((&seen.path, ""));
    let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    match path {
        "/keys" => {
            let mut key = json!(Jwk::from_encoding_key(&KEY, Algorithm::RS256).unwrap());
            key["kid"] = "only".into();
            Reply::json(200, json!({ "keys": [key] }))
        }
        "/authorize" => {
            let back = format!("{}?state={}&code={}", query["redirect_uri"], query["state"], query["nonce"]);
            Reply::json(302, json!({})).with("location", back)
        }
        "/token" if claims.get("error").is_some() => Reply::json(400, claims.clone()),
        "/token" => {
            let mut claims = claims.clone();
            claims["nonce"] = seen.form()["code"].clone().into();
            Reply::json(
                200,
                json!({ "access_token": "opaque", "token_type": "Bearer", "id_token": sign(issuer, claims) }),
            )
        }
        _ => Reply::json(
            200,
            json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "jwks_uri": format!("{origin}/keys"),
                "response_types_supported": ["code"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": ["RS256"],
            }),
        ),
    }
}

/// A gate with one recipe, whose issuer's host is replaced by the stand-in's.
struct Recipe {
    gate: Gate,
    site: Site,
    issuer: String,
    id_token: Arc<Mutex<Value>>,
}

impl Recipe {
    async fn of(provider: &str) -> Self {
        let page = std::fs::read_to_string(repository().join("docs/identity-providers.md")).unwrap();
        let section = page.split_once(&format!("## {provider}\n")).unwrap().1;
        let settings = section.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
        let found = regex::Regex::new(r#"issuer = "(https://[^/"]+)([^"]*)""#).unwrap().captures(settings).unwrap();

        let id_token = Arc::new(Mutex::new(Value::Null));
        let (claims, path) = (id_token.clone(), found[2].to_owned());
        let stand_in =
            Upstream::start(move |seen| answer(seen, &format!("http://{}{path}", seen.header("host")), &claims.lock()));
        let site = Site::new(&stand_in);
        site.append("actiond.toml", &settings.replace(&found[1], &stand_in.url)).write("secrets/sso_secret", "s3cret");
        if settings.contains("[oauth]") {
            site.append("actiond.toml", "[agents.assistant]\noauth_clients = ['copilot']");
        }
        site.write("handlers/pay.toml", no_code("pay", &egress("POST /pay", "")));
        site.rule("pay", "pay", "escalate", "approvers = ['finance']\nquorum = 2");
        assert!(!site.run(&["check"]).success().contains("approve their own"));
        Self { gate: site.serve().await, site, issuer: format!("{}{}", stand_in.url, &found[2]), id_token }
    }

    async fn sign_on(&self, claims: &Value) -> Result<Visit<'_>, Value> {
        *self.id_token.lock() = claims.clone();
        try_sign_on(&self.gate, "").await
    }

    /// The person is told why, and so is the log.
    async fn turns_away(&self, claims: &Value, why: &str) {
        assert_says(self.sign_on(claims).await.err().unwrap(), why);
        eventually(why, async || {
            self.gate.events("single sign-on failed").into_iter().find(|line| line.to_string().contains(why))
        })
        .await;
    }

    async fn propose(&self, claims: &Value) -> Answer {
        let request = self.gate.as_agent(&sign(&self.issuer, claims.clone()), "POST /v1/proposals");
        Answer::to(request.json(&json!({ "action": "pay" }))).await
    }

    /// The person can approve a machine's proposal, and not their own agent's.
    async fn works(&self, name: &str, id_token: &Value, delegated: &Value, machine: &Value) {
        let person = self.sign_on(id_token).await.unwrap();
        let own = self.propose(delegated).await.expect(202);
        assert_has(&own, json!({ "agent": "assistant", "user": name }));
        assert_says(person.approve(&own).await.expect(403), "the agent acts for you");
        let machines = self.propose(machine).await.expect(202);
        assert_has(&machines, json!({ "agent": "assistant", "user": null }));
        person.approve(&machines).await.expect(303);
        assert_eq!(self.gate.show(&machines).await["approvals"][0]["approved_by"], json!([name]));
    }
}

/// `claims` with some replaced. A null takes one out.
fn but(claims: &Value, changes: Value) -> Value {
    let mut claims = claims.as_object().unwrap().clone();
    claims.extend(changes.as_object().unwrap().clone());
    claims.retain(|_, value| !value.is_null());
    claims.into()
}

#[tokio::test]
async fn entra() {
    let recipe = Recipe::of("Entra").await;
    let person = json!({ "aud": "CLIENT_ID", "sub": "for-this-app", "oid": "o-1", "email": PERSON, "xms_edov": true, "roles": ["finance"] });
    let delegated = but(&person, json!({ "sub": "for-another-app", "azp": "copilot", "scp": "propose" }));
    let machine = json!({ "aud": "CLIENT_ID", "sub": "o-2", "oid": "o-2", "azp": "copilot", "roles": ["propose.all"] });
    recipe.works(PERSON, &person, &delegated, &machine).await;

    recipe.turns_away(&but(&person, json!({ "xms_edov": null })), "xms_edov").await;
    recipe
        .turns_away(&but(&person, json!({ "roles": null, "_claim_names": { "roles": "src1" } })), "too many groups")
        .await;
    recipe
        .turns_away(
            &json!({ "error": "invalid_client", "error_description": "AADSTS7000215: s3cret is wrong" }),
            "AADSTS7000215",
        )
        .await;
    assert!(!recipe.gate.log().contains("s3cret"));
    recipe.propose(&but(&delegated, json!({ "scp": "other", "roles": ["propose"] }))).await.problem(403, "forbidden");
    recipe.propose(&but(&delegated, json!({ "xms_edov": false }))).await.problem(401, "unauthorized");

    recipe.site.replace("actiond.toml", r#"audience = "CLIENT_ID""#, r#"audience = "api://CLIENT_ID""#);
    recipe.gate.reload().await.expect(200);
    recipe
        .propose(&but(&delegated, json!({ "aud": "api://CLIENT_ID", "azp": null, "appid": "copilot" })))
        .await
        .expect(202);
}

#[tokio::test]
async fn okta() {
    let recipe = Recipe::of("Okta").await;
    let person = json!({ "aud": "CLIENT_ID", "sub": "00u1", "email": PERSON, "email_verified": true, "groups": ["Everyone", "finance"] });
    let machine = json!({ "aud": "api://default", "sub": "copilot", "cid": "copilot", "scp": ["propose"] });
    let delegated = but(&machine, json!({ "sub": PERSON, "uid": "00u1", "email": PERSON }));
    recipe.works(PERSON, &person, &delegated, &machine).await;
    recipe.turns_away(&but(&person, json!({ "groups": ["Everyone"] })), "in no group").await;
    recipe.propose(&but(&machine, json!({ "scp": ["openid"] }))).await.problem(403, "forbidden");

    let own_accounts =
        "kind = 'oauth2_user', client_id = 'a', authorize_url = 'http://127.0.0.1:1', token_url = 'http://127.0.0.1:1'";
    recipe.site.replace("actiond.toml", "kind = 'bearer'", own_accounts);
    recipe.gate.reload().await.expect(200);
    assert_says(recipe.propose(&delegated).await.problem(401, "unauthorized"), "email_verified");
    recipe.propose(&but(&delegated, json!({ "email_verified": true }))).await.problem(409, "not_connected");
}

#[tokio::test]
async fn auth0() {
    let recipe = Recipe::of("Auth0").await;
    let person = json!({
        "aud": "CLIENT_ID", "sub": "auth0|1", "email": PERSON, "email_verified": "true",
        "updated_at": "2026-01-31T09:30:00.000Z", "https://gate.example.com/roles": ["finance"],
    });
    let machine = json!({ "aud": RESOURCE, "sub": "copilot@clients", "azp": "copilot", "gty": "client-credentials", "scope": "propose" });
    let delegated = json!({ "aud": [RESOURCE, "https://example.auth0.com/userinfo"], "sub": "auth0|1", "azp": "copilot", "email": PERSON, "scope": "openid propose" });
    recipe.works(PERSON, &person, &delegated, &machine).await;
    recipe.turns_away(&but(&person, json!({ "email_verified": "false" })), "has not verified").await;
}

#[tokio::test]
async fn google() {
    let recipe = Recipe::of("Google").await;
    let person = json!({ "aud": "CLIENT_ID", "azp": "CLIENT_ID", "sub": "1017", "email": PERSON, "email_verified": true, "hd": "example.com" });
    let proposal = recipe.gate.propose("pay", json!({})).await;
    recipe.sign_on(&person).await.unwrap().approve(&proposal).await.expect(303);
    assert_eq!(recipe.gate.show(&proposal).await["approvals"][0]["approved_by"], json!([PERSON]));
    recipe.turns_away(&but(&person, json!({ "hd": null })), "the claim `hd`").await;
    recipe
        .turns_away(&but(&person, json!({ "email": "intern@example.com", "groups": ["finance"] })), "[sso.members]")
        .await;
}

#[tokio::test]
async fn keycloak() {
    let recipe = Recipe::of("Keycloak").await;
    let person = json!({ "aud": "CLIENT_ID", "sub": "k-1", "email": PERSON, "email_verified": true, "realm_access": { "roles": ["finance"] } });
    let delegated = but(&person, json!({ "aud": [RESOURCE, "account"], "azp": "copilot", "scope": "email propose" }));
    let account = json!({ "sub": "k-2", "email": null, "email_verified": false, "client_id": "copilot", "preferred_username": "service-account-copilot" });
    recipe.works(PERSON, &person, &delegated, &but(&delegated, account)).await;
    let posing = json!({ "client_id": "copilot", "preferred_username": "service-account-copilot" });
    assert_eq!(recipe.propose(&but(&delegated, posing)).await.expect(202)["user"], PERSON);
}

#[tokio::test]
async fn zitadel() {
    const ROLES: &str = "urn:zitadel:iam:org:project:roles";
    const OWNER: &str = "urn:zitadel:iam:user:resourceowner:id";
    let recipe = Recipe::of("Zitadel").await;
    let person = json!({ "aud": ["CLIENT_ID", "PROJECT_ID"], "azp": "CLIENT_ID", "sub": "2751", OWNER: "ORGANIZATION_ID", ROLES: { "finance": { "1": "example.com" } } });
    let delegated = json!({ "aud": ["copilot", "PROJECT_ID"], "sub": "2751", "client_id": "copilot" });
    recipe.works("2751", &person, &delegated, &but(&delegated, json!({ "sub": "copilot" }))).await;
    recipe.turns_away(&but(&person, json!({ "azp": "copilot" })), "is not this client").await;
    recipe.turns_away(&but(&person, json!({ OWNER: "another" })), "resourceowner").await;
}
