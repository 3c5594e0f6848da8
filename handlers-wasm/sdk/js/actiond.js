// Write an actiond handler in JavaScript or TypeScript. Requests go through plain `fetch`.

/** Enough for an API's explanation; an HTML error page should not fill the agent's context. */
const QUOTED_CHARS = 500;

/**
 * `invalid`: the parameters are wrong. `rejected`: the upstream refused for good.
 * `transient`: a passing fault; the host tries again only where that cannot repeat a write.
 * `unknown`: the action may have taken effect; a person resolves it.
 * @typedef {"invalid" | "rejected" | "transient" | "unknown"} FailureKind
 */

/**
 * @typedef {object} Invocation
 * @property {string} proposalId
 * @property {string} action
 * @property {string} target
 * @property {string} params
 * @property {string} context
 * @property {string} agent
 * @property {string} [user]
 * @property {string} idempotencyKey
 * @property {number} attempt
 * @property {{ name: string, baseUrl: string }[]} upstreams
 */

/** Throw one to end the run without a result. The agent reads the message. */
export class Failure extends Error {
  /**
   * @param {FailureKind} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    /** The component's bindings return a thrown error's `payload` to the host. */
    this.payload = { tag: kind, val: message.toWellFormed() };
  }
}

/** One attempt at one approved proposal. */
export class Call {
  #upstreams;

  /** @param {Invocation} invocation */
  constructor(invocation) {
    this.proposalId = invocation.proposalId;
    this.action = invocation.action;
    this.target = invocation.target;
    this.agent = invocation.agent;
    /** The authenticated person the agent acts for. */
    this.user = invocation.user;
    /** The same on every attempt. The host fills an upstream's idempotency header by itself. */
    this.idempotencyKey = invocation.idempotencyKey;
    /** Counts from 1. */
    this.attempt = invocation.attempt;
    /**
     * The manifest's `[settings]` table.
     * @type {Record<string, unknown>}
     */
    this.settings = JSON.parse(invocation.context).settings;
    /**
     * The facts that the manifest's egress rules name.
     * @type {Record<string, unknown>}
     */
    this.facts = JSON.parse(invocation.context).facts ?? {};
    this.#upstreams = invocation.upstreams;
  }

  /**
   * A URL below an upstream that the manifest names. Each segment is escaped.
   * @param {string} upstream
   * @param {...(string | number)} segments
   * @returns {string}
   */
  url(upstream, ...segments) {
    const found = this.#upstreams.find(({ name }) => name === upstream);
    if (!found) {
      throw new Failure(
        "rejected",
        `the handler needs the upstream \`${upstream}\`; name it in an [[egress]] rule of the manifest`,
      );
    }
    return [found.baseUrl, ...segments.map((segment) => encodeURIComponent(segment))].join("/");
  }
}

/**
 * Makes the component's export: `export const action = handler(run)`.
 * @template Params
 * @param {(call: Call, params: Params) => unknown} run Returns the result, or a promise of it.
 * @returns {{ run(invocation: Invocation): Promise<string> }}
 */
export function handler(run) {
  return {
    async run(invocation) {
      const result = await run(new Call(invocation), JSON.parse(invocation.params));
      return JSON.stringify(result ?? null);
    },
  };
}

/**
 * Awaits a `fetch` and returns its JSON, or null for an empty body.
 * Anything but a 2xx becomes the failure that its status usually means.
 * @template [Answer=unknown]
 * @param {Promise<Response> | Response} pending
 * @returns {Promise<Answer>}
 */
export async function readJson(pending) {
  let response, text;
  try {
    response = await pending;
    // The engine's own `text()` throws on bytes that are not UTF-8, and keeps a byte order mark.
    text = new TextDecoder().decode(await response.arrayBuffer());
  } catch (error) {
    // The host knows whether a write is in doubt, and then repeats it only if the action is idempotent.
    throw new Failure("transient", `the request got no answer, and may have taken effect: ${String(error)}`);
  }
  if (!response.ok) {
    throw new Failure(failureKind(response), describe(response, text));
  }
  try {
    return JSON.parse(text || "null");
  } catch {
    throw new Failure("transient", describe(response, `not the expected JSON: ${text}`));
  }
}

/**
 * @param {Response} response
 * @returns {FailureKind}
 */
function failureKind({ status, headers }) {
  if ([400, 404, 410, 413, 422].includes(status)) return "invalid";
  if ([408, 425, 429].includes(status) || status >= 500) return "transient";
  if (status === 403 && headers.has("retry-after")) return "transient";
  // After a redirect the host still ends a write as unknown.
  return "rejected";
}

/**
 * @param {Response} response
 * @param {string} detail
 * @returns {string}
 */
function describe({ status }, detail) {
  // A character takes up to two of a string's units.
  const characters = [...detail.trim().slice(0, 2 * QUOTED_CHARS + 1)];
  const quoted = characters.slice(0, QUOTED_CHARS).join("") + (characters.length > QUOTED_CHARS ? "…" : "");
  return `the upstream answered ${status}${quoted && ": "}${quoted}`;
}
