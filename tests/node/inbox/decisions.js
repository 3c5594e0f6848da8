// Plans, standing approvals and users. tests/suite/inbox/decisions.rs sets each scene.
import assert from "node:assert/strict";
import { PHONE, audit, callApi, given, logIn, offers, play, press, propose, sees, tapTwice } from "./browser.js";

const paths = given.proposals.map((id) => `/proposals/${id}`);
const scale = (replicas) => propose({ action: "app.scale", params: { app: "shop", replicas } });

async function lacks(page, pattern) {
  assert.doesNotMatch(await page.content(), pattern);
}

await play({
  async plan() {
    const path = `/plans/${given.plan}`;
    const lead = await logIn("lead");
    assert.equal(await lead.locator("a.row").count(), 1);
    await audit(lead);
    await press(lead, /Plan of 4 steps/);
    await sees(lead, "<b>Resize</b> the apps");
    await sees(lead, "The sale is over");
    assert.match(await lead.locator(".steps > li").nth(2).innerText(), /Replicas\s+6\s+→\s+7/);
    await lead.getByText("Details").first().click();
    await sees(lead, "Approval permits only these requests");
    await audit(lead);
    await tapTwice(lead, "approve", "Approve all");
    await sees(lead, "1 of 2 from finance");
    await lacks(lead, /Not recorded/);

    const deputy = await logIn("deputy", path, { viewport: PHONE });
    await deputy.getByLabel("Leave out step 2").check();
    await deputy.reload();
    await sees(deputy, "earlier approvals stop counting");
    await tapTwice(deputy, "approve", "Approve 3 of 4");
    await sees(deputy, "left out by deputy");
    await sees(deputy, "1 of 2 from finance: deputy");
    await lacks(deputy, /Not recorded/);

    await lead.locator(".decision .changed").waitFor();
    await press(lead, "Deny all");
    await sees(lead, "Not recorded");
    await press(lead, "Approve all");
    await sees(lead, "This plan was paused midway");
    await sees(lead, "team-other");
    await audit(lead);
    await press(lead, "Approve all");
    await deputy.reload();
    await press(deputy, "Approve all");
    await sees(deputy, "Done: 3 of 3 steps succeeded. An approver left out step 2.");
    await audit(deputy);
    await deputy.goto(`${given.url}/history?q=${given.plan}`);
    await deputy.waitForURL(given.url + path);
  },

  async standingApproval() {
    const page = await logIn("lead", paths[0]);
    await press(page, "Approve");
    await sees(page, "200, accepted");
    await press(page, "Standing");
    await sees(page, "None is in force");

    await page.goto(given.url + paths[1]);
    await page.getByText("Also approve later ones like this").click();
    await sees(page, 'the same params.app ("shop")');
    await page.locator("[name=standing_for]").selectOption("1h");
    await page.getByLabel("At most").fill("3");
    await audit(page);
    await press(page, "Approve");
    await sees(page, "200, accepted");
    await press(page, "Standing");
    await sees(page, "0 of 3 times");

    const covered = await scale(7);
    await sees(page, "1 of 3 times");
    await audit(page);
    await press(page, "Scale shop to 7");
    await sees(page, "200, accepted");
    assert(page.url().endsWith(covered.proposal_id));
    await press(page, "A standing approval");
    await tapTwice(page, "end", "End now");
    await sees(page, "Ended: lead ended it");
    assert.equal((await scale(8)).state, "pending");
  },

  async ownConfirmation() {
    const ann = await logIn("ann", "/", { viewport: PHONE });
    assert.deepEqual(await ann.locator("nav a").allInnerTexts(), ["Queue", "History"]);
    assert.equal(await ann.locator("a.row").count(), 2);
    await audit(ann);
    await press(ann, /Scale shop to 6/);
    await lacks(ann, /team-hidden|to 44/);
    assert(!(await offers(ann, "Edit, then approve")));
    await audit(ann);
    await press(ann, "Approve");
    await sees(ann, "Done.");
    await press(ann, "Next in the queue");
    await lacks(ann, /team-hidden/);
    await press(ann, "Approve all");
    await sees(ann, "Done: 2 of 2");
    for (const [path, status] of [[paths[1], 404], ["/agents", 403], ["/actions", 403], ["/insights", 403]]) {
      assert.equal((await ann.goto(given.url + path)).status(), status, path);
    }
    const lead = await logIn("lead", paths[1]);
    await sees(lead, "Not for you");
  },

  async troubles() {
    const page = await logIn("lead", paths[0]);
    await sees(page, "Look at the replica count in the console.");
    const cause = await page.locator(".notice code + bdi").first().innerText();
    await page.getByLabel("It happened").check();
    await press(page, "Record this finding");
    await sees(page, "The gate itself saw this");
    await sees(page, cause);

    await page.goto(given.url + paths[1]);
    await sees(page, "The agent has been removed");
    assert(!(await offers(page, "Approve")));
    await page.goto(`${given.url}/history`);
    await page.getByLabel("agent", { exact: true }).selectOption("bot");
    await press(page, "Filter");
    assert.equal(await page.locator("a.row").count(), 2);

    await page.goto(`${given.url}/insights`);
    const links = await page.locator("main a[href*='history?']").evaluateAll((all) => all.map((it) => it.href));
    assert(links.length > 0 && links.every((link) => link.includes("from=")));
    await sees(page, "No rule: the default, a pause");
    await audit(page);

    await page.goto(`${given.url}/`);
    await callApi("deputy", "/pause", { scope: "everything" });
    await sees(page, "pager");
  },
});
