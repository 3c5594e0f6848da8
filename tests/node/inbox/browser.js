// Drives the inbox in real Chromium. `given` is the script's one argument, which is JSON.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";

export const given = JSON.parse(process.argv[2]);
export const DESKTOP = { width: 1280, height: 860 };
export const PHONE = { width: 390, height: 844 };

const executablePath = process.env.PATH.split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
  .find(existsSync);
assert(executablePath, "install Chromium, and put it on the PATH");

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const faults = [];

/** A new browser profile. Script errors, breaches of the CSP and outside requests fail the test. */
export async function newPage(options = {}) {
  const context = await browser.newContext({ viewport: DESKTOP, ...options });
  context.setDefaultTimeout(90_000);
  await context.route(
    (url) => url.hostname !== "127.0.0.1",
    (route) => route.abort().then(() => faults.push(`a request to ${route.request().url()}`)),
  );
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("dialog", (dialog) => dialog.dismiss().then(() => faults.push("a script opened a dialog")));
  page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
  return page;
}

/** Follows a link to `path`, and logs in on the way. */
export async function logIn(token, path = "/", options = {}) {
  const page = await newPage(options);
  await page.goto(given.url + path);
  await page.getByLabel("Approver token").fill(token);
  await press(page, "Log in");
  await page.waitForURL(given.url + path);
  return page;
}

/** Clicks the button or link, and waits for the page that it leads to. */
export async function press(page, name) {
  const control = (role) => page.getByRole(role, { name, exact: typeof name === "string" });
  await Promise.all([page.waitForEvent("load"), control("button").or(control("link")).first().click()]);
}

export function sees(page, text) {
  return page.getByText(text).filter({ visible: true }).first().waitFor();
}

export async function offers(page, name) {
  return (await page.getByRole("button", { name, exact: true }).count()) > 0;
}

/** Proposes as the agent `bot`. */
export async function propose(proposal) {
  const headers = { authorization: "Bearer bot" };
  const response = await fetch(`${given.agent_url}/v1/proposals`, { method: "POST", headers, body: JSON.stringify(proposal) });
  assert.equal(response.status, 202);
  return response.json();
}

export async function callApi(token, path, body = {}) {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`${given.url}/v1${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  assert.equal(response.status, 200, await response.text());
}

/** The gate gets the form twice, and the browser shows only the second answer. */
export async function tapTwice(page, verb, name) {
  await page.route(`**/${verb}`, (route) => route.fetch({ maxRedirects: 0 }).then(() => route.continue()), { times: 1 });
  await press(page, name);
}

/** On a desktop in light and a phone in dark: axe finds nothing, and nothing runs off the side. */
export async function audit(page) {
  await page.evaluate(axe.source);
  for (const [viewport, colorScheme] of [[PHONE, "dark"], [DESKTOP, "light"]]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    const { violations, passes } = await page.evaluate(() => globalThis.axe.run({ resultTypes: ["violations"] }));
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], `${page.url()} in ${colorScheme}:\n${found.join("\n")}`);
    assert(passes.length > 0);
    if (process.env.ACTIOND_SCREENSHOTS) await photograph(page, viewport);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width, page.url());
  }
}

let photographs = 0;

/** For looking at every audited page by eye, in both schemes. */
async function photograph(page, { width }) {
  photographs += 1;
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    const path = join(process.env.ACTIOND_SCREENSHOTS, `${given.scenario}-${photographs}-${width}-${colorScheme}.png`);
    await page.screenshot({ path, fullPage: true });
  }
}

/** Runs the scenario that `given.scenario` names. */
export async function play(scenarios) {
  try {
    await scenarios[given.scenario]();
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(error.stack);
    for (const page of browser.contexts().flatMap((context) => context.pages())) {
      console.error(`${page.url()}: ${(await page.innerText("body")).replace(/\s+/g, " ").slice(0, 1500)}`);
    }
    process.exitCode = 1;
  } finally {
    await browser.close();
  }
}
