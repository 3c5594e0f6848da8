//! Facts with the roles apart, across two gates, and when an executor dies.

use actiond_core::authority::WorkVerifier;
use actiond_core::keys::VerifyingKey;
use actiond_core::units::Timestamp;

use super::*;
use crate::support::split::own_address;
use crate::support::store::Postgres;

#[tokio::test]
async fn a_gate_with_no_executor_of_its_own_gets_its_facts_through_another_gate() {
    let (postgres, platform) = (Postgres::start(), Platform::start());
    let site = platform.site();
    site.on_postgres(postgres.folder()).replace(
        "handlers/scale.toml",
        "[facts.owner]",
        "[facts.owner]\nsensitive = true",
    );
    let url = site.split();
    let own = site.executor("one", &url);
    std::fs::remove_file(site.path("secrets/api_key")).unwrap();
    let served = site.serve_as("gate").await;
    site.replace("actiond.toml", &url["http://".len()..], &format!("{}:7003", own_address()));
    let (lonely, _executor) = (site.serve_as("gate").await, own.serve_as("executor").await);

    let first = served.show(&lonely.propose(SCALE, shop(2)).await).await;
    platform.set("replicas", 8);
    approve_seen(&lonely, "lead", &first).await.expect(200);
    let moved = settled(&lonely, &first).await;
    assert_has(&moved, json!({ "state": "pending", "facts": { "replicas": { "previous": 5 } } }));
    approve_seen(&served, "lead", &moved).await.expect(200);
    lonely.reaches(&first, "succeeded").await;
    let (one, other) = tokio::join!(
        lonely.review("lead", &first, "undo", json!({})),
        served.review("lead", &first, "undo", json!({}))
    );
    assert!(one.status.min(other.status) == 200 && (one.status != other.status || id(&one.json) == id(&other.json)));
    assert_eq!(platform.api.writes().len(), 1);
    eventually("the lookups to be forgotten", async || {
        (site.sql_value("SELECT count(*) FROM lookups", &[]) == "0").then_some(())
    })
    .await;
    assert!(!site.has_on_disk("team-hidden"));
}

#[tokio::test]
async fn a_lookups_grant_permits_its_reads_once_and_never_a_run() {
    let platform = Platform::start();
    let site = platform.site();
    site.set("limits", "lookup = '60s'");
    let url = site.split();
    let token = site.run(&["executor", "add", "one"]).success();
    let other_token = site.run(&["executor", "add", "two"]).success();
    let gate = site.serve_as("gate").await;
    let snapshot = actiond_config::Installation::open(&site.path("actiond.toml")).unwrap().snapshot();
    let action = snapshot.action(SCALE);
    let key = VerifyingKey::parse_public(&site.run(&["key", "public"]).success()).unwrap();
    let call = async |token: &str, route: &str, body: Value| {
        Answer::to(gate.http.post(format!("{url}/v1/{route}")).bearer_auth(token.trim()).json(&body)).await.expect(200)
    };
    let executor = async {
        let room = json!({ "slots": 1, "per_action": 1, "running": {} });
        let mut claim = room.clone();
        claim["offers"] =
            json!({ action.unwrap().digest.to_string(): { "readiness": { "status": "ready" }, "repeatable": true } });
        (claim["keys"], claim["lookups"]) = (json!(key.ids()), room);
        let lookup = eventually("a lookup", async || {
            call(&token, "claim", claim.clone()).await.pointer("/lookups/0/lookup").cloned()
        })
        .await;

        let verifier = WorkVerifier::default();
        let verify = |lookup: &Value| {
            verifier.verify_lookup(&serde_json::from_value(lookup.clone()).unwrap(), action, &key, Timestamp::now())
        };
        let claims: Value =
            serde_json::from_str(lookup["grant"].as_str().unwrap().rsplit_once('.').unwrap().0).unwrap();
        let mut as_work = lookup.clone();
        as_work["lease"] = json!({ "proposal_id": claims["proposal_id"], "grant_id": claims["id"] });
        as_work["lease_ms"] = 1000.into();
        assert!(verifier.verify(&serde_json::from_value(as_work).unwrap(), action, &key, Timestamp::now()).is_err());
        let mut elsewhere = lookup.clone();
        elsewhere["intent"]["params"]["app"] = "blog".into();
        assert!(verify(&elsewhere).is_err());
        let mut run = verify(&lookup).unwrap();
        let request = run.next_request().unwrap().unwrap();
        assert_eq!((request.method.as_str(), request.path.as_str()), ("GET", "/apps/shop"));
        run.answered(&actiond_core::scope::Answer { status: 200, ..Default::default() }).unwrap();
        assert!(run.next_request().unwrap().is_none());
        assert!(verify(&lookup).is_err());

        for (token, owner) in [(&other_token, "forged"), (&token, "true")] {
            let facts = json!({ "replicas": 5, "owner": owner, "quota": 9 });
            call(token, "lookup", json!({ "id": lookup["id"], "outcome": { "Ok": facts } })).await;
        }
    };
    let (proposal, ()) = tokio::join!(gate.propose(SCALE, shop(2)), executor);
    assert_eq!(gate.show(&proposal).await["facts"]["owner"]["value"], "true");
}

#[tokio::test]
async fn a_retry_after_a_lost_executor_skips_the_reading_only_if_the_facts_had_held() {
    for (held_method, state, writes) in [("GET", "unknown", 0), ("PUT", "succeeded", 2)] {
        let platform = Platform::start();
        let site = platform.site();
        let own = site.executor("one", &site.set("gate", "lease = '1s'").split());
        let (gate, executor) = (site.serve_as("gate").await, own.serve_as("executor").await);
        let proposal = gate.propose(SCALE, shop(2)).await;
        platform.deviate(move |seen, _| (seen.method == held_method).then(|| Reply::ok().held()));
        gate.approve("lead", &proposal).await.expect(200);
        eventually("the request", async || {
            (platform.api.count() > 1 && platform.methods().last()? == held_method).then_some(())
        })
        .await;
        drop(executor);
        platform.deviate(|_, _| None);
        platform.set("replicas", 2);
        let _executor = own.serve_as("executor").await;
        assert_eq!(gate.ended(&proposal).await["state"], state);
        assert_eq!(platform.api.writes().len(), writes);
    }
}
