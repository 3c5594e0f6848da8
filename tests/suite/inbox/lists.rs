//! The queue, the history and the list of actions.

use super::{Visit, lengthen_history};
use crate::refunds::{REFUND, refund};
use crate::support::*;

const ROW: &str = r#"class="row" href="/proposals/([^"]+)""#;
const NEXT: &str = r#"rel="next" href="([^"]+)""#;

/// The ids on each page, from `path` to the last.
async fn pages(visit: &Visit<'_>, path: &str) -> Vec<Vec<String>> {
    let (mut pages, mut next) = (Vec::new(), Some(path.to_owned()));
    while let Some(path) = next.filter(|_| pages.len() < 10) {
        pages.push(visit.find(&path, ROW).await);
        next = visit.find(&path, NEXT).await.pop();
    }
    pages
}

#[tokio::test]
async fn the_queue_is_oldest_first_and_can_be_paged_and_narrowed() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.append("policy.toml", "approvers = ['finance']").serve().await;
    let mut ids = Vec::new();
    for at in 0..52 {
        let body = json!({ "action": REFUND, "params": refund(6000 + at) });
        let request = gate.as_agent(if at == 3 { "rival" } else { "bot" }, "POST /v1/proposals").json(&body);
        ids.push(id(&Answer::to(request).await.expect(202)).to_owned());
    }
    let (lead, oncall) = (Visit::start(&gate, "lead").await, Visit::start(&gate, "oncall").await);
    assert_eq!(pages(&lead, "/?mine=1").await, [&ids[..50], &ids[50..]]);
    assert_eq!(pages(&lead, "/?agent=rival&action=").await, [&ids[3..4]]);
    assert_eq!(pages(&lead, "/?q=REFUND+$60.07").await, [&ids[7..8]]);
    assert_eq!(
        lead.find(&format!("/?after={}", ids[51]), "<strong>(Nothing[^<]*)").await,
        ["Nothing more on this page"]
    );
    assert!(oncall.find("/?mine=1", ROW).await.is_empty());
    assert_eq!(oncall.find("/", ROW).await.len(), 50);
}

#[tokio::test]
async fn an_id_in_the_answer_to_an_action_without_code_is_found() {
    let site = Site::new(&Upstream::stripe());
    let gate = site.allowed_without_code("pay", &egress("POST /pay", "")).serve().await;
    gate.run("pay", json!({})).await;
    let second = gate.run("pay", json!({})).await;
    assert_eq!(Visit::start(&gate, "lead").await.find("/history?q=re_1", ROW).await, [id(&second)]);
}

#[tokio::test]
async fn history_is_searched_literally_and_to_its_end_a_stretch_at_a_time() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let paid = gate.run(REFUND, refund(100)).await;
    let denied = gate.post(json!({ "action": REFUND, "params": refund(7500), "session": "Überfall 100%" })).await;
    let denied = gate.review("deputy", &denied.expect(202), "deny", json!({})).await.expect(200);
    let pending = gate.propose(REFUND, refund(8000)).await;
    let (day, refund_id) = (&paid["created_at"].as_str().unwrap()[..10], paid["result"]["refund_id"].as_str().unwrap());
    let [on_the_day, in_the_day, by_refund] =
        [format!("q={day}+$1.00"), format!("from={day}&to={day}&q=$1"), format!("q={refund_id}")];
    let (lead, paid, denied) = (Visit::start(&gate, "lead").await, id(&paid), id(&denied));
    for (query, expected) in [
        ("", &[denied, paid][..]),
        ("q=pi_123", &[denied, paid]),
        ("q=deputy+%C3%BCberfall", &[denied]),
        ("q=%25", &[denied]),
        ("q=pi_1_3", &[]),
        ("q='+OR+1=1+--%00", &[]),
        ("show=succeeded", &[paid]),
        ("show=escalated", &[id(&pending), denied]),
        ("rule=small-refunds", &[paid]),
        (&on_the_day, &[paid]),
        (&in_the_day, &[paid]),
        (&by_refund, &[paid]),
        ("q=2020-01-01", &[]),
        ("to=2020-01-01", &[]),
    ] {
        assert_eq!(lead.find(&format!("/history?{query}"), ROW).await, expected, "{query}");
    }
    assert_eq!(lead.get(&format!("/history?q={paid}")).await.headers["location"], format!("/proposals/{paid}"));
    assert_says(lead.get("/history?show=denide").await.problem(400, "invalid_request"), "did you mean `denied`");
    // The two proposals fall either side of the first stretch's edge.
    lengthen_history(&site, 49_998);
    assert_eq!(pages(&lead, "/history?q=pi_123").await, [[denied], [paid]]);
}

