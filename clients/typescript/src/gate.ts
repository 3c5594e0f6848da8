import { type Action, type Evidence, type Plan, type Proposal, type State, type Step, hasEnded } from "./models.js";
import { type Limits, pause, retrying } from "./retrying.js";

const LONGEST_WAIT_SECONDS = 50;
// Starts a key of ours, which so stays recognisable when a caller repeats a call with it.
const MADE_UP = "actiond-client-";

export interface GateOptions {
  /** The default is ACTIOND_URL, and then http://127.0.0.1:8787. */
  url?: string;
  /** The default is ACTIOND_TOKEN. */
  token?: string;
  /** How many seconds a call is retried for. The default is 60. */
  patience?: number;
  allowCleartext?: boolean;
}

export interface ProposeOptions {
  /** Names the act, such as `refund-ticket-12`, so that a restart cannot repeat it. */
  idempotencyKey?: string;
  reason?: string;
  evidence?: Evidence[];
  session?: string;
  signal?: AbortSignal;
}

export interface PlanOptions extends ProposeOptions {
  /** The default is `stop`. */
  onFailure?: "stop" | "continue";
}

export interface WaitOptions {
  /** In seconds. The default is for ever. */
  timeout?: number;
  signal?: AbortSignal;
}

type Query = Record<string, string | number | undefined>;

function variable(name: string): string | undefined {
  return (globalThis as { process?: { env: Record<string, string | undefined> } }).process?.env[name];
}

function pathOf(proposal: Proposal | string): string {
  return `/v1/proposals/${encodeURIComponent(typeof proposal === "string" ? proposal : proposal.proposal_id)}`;
}

function pathOfPlan(plan: Plan | string): string {
  return `/v1/plans/${encodeURIComponent(typeof plan === "string" ? plan : plan.plan_id)}`;
}

export class Gate {
  readonly #url: string;
  readonly #token: string;
  readonly #patience: number;

  constructor({ url, token, patience = 60, allowCleartext = false }: GateOptions = {}) {
    this.#url = (url || variable("ACTIOND_URL") || "http://127.0.0.1:8787").replace(/\/$/, "");
    this.#token = (token || variable("ACTIOND_TOKEN") || "").trim();
    this.#patience = patience;
    if (!/^[!-~]+$/.test(this.#token)) throw new Error("give an agent's token, or set ACTIOND_TOKEN");
    const { protocol, hostname } = new URL(this.#url);
    if (protocol !== "https:" && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname) && !allowCleartext) {
      throw new Error("the token would cross the network in clear; use https, or set allowCleartext");
    }
  }

  /** Resolves as soon as the proposal is stored. */
  propose(action: string, params: Record<string, unknown> = {}, options: ProposeOptions = {}): Promise<Proposal> {
    return this.#submit("/v1/proposals", { action, params }, options);
  }

  /** Waits for it to end, through restarts and outages. After `timeout` it gives it as it stands. */
  async wait(proposal: Proposal | string, options: WaitOptions = {}): Promise<Proposal> {
    return typeof proposal !== "string" && hasEnded(proposal) ? proposal : this.#wait(pathOf(proposal), options);
  }

  async #wait<T extends Proposal | Plan>(path: string, { timeout = Infinity, signal }: WaitOptions): Promise<T> {
    const deadline = performance.now() + 1000 * timeout;
    for (;;) {
      const askedAt = performance.now();
      const wait = Math.max(0, Math.min(LONGEST_WAIT_SECONDS, (deadline - askedAt) / 1000)).toFixed(3);
      const latest = await this.#send<T>(path, { wait }, undefined, { deadline, signal });
      if (hasEnded(latest) || performance.now() >= deadline) return latest;
      // A gate that is busy or stopping answers early.
      await pause(Math.max(0, Math.min(askedAt + 1000, deadline) - performance.now()), signal);
    }
  }

  get(proposal: Proposal | string): Promise<Proposal> {
    return this.#send(pathOf(proposal));
  }

  cancel(proposal: Proposal | string): Promise<Proposal> {
    return this.#send(`${pathOf(proposal)}/cancel`, {}, {});
  }

  /** Several actions that are decided together and run in order. Resolves as soon as the plan is stored. */
  proposePlan(title: string, steps: Step[], options: PlanOptions = {}): Promise<Plan> {
    const { onFailure, ...rest } = options;
    return this.#submit("/v1/plans", { title, steps, on_failure: onFailure }, rest);
  }

  async waitPlan(plan: Plan | string, options: WaitOptions = {}): Promise<Plan> {
    return typeof plan !== "string" && hasEnded(plan) ? plan : this.#wait(pathOfPlan(plan), options);
  }

  getPlan(plan: Plan | string): Promise<Plan> {
    return this.#send(pathOfPlan(plan));
  }

  /** Withdraws the steps that have not begun. */
  cancelPlan(plan: Plan | string): Promise<Plan> {
    return this.#send(`${pathOfPlan(plan)}/cancel`, {}, {});
  }

  /** This agent's own, newest first. */
  async proposals(filter: { state?: State; session?: string; limit?: number } = {}): Promise<Proposal[]> {
    const { state, session, limit = 50 } = filter;
    const found: Proposal[] = [];
    let after: string | undefined;
    do {
      const query = { state, session, after, limit: limit - found.length };
      const page = await this.#send<{ proposals: Proposal[]; next: string | null }>("/v1/proposals", query);
      found.push(...page.proposals);
      after = page.next ?? undefined;
    } while (after && found.length < limit);
    return found;
  }

  /** The best matches for `query`, or else every action. */
  async actions(query?: string, { limit }: { limit?: number } = {}): Promise<Action[]> {
    return (await this.#send<{ actions: Action[] }>("/v1/actions", { q: query, limit })).actions;
  }

  async #submit<T>(path: string, subject: object, options: ProposeOptions): Promise<T> {
    const { idempotencyKey: ownKey, reason, evidence, session, signal, ...unknown } = options;
    // A misspelt key that was passed over could pay twice.
    const [stray] = Object.keys(unknown);
    if (stray) throw new TypeError(`there is no option ${stray}; use idempotencyKey, reason, evidence, session or signal`);
    // A made-up key makes this call's retries safe. `match_intent` keeps it from hiding a repeat of an earlier call.
    const idempotencyKey = ownKey || MADE_UP + crypto.randomUUID();
    const keys = { idempotency_key: idempotencyKey, match_intent: idempotencyKey.startsWith(MADE_UP) || undefined };
    const body = { ...subject, reason, evidence, session, ...keys };
    return this.#send(path, {}, body, { signal, idempotencyKey });
  }

  async #send<T>(path: string, query: Query = {}, body?: object, limits: Partial<Limits> = {}): Promise<T> {
    const url = new URL(this.#url + path);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const text = body && JSON.stringify(body);
    const attempt = (): Promise<Response> => {
      const timeout = AbortSignal.timeout(Math.ceil(1000 * (Number(query.wait ?? 0) + 30)));
      return fetch(url, {
        method: text ? "POST" : "GET",
        headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
        body: text,
        redirect: "manual",
        signal: limits.signal ? AbortSignal.any([limits.signal, timeout]) : timeout,
      });
    };
    return retrying(attempt, { deadline: performance.now() + 1000 * this.#patience, ...limits });
  }
}
