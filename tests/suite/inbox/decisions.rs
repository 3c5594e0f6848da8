//! Plans, standing approvals and users, in real Chromium. The steps are in `tests/node/inbox/decisions.js`.

use super::browser::{run_script, scene};
use crate::decisions::{add_users, escalating, scaling, written};
use crate::facts::{Platform, SCALE, shop};
use crate::support::*;

const SCRIPT: &str = "inbox/decisions.js";

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_plan_loses_a_step_meets_its_quorum_pauses_and_shows_its_progress() {
    let platform = Platform::start();
    let site = escalating(&platform, "approvers = ['finance']\nquorum = 2");
    let gate = site.serve().await;
    let body =
        probe::with(scaling(&[("shop", 6), ("blog", 40), ("shop", 7), ("blog", 2)]), "title", "<b>Resize</b> the apps");
    let plan = gate.post_plan(probe::with(body, "reason", "The sale is over")).await.expect(202);
    platform.deviate(|seen, app| {
        if seen.path.ends_with("blog") {
            app["owner"] = "team-other".into();
        }
        None
    });
    run_script(SCRIPT, probe::with(scene("plan", &gate, &[]), "plan", plan["plan_id"].clone()));
    assert_eq!(written(&platform), ["shop=6", "shop=7", "blog=2"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_standing_approval_is_given_used_and_ended() {
    let platform = Platform::start();
    let site = escalating(&platform, "standing = { max_for = '8h', max_uses = 50, same = ['params.app'] }");
    let gate = site.serve().await;
    let (plain, first) =
        (gate.propose(SCALE, crate::decisions::app("blog", 3)).await, gate.propose(SCALE, shop(6)).await);
    run_script(SCRIPT, scene("standingApproval", &gate, &[&plain, &first]));
    assert_eq!(written(&platform), ["blog=3", "shop=6", "shop=7"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_user_confirms_their_own_agent_and_sees_nothing_else() {
    let platform = Platform::start();
    let site = escalating(&platform, "approvers = ['$user']");
    let gate = add_users(&site).set("agents.rival", "user = 'bob'").serve().await;
    let own = gate.propose(SCALE, shop(6)).await;
    let plan = gate.post_plan(scaling(&[("blog", 3), ("blog", 4)])).await.expect(202);
    let body = json!({ "action": SCALE, "params": shop(44) });
    let other = Answer::to(gate.as_agent("rival", "POST /v1/proposals").json(&body)).await.expect(202);
    run_script(SCRIPT, probe::with(scene("ownConfirmation", &gate, &[&own, &other]), "plan", plan["plan_id"].clone()));
    assert_eq!(written(&platform), ["shop=6", "blog=3", "blog=4"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn pages_tell_of_a_doubt_a_removed_agent_and_a_route_that_fails() {
    let platform = Platform::start();
    platform.deviate(|seen, _| (seen.method == "PUT").then(|| Reply::json(500, json!({}))));
    let site = platform.site();
    site.replace(
        "handlers/scale.toml",
        "idempotent = true",
        "how_to_check = 'Look at the replica count in the console.'",
    );
    let receiver = Upstream::start(|_| Reply::json(410, json!({})));
    let route = format!(
        "[[notify]]\nname = 'pager'\nevents = ['paused']\nwebhook = {{ url = '{}', secret = 'hook' }}",
        receiver.url
    );
    site.append("actiond.toml", &route).write("secrets/hook", format!("whsec_{}", "MDEy".repeat(8)));
    let gate = site.serve().await;
    let doubtful = gate.propose(SCALE, shop(6)).await;
    gate.approve("lead", &doubtful).await.expect(200);
    gate.reaches(&doubtful, "unknown").await;
    let orphan = gate.propose(SCALE, shop(7)).await;
    gate.post(json!({ "action": "shell.exec" })).await.expect(403);
    site.run(&["agent", "remove", "bot"]).success();
    gate.reload().await.expect(200);
    run_script(SCRIPT, scene("troubles", &gate, &[&doubtful, &orphan]));
    assert_eq!(platform.api.writes().len(), 1);
}
