// Slow links, stale pages and lapsed logins. tests/suite/inbox/mishaps.rs sets each scene.
import assert from "node:assert/strict";
import { PHONE, audit, callApi, given, logIn, offers, play, press, sees, tapTwice } from "./browser.js";

const paths = given.proposals.map((id) => `/proposals/${id}`);

await play({
  async slowLinksAndStalePages() {
    const lead = await logIn("lead", paths[0]);
    await tapTwice(lead, "approve", "Approve");
    await sees(lead, "200, accepted");
    assert.doesNotMatch(await lead.innerText("main"), /Not recorded/);
    await lead.goto(given.url + paths[1]);
    await tapTwice(lead, "deny", "Deny");
    assert.doesNotMatch(await lead.innerText("main"), /Not recorded/);
    await sees(lead, "Denied by lead");

    await lead.goto(given.url + paths[2]);
    await sees(lead, "Earlier decisions on this target");
    const deputy = await logIn("deputy", `${paths[2]}/edit`);
    await deputy.getByLabel(/^amount/).fill("1,500");
    for (const name of ["Review the change", "Approve with this change"]) await press(deputy, name);
    await lead.locator(".decision .changed").waitFor();
    await press(lead, "Deny");
    await sees(lead, "Not recorded");
    assert.equal(await lead.innerText("h1"), "Refund $1,500.00 on pi_123");
    await press(lead, "Approve");
    await sees(lead, "1 of 1 from any approver");
    await sees(lead, "2 of 2 from finance");
    await sees(lead, "200, accepted");
    await lead.goto(`${given.url}/history?q=$1500`);
    await sees(lead, "decided by deputy, lead");

    await lead.goto(`${given.url}/agents`);
    await callApi("deputy", "/pause", { scope: "agent:bot", note: "A drill" });
    await sees(lead, "A drill");
    await lead.route("**/changes", (route) => route.abort());
    await sees(lead, "The gate cannot be reached");
    await callApi("deputy", "/resume", { scope: "agent:bot" });
    await callApi("deputy", "/pause", { scope: "agent:bot", note: "A real leak" });
    await press(lead, "Resume bot");
    await sees(lead, "Still paused");
    await sees(lead, "A real leak");
    await press(lead, "Resume bot");

    await deputy.goto(`${given.url}/actions`);
    await sees(deputy, /^ready$/);
    await callApi("lead", "/pause", { scope: "action:billing.refund.issue" });
    await sees(deputy, /^paused$/);
  },

  async editingAnEmail() {
    const page = await logIn("lead", paths[0], { viewport: PHONE });
    assert.doesNotMatch(await page.innerText("main"), /steering/);
    assert((await page.locator("h1").boundingBox()).height < PHONE.height / 4);
    await audit(page);
    const logInAgain = async (button) => {
      await page.context().clearCookies();
      for (const name of [button, "Log in"]) await press(page, name);
      await page.getByLabel("Approver token").fill("lead");
      await press(page, "Log in");
    };
    await page.getByLabel(/^Note/).fill("Mind the tone");
    await logInAgain("Approve");
    assert.equal(await page.getByLabel(/^Note/).inputValue(), "Mind the tone");

    await press(page, "Edit, then approve");
    const [to, text] = [page.getByLabel(/^to /), page.getByLabel(/^text /)];
    assert.equal((await to.inputValue()).split("\n").length, 50);
    const edited = (await text.inputValue()).replace("Monday", "Friday");
    await text.fill(edited);
    await to.fill("Ann <ann@example.com>");
    await press(page, "Review the change");
    await sees(page, "is not written in the way that this field needs");
    assert.doesNotMatch(await page.innerText("main"), /\[a-z/);
    await to.fill("ann@example.com\n\n bob@example.com ");
    await press(page, "Review the change");
    assert((await page.evaluate(() => document.documentElement.scrollHeight)) < 3000);
    await audit(page);
    await page.goBack();
    assert.equal(await text.inputValue(), edited);
    await logInAgain("Review the change");
    assert.equal(await text.inputValue(), edited);
    for (const name of ["Review the change", "Approve with this change"]) await press(page, name);
    await sees(page, "200, accepted");
  },

  async workingTheQueue() {
    const page = await logIn("lead", "/?agent=bot");
    assert.equal(await page.locator(".session a.row").count(), 2);
    await audit(page);
    await page.keyboard.press("j");
    await callApi("deputy", `${paths[0]}/deny`);
    await page.locator(`a[href$="${paths[0]}"]`).waitFor({ state: "detached" });
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
    assert.equal(page.url(), given.url + paths[1]);

    await page.keyboard.press("c");
    await page.keyboard.type("Seen");
    assert.equal(await page.getByLabel(/^Note/).inputValue(), "Seen");
    await press(page, "Approve");
    await press(page, "Next in the queue");
    assert.equal(page.url(), given.url + paths[2]);
    // The only other one waits for someone else.
    assert.equal(await page.getByRole("link", { name: "Next in the queue" }).count(), 0);

    await page.clock.setFixedTime(Date.now() + 90 * 86_400_000);
    await sees(page, "0s left to decide");
    await press(page, "Deny");
    await sees(page, "2 refusals in a row");
    await page.goto(given.url + paths[1]);
    await sees(page, "It cannot be approved now");
    assert(!(await offers(page, "Edit, then approve")));
    await page.keyboard.press("Escape");
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("q")]);
    assert.equal(page.url(), `${given.url}/?agent=bot`);
  },
});
