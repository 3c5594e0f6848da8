export { Refused, Unreachable } from "./errors.js";
export { Gate, type GateOptions, type ProposeOptions, type WaitOptions } from "./gate.js";
export { hasEnded, type Action, type Evidence, type Proposal, type State } from "./models.js";
export { InvalidWebhook, verifyWebhook, type WebhookEvent } from "./webhooks.js";
