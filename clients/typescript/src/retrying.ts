import { type Problem, Refused, Unreachable } from "./errors.js";

const LONGEST_PAUSE_MS = 5000;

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
      const body: (Problem & { message?: string }) | null = await outcome.json().catch(() => null);
      // A blocked proposal comes with 403, and is an answer like any other.
      if (body && (outcome.ok || (status === 403 && body.message))) return body as T;
      // That one limit lifts only when people decide, so asking again at once is no use.
      const isPassing = (status === 408 || status === 429) && body?.code !== "too_many_pending";
      if (status >= 300 && status < 500 && !isPassing) {
        // These come before the gate looks the key up, so they say nothing of an earlier try.
        const isInDoubt = idempotencyKey && mayHaveArrived && (status === 401 || status === 403);
        throw isInDoubt ? new Unreachable(`it now answers ${status}`, idempotencyKey) : new Refused(status, body ?? {});
      }
      wait = Math.max(wait, 1000 * (Number(outcome.headers.get("retry-after")) || 0));
      cause = body?.detail ?? `status ${status}`;
      if (isPassing && !mayHaveArrived && performance.now() + wait > deadline) throw new Refused(status, body ?? {});
      mayHaveArrived ||= !isPassing;
    }
    signal?.throwIfAborted();
    if (performance.now() + wait > deadline) throw new Unreachable(cause, idempotencyKey);
    await pause(wait, signal);
  }
}
