//! Logins, cookies and forms: only a person's own page can decide anything.

use actiond_core::digest::Digest;

use super::{Visit, form};
use crate::refunds::{REFUND, refund};
use crate::support::*;

#[tokio::test]
async fn fetching_any_link_with_get_or_head_decides_nothing() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let (proposal, lead) = (gate.propose(REFUND, refund(7500)).await, Visit::start(&gate, "lead").await);
    let (key, hash) = (lead.form_key().await, proposal["intent_hash"].as_str().unwrap());
    for (verb, status) in [("", 200), ("/edit", 200), ("/approve", 405), ("/deny", 405), ("/resolve", 405)] {
        let url = format!("{}/proposals/{}{verb}?form_key={key}&intent_hash={hash}", gate.review_url, id(&proposal));
        for request in [gate.http.get(&url), gate.http.head(&url)] {
            Answer::to(request.header("cookie", &lead.cookie)).await.expect(status);
        }
    }
    assert_has(&gate.show(&proposal).await, json!({ "state": "pending", "reviews": [] }));
    assert!(api.writes().is_empty());
}

#[tokio::test]
async fn a_form_counts_only_with_its_own_logins_key_and_from_the_inbox_itself() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    let (lead, auditor) = (Visit::start(&gate, "lead").await, Visit::start(&gate, "auditor").await);
    let (key, auditors_key) = (lead.form_key().await, auditor.form_key().await);
    let (path, hash) = (format!("/proposals/{}/approve", id(&proposal)), proposal["intent_hash"].as_str().unwrap());
    let approve = |visit: &Visit, key: &str| visit.post(&path, &[("form_key", key), ("intent_hash", hash)]);
    for (request, status) in [
        (approve(&lead, ""), 403),
        (approve(&lead, &auditors_key), 403),
        (approve(&auditor, &auditors_key), 403),
        (approve(&lead, &key).header("origin", "http://127.0.0.1:1"), 403),
        (approve(&lead, &key).header("origin", "null"), 403),
        (approve(&lead, &key).header("sec-fetch-site", "same-site"), 403),
        (form(&gate, &path, &[("form_key", &key), ("intent_hash", hash)]), 401),
        (form(&gate, "/login", &[("token", "lead")]).header("sec-fetch-site", "cross-site"), 403),
        (form(&gate, "/login", &[("token", "bot")]), 403),
        // The JSON API takes no cookie, so it needs no key.
        (lead.post(&format!("/v1{path}"), &[]), 401),
    ] {
        let answer = Answer::to(request).await;
        assert!(!answer.headers.contains_key("set-cookie"));
        answer.expect(status);
    }
    assert!(api.writes().is_empty());
    Answer::to(approve(&lead, &key).header("origin", &gate.review_url)).await.expect(303);
    gate.reaches(&proposal, "succeeded").await;
    assert_eq!(api.writes().len(), 1);
}

#[tokio::test]
async fn cookies_are_guarded_pages_cannot_be_framed_and_login_leads_nowhere_else() {
    let site = Site::new(&Upstream::ok());
    let gate = site.set("gate", "public_url = 'https://gate.example'").serve().await;
    for (next, expected) in [
        ("/history?q=a", "/history?q=a"),
        ("//other.example", "/"),
        ("/\\other.example", "/"),
        ("/\t/other.example", "/"),
        ("https://other.example", "/"),
    ] {
        let answer = Answer::to(form(&gate, "/login", &[("token", "lead"), ("next", next)])).await;
        assert_eq!(answer.headers["location"], expected);
        let cookie = answer.headers["set-cookie"].to_str().unwrap();
        ["__Host-", "HttpOnly", "Secure", "SameSite=Lax"].iter().for_each(|part| assert_says(cookie, part));
    }
    let page = Visit::start(&gate, "lead").await.get("/").await;
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(
        policy.contains("default-src 'none'")
            && policy.contains("frame-ancestors 'none'")
            && !policy.contains("unsafe")
    );
    assert_eq!(page.headers["cache-control"], "no-store");
}

#[tokio::test]
async fn a_login_outlasts_a_restart_but_not_its_token_its_time_or_logging_out() {
    let site = Site::new(&Upstream::ok());
    let before = site.serve().await;
    let cookie = Visit::start(&before, "deputy").await.cookie;
    drop(before);
    let gate = site.serve().await;
    let (deputy, oncall) = (Visit { gate: &gate, cookie }, Visit::start(&gate, "oncall").await);
    deputy.get("/").await.expect(200);
    site.replace("actiond.toml", &Digest::of("deputy").to_string(), &Digest::of("new token").to_string());
    site.set("gate", "login_ttl = '1ms'");
    gate.reload().await.expect(200);
    deputy.get("/").await.expect(401);

    let brief = Visit::start(&gate, "lead").await;
    eventually("the login to expire", async || (brief.get("/").await.status == 401).then_some(())).await;

    Answer::to(oncall.post("/logout", &[("form_key", &oncall.form_key().await)])).await.expect(303);
    oncall.get("/").await.expect(401);
}

#[tokio::test]
async fn a_login_written_straight_into_the_store_does_not_count() {
    let site = Site::new(&Upstream::ok());
    let gate = site.serve().await;
    let auditor = Visit::start(&gate, "auditor").await;
    let record = site.sql_value("SELECT record FROM logins", &[]);
    assert!(!record.contains(auditor.cookie.split_once('=').unwrap().1));
    let copy = "INSERT INTO logins SELECT ?1, record, expires_at FROM logins";
    site.sql(copy, &[&Digest::of("planted").to_string()]);
    Visit { gate: &gate, cookie: "actiond_login=planted".into() }.get("/").await.expect(401);
    auditor.get("/").await.expect(200);
    site.sql("UPDATE logins SET record = replace(record, 'auditor', 'lead')", &[]);
    auditor.get("/").await.expect(401);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_login_and_its_end_hold_on_every_gate() {
    let (postgres, site) = (store::Postgres::start(), Site::new(&Upstream::ok()));
    let (first, second) = (site.on_postgres(postgres.folder()).serve().await, site.serve().await);
    let here = Visit::start(&first, "lead").await;
    let there = Visit { gate: &second, cookie: here.cookie.clone() };
    there.get("/").await.expect(200);
    Answer::to(there.post("/logout", &[("form_key", &here.form_key().await)])).await.expect(303);
    here.get("/").await.expect(401);
}

#[tokio::test]
async fn a_stranger_can_send_only_a_short_form() {
    let site = Site::new(&Upstream::ok());
    let gate = site.serve().await;
    let log_in = async |length| {
        Answer::to(super::form(&gate, "/login", &[("token", "lead"), ("next", &"a".repeat(length))])).await
    };
    assert_says(log_in(20_000).await.problem(413, "too_large"), "16384 bytes");
    assert!(log_in(2000).await.headers.contains_key("set-cookie"));
}
