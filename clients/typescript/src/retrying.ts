import { type Problem, Refused, Unreachable } from "./errors.js";

const LONGEST_PAUSE_MS = 5000;
// The gate gives these only once it has looked the key up. Any other refusal says nothing of an earlier try.
const AFTER_THE_KEY = ["invalid_params", "lookup_failed", "idempotency_conflict", "too_many_pending"];

/** One try of a request that is safe to repeat. */
export type Attempt = () => Promise<Response>;

export interface Limits {
  /** As `performance.now()` counts. */
  deadline: number;
  signal?: AbortSignal;
  idempotencyKey?: string;
}

export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, ms);
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** Repeats a request through outages and rate limits, and gives its body. */
export async function retrying<T>(attempt: Attempt, { deadline, signal, idempotencyKey }: Limits): Promise<T> {
  let mayHaveArrived = false;
  for (let longest = 100; ; longest = Math.min(2 * longest, LONGEST_PAUSE_MS)) {
    let wait = longest * (0.5 + Math.random() / 2);
    let cause: string;
    const outcome = await attempt().catch((error: unknown) => String((error as Error).cause ?? error));
    if (typeof outcome === "string") {
      cause = outcome;
      mayHaveArrived = true;
    } else {
      const { status } = outcome;
      const body: (Problem & { proposal_id?: string; plan_id?: string }) | null = await outcome.json().catch(() => null);
      // A blocked proposal comes with 403, and is an answer like any other.
      if (body && (outcome.ok || (status === 403 && (body.proposal_id || body.plan_id)))) return body as T;
      // That one limit lifts only when people decide, so asking again at once is no use.
      const isPassing = (status === 408 || status === 429) && body?.code !== "too_many_pending";
      if (status >= 300 && status < 500 && !isPassing) {
        const isInDoubt = idempotencyKey && mayHaveArrived && !AFTER_THE_KEY.includes(body?.code ?? "");
        throw isInDoubt ? new Unreachable(`it now answers ${status}`, idempotencyKey) : new Refused(status, body ?? {});
      }
      wait = Math.max(wait, 1000 * (Number(outcome.headers.get("retry-after")) || 0));
      cause = body?.detail ?? `status ${status}`;
      if (isPassing && !mayHaveArrived && performance.now() + wait > deadline) throw new Refused(status, body ?? {});
      mayHaveArrived ||= !isPassing;
    }
    if (!signal?.aborted && performance.now() + wait > deadline) throw new Unreachable(cause, idempotencyKey);
    try {
      await pause(wait, signal);
    } catch (reason) {
      // The caller needs the key, since the proposal may have been stored.
      throw idempotencyKey && mayHaveArrived ? new Unreachable(`aborted: ${reason}`, idempotencyKey) : reason;
    }
  }
}
