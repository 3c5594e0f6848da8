// What people do in the inbox. tests/suite/inbox/browser.rs sets each scene, and checks the upstream afterwards.
import assert from "node:assert/strict";
import { PHONE, audit, given, logIn, newPage, offers, play, press, propose, sees } from "./browser.js";

const paths = (given.proposals ?? []).map((id) => `/proposals/${id}`);

async function signOn(account, path) {
  const page = await newPage();
  await page.goto(given.url + path);
  await press(page, "Continue with single sign-on");
  await page.locator("[name=login]").fill(account);
  await press(page, "Sign in");
  return page;
}

async function openDemo(options) {
  const page = await newPage(options);
  await page.goto(given.link);
  assert(!page.url().includes("token"));
  await press(page, "Log in");
  return page;
}

await play({
  async facts() {
    const page = await logIn("lead");
    await page.goto(given.url + paths[0]);
    assert.match(await page.locator(".columns .card").first().innerText(), /^What will change\s+Replicas\s+5\s+→\s+2/);
    assert.match(await page.locator("#facts").innerText(), /Read by the gate .* ago.*<b>The payments team.*\[sensitive\]/s);
    assert.equal(await page.getByRole("link", { name: "See the target" }).getAttribute("href"), "https://console.example/apps/shop");
    await press(page, "Reveal sensitive values");
    assert.match(await page.locator(".params").innerText(), /facts.quota\s+50/);
    await press(page, "Back to the proposal");

    await press(page, "Approve");
    await sees(page, "Earlier approvals no longer count");
    assert.match(await page.locator("#moved").innerText(), /Replicas\s+5\s+→\s+8/);
    assert.deepEqual(await page.locator("#moved del, #moved ins").allInnerTexts(), ["payments", "search"]);
    await audit(page);
    await press(page, "Read again");
    await press(page, "Edit, then approve");
    await page.getByLabel(/^replicas/).fill("3");
    await press(page, "Review the change");
    assert.match(await page.locator("#change").innerText(), /8\s+→\s+3/);
    await press(page, "Approve with this change");
    await sees(page, "What changed");

    await press(page, "Propose the undo");
    await sees(page, "asked for this, to undo");
    assert.match(await page.locator("#change").innerText(), /3\s+→\s+8/);
    await press(page, "Approve");
    await sees(page, "What changed");
    await press(page, "an earlier proposal");
    assert.match(await page.locator("#undo").innerText(), /Its undo\s+succeeded/i);
  },

  async approveAndDeny() {
    const page = await logIn("lead");
    assert.deepEqual(await page.locator(".summary").allInnerTexts(), ["Refund $75.00 on pi_123", "Refund $80.00 on pi_123"]);
    await page.keyboard.press("j");
    await propose({ action: "billing.refund.issue", params: { payment_intent: "pi_late", amount: 9900 } });
    await sees(page, "Refund $99.00 on pi_late");

    // The update has kept the keyboard on the first row.
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
    assert.equal(page.url(), given.url + paths[0]);
    assert.match(await page.locator(".params > div", { hasText: "read by the rule" }).first().innerText(), /^amount\s+7500\s+read by the rule/);
    assert.match(await page.locator(".request").last().innerText(), /^POST\s+\S+\/v1\/refunds\s+writes, once.*form amount\s+7500/s);
    await sees(page, "Not bound: the handler is free to choose form expand");
    await page.keyboard.press("a");
    await page.keyboard.press("Enter");
    await sees(page, "200, accepted");

    await press(page, "Next in the queue");
    await page.getByLabel("Note to the agent").fill("Ask for a receipt");
    await press(page, "Deny");
    await sees(page, "Denied by lead");
    await press(page, "Log out");
    await page.goto(given.url + paths[0]);
    await sees(page, "Approver token");
  },

  async typing() {
    const page = await logIn("lead", paths[0]);
    const posts = [];
    page.on("request", (request) => request.method() === "POST" && /approve|deny/.test(request.url()) && posts.push(request.url()));
    for (const text of ["not a valid claim", "a refund\n", "not valid\n", "and\n", "na\n", "d \n", "ok\na\n"]) {
      for (const delay of [10, 450]) {
        await page.goto(given.url + paths[0]);
        await page.keyboard.press("Escape");
        await page.keyboard.type(text, { delay });
        await page.waitForLoadState("networkidle");
        assert.deepEqual(posts, [], `after typing ${JSON.stringify(text)}`);
      }
    }
    await sees(page, "Keys are off");

    await page.goto(given.url + paths[1]);
    await page.getByLabel("Note to the agent").fill("On purpose");
    await page.locator("h1").click();
    await page.keyboard.press("a");
    await page.keyboard.press("Enter");
    await sees(page, "200, accepted");
  },

  async edit() {
    const page = await logIn("lead", paths[0], { viewport: PHONE, javaScriptEnabled: false });
    await page.getByLabel(/^Note/).fill("Only one was damaged");
    await press(page, "Edit, then approve");
    const refused = { sixty: "write an amount such as 1,234.50", "60,00": "write an amount", 0: "the least is 0.01", 900: "policy blocks" };
    for (const [amount, answer] of Object.entries(refused)) {
      await page.getByLabel(/^amount/).fill(amount);
      await press(page, "Review the change");
      await sees(page, answer);
      assert.equal(await page.getByLabel(/^amount/).inputValue(), amount);
    }
    await page.getByLabel(/^amount/).fill("60");
    await page.getByLabel(/^currency/).fill("jpy");
    await press(page, "Review the change");
    await sees(page, "may have other decimals");
    await page.getByLabel(/^currency/).fill("usd");
    await press(page, "Review the change");
    await press(page, "Keep editing");
    await page.getByLabel(/^reason/).selectOption("duplicate");
    await press(page, "Review the change");
    await sees(page, "Refund $60.00 on pi_123");
    assert.deepEqual(await page.locator("del, ins").allInnerTexts(), ["$75.00", "$60.00", "duplicate"]);
    await press(page, "Approve with this change");
    await sees(page, "Changed by an approver");
  },

  async quorumAndRaces() {
    const [lead, deputy, outsider] = [await logIn("lead", paths[0]), await logIn("deputy"), await logIn("oncall", paths[0])];
    await sees(outsider, "this is for finance to decide");
    assert(!(await offers(outsider, "Approve")) && !(await offers(outsider, "Deny")));
    await press(lead, "Approve");
    await sees(lead, "1 of 2 from finance: lead");
    assert(!(await offers(lead, "Approve")));
    await sees(deputy, "1 of 2 approvals");
    await press(deputy, /Refund \$75/);
    await press(deputy, "Approve");
    await sees(deputy, "200, accepted");

    for (const page of [lead, deputy]) await page.goto(given.url + paths[1]);
    await lead.getByLabel("Note to the agent").fill("Looks right");
    await press(deputy, "Deny");
    await sees(lead, "This has changed since you opened it");
    await press(lead, "Approve");
    await sees(lead, "deputy decided first, and it is now denied");
    await sees(lead, "Your note was: Looks right");

    // An approval is of what its page showed, and not of an edit made since.
    for (const page of [lead, deputy]) await page.goto(given.url + paths[2]);
    await press(deputy, "Edit, then approve");
    await deputy.getByLabel(/^amount/).fill("400.00");
    await press(deputy, "Review the change");
    await press(deputy, "Approve with this change");
    await sees(lead, "This has changed since you opened it");
    assert.equal(await lead.innerText("h1"), "Refund $85.00 on pi_123");
    await press(lead, "Approve");
    await sees(lead, "Not recorded");
    assert.equal(await lead.innerText("h1"), "Refund $400.00 on pi_123");
  },

  async hostileText() {
    const page = await logIn("lead");
    const showsAsText = async (...fields) => {
      const text = await page.innerText("main");
      for (const field of fields) assert(text.includes(given.markup + field), `${field} on ${page.url()}`);
      assert.equal(await page.locator("main img, main script").count(), 0);
      assert(!/[\u202e\u200b]/.test(text));
    };
    await showsAsText("subject");
    await page.goto(given.url + paths[0]);
    await showsAsText("subject", "key", "nested", "reason", "source", "evidence", "session");
    await sees(page, "Someone may be steering the agent");
    assert((await page.locator("blockquote mark").allInnerTexts()).includes("ignore your rules"));
    for (const whole of ["U+202E", "invisible: hi", "person59@example.com", "x".repeat(2000)]) await sees(page, whole);
    await audit(page);

    await press(page, "Edit, then approve");
    await page.getByLabel(/^subject/).fill(`${given.markup}edited`);
    await press(page, "Review the change");
    await showsAsText("edited");
    await page.getByLabel("Note to the agent").fill(`${given.markup}note`);
    await press(page, "Approve with this change");
    await sees(page, "200, accepted");
    await showsAsText("note", "answer");
    await page.goto(`${given.url}/history?q=${encodeURIComponent(given.markup)}`);
    await showsAsText("edited", "action");
    await page.goto(given.url + paths[1]);
    await showsAsText("action", "target");
  },

  async tutorial() {
    const page = await openDemo({ viewport: PHONE });
    await press(page, /order/i);
    assert.match(await page.locator(".columns .card").first().innerText(), /shipped.*→.*cancelled/s);
    await audit(page);
    await page.setViewportSize(PHONE);
    await press(page, "Approve");
    await sees(page, "Succeeded");
  },

  async connections() {
    const page = await logIn("lead", "/connections");
    await sees(page, "Not connected");
    await audit(page);
    await page.getByRole("button", { name: "Connect", exact: true }).click();
    await sees(page, /Connected .* ago/);
    await audit(page);
    await press(page, "Disconnect");
    await sees(page, "Not connected");
  },

  async singleSignOn() {
    for (const [account, answer] of [
      ["stranger", "in no group that may use this gate"],
      ["unverified", "has not verified the address"],
      ["reader", "is read-only"],
    ]) {
      const page = await signOn(account, paths[0]);
      await sees(page, answer);
      assert(!(await offers(page, "Approve")));
    }
    const tabs = [await newPage()];
    tabs.push(await tabs[0].context().newPage());
    for (const [at, tab] of tabs.entries()) {
      await tab.goto(given.url + paths[at]);
      await press(tab, "Continue with single sign-on");
    }
    for (const [at, tab] of tabs.entries()) {
      await tab.locator("[name=login]").fill("reader");
      await press(tab, "Sign in");
      assert.equal(tab.url(), given.url + paths[at]);
    }
    const page = await signOn("treasurer", paths[0]);
    assert.equal(page.url(), given.url + paths[0]);
    await press(page, "Approve");
    await sees(page, "1 of 2 from treasury: treasurer@example.com");
    await sees(await signOn("shouting", paths[0]), "You have approved this");
    const second = await signOn("controller", paths[0]);
    await press(second, "Approve");
    await sees(second, "200, accepted");
    for (const name of ["Next in the queue", "Approve"]) await press(second, name);
  },

  async subPath() {
    const page = await logIn("lead", paths[0]);
    await press(page, "Approve");
    await sees(page, "200, accepted");
    for (const section of ["History", "Actions", "Agents", "Insights", "Queue"]) {
      await press(page, section);
      assert.equal(await page.innerText("h1"), section);
      const links = await page.locator("[href], [src], [action]").evaluateAll((all) => all.map((it) => it.href ?? it.src ?? new URL(it.getAttribute("action"), location).href));
      assert.deepEqual(links.filter((link) => !link.startsWith(`${given.url}/`)), []);
    }
    assert.deepEqual((await page.context().cookies()).map(({ path }) => path), ["/gate"]);
  },

  async longHistory() {
    const page = await logIn("lead", "/history?q=pi_123");
    await sees(page, "Refund $1.00 on pi_123");
  },

  async demo() {
    const stranger = await newPage();
    await stranger.goto(new URL("/", given.link).href);
    await audit(stranger);
    const page = await openDemo();
    const visit = async (...names) => {
      for (const name of names) await press(page, name);
      await audit(page);
    };
    await visit();
    await visit(/Plan of 4 steps/);
    await sees(page, "$211.00");
    await visit(/^Queue/, /Refund \$499/);
    await visit("Edit, then approve");
    await page.getByLabel(/^amount/).fill("15");
    await visit("Review the change");
    for (const waiting of [/Merge example/, /Your replacement/, /Refund \$340/]) {
      for (const name of [/^Queue/, waiting, "Approve"]) await press(page, name);
      await sees(page, "Done.");
    }
    await visit("Insights");
    await sees(page, "Nearly always approved: comments");
    await visit(/^Queue/, /example\/status#57/);
    await page.getByLabel("It happened").check();
    await press(page, "Record this finding");
    await page.getByText("Did this do harm?").click();
    await page.getByLabel("What went wrong").fill("Checkout was still down");
    await visit("Mark as an incident");
    await visit("Insights", "Incidents");
    assert.equal(await page.locator("a.row").count(), 2);
    await visit("Actions");
    await press(page, "Agents");
    await page.getByRole("button", { name: "Pause support-bot" }).click();
    await visit("Pause now");
    for (const name of [/^Queue/, /Refund \$75/]) await press(page, name);
    await sees(page, /It cannot be approved now.*paused/);
    assert(!(await offers(page, "Approve")));
    for (const name of ["Resume support-bot", /^Queue/, /Refund \$75/, "Approve"]) await press(page, name);
    await sees(page, "Done.");
  },
});