#[tokio::test]
async fn the_actions_page_says_which_is_not_ready_and_why() {
    let site = Site::with_refunds(&Upstream::stripe());
    std::fs::remove_file(site.path("secrets/api_key")).unwrap();
    let gate = site.serve().await;
    let lead = Visit::start(&gate, "lead").await;
    let shows = async |pattern: &str| eventually(pattern, async || lead.find("/actions", pattern).await.pop()).await;
    shows("(not ready.*actiond secret set api_key)").await;
    site.write("secrets/api_key", SECRET);
    shows("(>ready<)").await;
}

#[tokio::test]
async fn a_failing_notification_is_shown_above_the_queue_and_can_be_sent_again() {
    let hook = Upstream::start(|seen| Reply::json(if seen.number == 0 { 410 } else { 200 }, json!({})));
    let site = Site::with_refunds(&Upstream::stripe());
    site.append(
        "actiond.toml",
        &format!(
            "[[notify]]\nname = 'pager'\ngive_up_after = '1ms'\nwebhook = {{ url = '{}', secret = 'hook' }}",
            hook.url
        ),
    );
    let gate = site.write("secrets/hook", format!("whsec_{}", "A".repeat(32))).serve().await;
    let (proposal, lead) = (gate.propose(REFUND, refund(7500)).await, Visit::start(&gate, "lead").await);
    let trouble = async || lead.find("/", "(Notifications to pager are failing.*410)").await.pop();
    eventually("the failure to be shown", trouble).await;
    assert_eq!(lead.find("/", ROW).await, [id(&proposal)]);
    Answer::to(lead.post("/notifications/retry", &[("form_key", &lead.form_key().await), ("route", "pager")]))
        .await
        .expect(303);
    hook.has_writes(2).await;
    eventually("the notice to go", async || trouble().await.is_none().then_some(())).await;
}

#[tokio::test]
async fn a_page_says_first_why_its_proposal_cannot_be_approved() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let (proposal, lead) = (gate.propose(REFUND, refund(7500)).await, Visit::start(&gate, "lead").await);
    let path = format!("/proposals/{}", id(&proposal));
    let offer = async || lead.find(&path, r#"(class="approve"|cannot be approved now.*?</div>)"#).await.concat();
    assert_eq!(offer().await, r#"class="approve""#);
    std::fs::remove_file(site.path("secrets/api_key")).unwrap();
    let why = eventually("the warning", async || Some(offer().await).filter(|it| it.contains("not ready"))).await;
    assert!(!why.contains("class=\"approve\""));
    site.write("secrets/api_key", SECRET);
    eventually("the button", async || (offer().await == r#"class="approve""#).then_some(())).await;
}

#[tokio::test]
async fn a_page_counts_the_like_of_it_that_people_have_just_approved() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.without_refund_facts().serve().await;
    let lead = Visit::start(&gate, "lead").await;
    let mut counts = Vec::new();
    for amount in 7500..7504 {
        let proposal = gate.propose(REFUND, refund(amount)).await;
        counts.extend(
            lead.find(&format!("/proposals/{}", id(&proposal)), r"(\d+) times</strong> in the last hour").await,
        );
        gate.approve("lead", &proposal).await.expect(200);
    }
    assert_eq!(counts, ["3"]);
}
