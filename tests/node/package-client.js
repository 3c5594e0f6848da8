// Uses the installed TypeScript package. Arguments: a webhook's secret, headers and body.
import assert from "node:assert";
import { createRequire } from "node:module";

const installed = createRequire(new URL("../../.tools/clients/", import.meta.url)).resolve("@actiond/client");
const { Gate, verifyWebhook } = await import(installed);

const [secret, headers, body] = process.argv.slice(2);
const gate = new Gate();
const seen = { event: (await verifyWebhook(secret, JSON.parse(headers), Buffer.from(body))).type };
seen.forgery = await verifyWebhook(secret, JSON.parse(headers), `${body} `).catch(() => "refused");
seen.refusal = await gate.propose("pay", { amount: "much" }).catch((refusal) => refusal.code);
seen.blocked = (await gate.propose("pay", { amount: 0 })).state;
seen.found = (await gate.actions("paying")).map((action) => action.name);
seen.cancelled = (await gate.cancel(await gate.propose("pay", { amount: 2 }))).state;
const steps = [3, 4, 0].map((amount) => ({ action: "pay", params: { amount } }));
const plan = await gate.proposePlan("Pay twice", steps.slice(0, 2));
const repeatedPlan = await gate.proposePlan("Pay twice", steps.slice(0, 2));
seen.plans = [
  await gate.proposePlan("Pay nothing", steps),
  await gate.waitPlan(plan, { timeout: 0.1 }),
  await gate.cancelPlan(plan),
  (await gate.getPlan(plan.plan_id)).steps[1],
].map((it) => it.state);
const proposal = await gate.propose("pay", { amount: 1 }, { session: "last" });
seen.repeats = [
  (await gate.propose("pay", { amount: 1 })).proposal_id === proposal.proposal_id,
  (await gate.propose("pay", { amount: 1 }, { idempotencyKey: "actiond-client-1" })).proposal_id === proposal.proposal_id,
  repeatedPlan.plan_id === plan.plan_id,
];
await assert.rejects(gate.propose("pay", { amount: 5 }, { idempotency_key: "misspelt" }), /no option idempotency_key/);
seen.early = (await gate.wait(proposal, { timeout: 0.1 })).state;
seen.listed = (await gate.proposals({ session: "last" })).length;
console.log("waiting");
seen.ended = (await gate.wait(proposal.proposal_id)).state;
console.log(JSON.stringify(seen));
