//! Mail, through a real SMTP server.

use super::{add_route, drained, python, route_status};
use crate::facts::{Platform, SCALE, shop};
use crate::refunds::{REFUND, refund};
use crate::support::tools::Server;
use crate::support::*;

const PASSWORD: &str = "correct horse battery";
const SIGN_IN: &str = "username = 'gate'\nsecret = 'smtp_password'";

/// Starts a server whose files are in the site's `smtp` folder.
fn smtp(site: &Site, mode: &str) -> Server {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    site.write("smtp/cert.pem", certified.cert.pem()).write("smtp/key.pem", certified.signing_key.serialize_pem());
    site.write("smtp/password.txt", PASSWORD).write("smtp/mail.jsonl", "").write("secrets/smtp_password", PASSWORD);
    let mut command = python("smtp_server.py");
    command.arg(mode).current_dir(site.path("smtp"));
    Server::start(command)
}

fn add_email(site: &Site, name: &str, server: &Server, route: &str, channel: &str) {
    let people = "from = 'Gate <gate@example.com>'\nto = ['finance@example.com']";
    add_route(site, name, &format!("{route}\n[notify.email]\nserver = '{}'\n{people}\n{channel}", server.url));
}

fn mails(site: &Site) -> Vec<Value> {
    site.read("smtp/mail.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn mail_arrives_over_both_kinds_of_tls_and_fetching_its_links_decides_nothing() {
    for mode in ["starttls", "tls"] {
        let api = Upstream::stripe();
        let site = Site::with_refunds(&api);
        let server = smtp(&site, mode);
        add_email(&site, "mail", &server, "ca_file = 'smtp/cert.pem'", SIGN_IN);
        let gate = site.serve().await;
        let proposal = gate.propose(REFUND, refund(7500)).await;
        drained(&site).await;

        let mails = mails(&site);
        let headers =
            json!({ "subject": "Approval needed: Refund $75.00 on pi_123", "auto-submitted": "auto-generated" });
        assert_has(
            &json!(mails),
            json!([{ "recipients": ["finance@example.com"], "hello": "example.com", "signed_in": true, "headers": headers }]),
        );
        let body = mails[0]["body"].as_str().unwrap();
        assert_says(body, "form amount = 7500");
        let links: Vec<_> = body.split_whitespace().filter(|word| word.starts_with(&gate.review_url)).collect();
        assert_eq!(links, [format!("{}/proposals/{}", gate.review_url, id(&proposal))]);
        for request in [gate.http.head(links[0]), gate.http.get(links[0]), gate.http.get(links[0]).bearer_auth("lead")]
        {
            request.send().await.unwrap();
        }
        assert_eq!(gate.show(&proposal).await["state"], "pending");
        assert!(api.writes().is_empty());
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn an_agents_text_stays_text_and_one_bad_address_holds_up_no_other() {
    let site = Site::new(&Upstream::ok());
    site.install_probe("note", "reversible", "summary = '{{ params.title }}'");
    let server = smtp(&site, "plain");
    add_email(&site, "mail", &server, "", "plaintext = true");
    site.replace("actiond.toml", "to = [", "to = ['nobody@example.com', ");
    let gate = site.serve().await;
    let title = "Hi\r\nBcc: thief@example.com =?utf-8?q?=0D=0A?= \u{202e}é";
    let reason = format!("Fine\r\n.\r\nQUIT\r\nWhat happened\n{}", "x".repeat(2000));
    gate.post(json!({ "action": "note", "params": { "title": title }, "reason": reason })).await.expect(202);

    let status = route_status(&gate, "mail", |it| it["retrying"] == 1 && it["waiting"] == 1).await;
    assert_eq!(status["failures"][0]["recipient"], "nobody@example.com");
    assert_says(&status["problem"], "No such mailbox");
    let mails = mails(&site);
    assert_has(&json!(mails), json!([{ "recipients": ["finance@example.com"], "headers": { "bcc": null } }]));
    let subject = mails[0]["headers"]["subject"].as_str().unwrap();
    assert_eq!(subject, "Approval needed: Hi\\r\\nBcc: thief@example.com = ?utf-8?q?=0D=0A?= \\u{202e}é");
    let body = mails[0]["body"].as_str().unwrap().replace("\r\n", "\n");
    assert_says(body, &format!("  │ .\n  │ QUIT\n  │ What happened\n  │ {}\n", "x".repeat(2000)));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn no_mail_goes_without_trusted_tls_and_the_right_password() {
    let (site, other) = (Site::new(&Upstream::ok()), Site::empty());
    let (server, without_tls) = (smtp(&site, "starttls"), smtp(&other, "plain"));
    add_email(&site, "untrusted", &server, "", SIGN_IN);
    add_email(&site, "stripped", &without_tls, "", SIGN_IN);
    add_email(&site, "mail", &server, "ca_file = 'smtp/cert.pem'", SIGN_IN);
    let gate = site.write("secrets/smtp_password", "hunter2").serve().await;
    for (route, expected) in [("untrusted", "issuer is unknown"), ("stripped", "no STARTTLS"), ("mail", "sign-in")] {
        let report = gate.cli(&site, "lead", &["notify", "test", route]).failure();
        assert_says(&report, expected);
        assert!(!report.contains("hunter2"));
    }
    assert!(mails(&site).is_empty() && mails(&other).is_empty());
    site.write("secrets/smtp_password", PASSWORD);
    gate.cli(&site, "lead", &["notify", "test", "mail"]).success();
    assert_eq!(mails(&site).len(), 1);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_mail_leads_with_the_change_and_a_fact_stays_on_its_own_line() {
    let platform = Platform::start();
    platform.set("owner", "ann\nWhat will change");
    let site = platform.site();
    let server = smtp(&site, "tls");
    add_email(&site, "mail", &server, "ca_file = 'smtp/cert.pem'", SIGN_IN);
    let gate = site.serve().await;
    gate.propose(SCALE, shop(2)).await;
    drained(&site).await;
    let body = mails(&site)[0]["body"].as_str().unwrap().replace('\r', "");
    assert_says(&body, "Scale shop to 2\n\nWhat will change\n  Replicas: 5 → 2\n");
    assert_eq!(body.lines().filter(|line| line.trim().starts_with("What will change")).count(), 1);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_route_signs_in_with_a_token_from_its_provider_and_greets_by_its_own_name() {
    let provider = Upstream::start(|seen| match seen.form()["client_secret"].as_str() {
        "right" => Reply::json(200, json!({ "access_token": PASSWORD })),
        _ => Reply::json(401, json!({ "error": "invalid_client" })),
    });
    let site = Site::new(&Upstream::ok());
    let server = smtp(&site, "starttls");
    let oauth = format!(
        "hello_name = 'gate.example.com'\noauth = {{ token_url = '{}', client_id = 'gate', scope = 'mail' }}",
        provider.url
    );
    add_email(&site, "mail", &server, "ca_file = 'smtp/cert.pem'", &format!("{SIGN_IN}\n{oauth}"));
    let gate = site.serve().await;
    assert_says(gate.cli(&site, "lead", &["notify", "test", "mail"]).failure(), "the token endpoint");
    site.write("secrets/smtp_password", "right");
    gate.cli(&site, "lead", &["notify", "test", "mail"]).success();
    assert_has(&json!(mails(&site)), json!([{ "hello": "gate.example.com", "signed_in": true }]));
    assert_eq!(provider.last().form()["grant_type"], "client_credentials");
}
