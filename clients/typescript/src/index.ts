export { Refused, Unreachable } from "./errors.js";
export { Gate, type GateOptions, type PlanOptions, type ProposeOptions, type WaitOptions } from "./gate.js";
export { hasEnded, type Action, type Evidence, type Plan, type Proposal, type State, type Step } from "./models.js";
export { InvalidWebhook, verifyWebhook, type WebhookEvent } from "./webhooks.js";
