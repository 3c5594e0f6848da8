// A proposal that is blocked, denied or failed is an answer, and throws nothing.

export interface Problem {
  code?: string;
  detail?: string;
  connect_url?: string;
  errors?: { field: string; message: string }[];
}

/** The gate refused the request, for example because a parameter is wrong. The request did nothing. */
export class Refused extends Error {
  override readonly name = "Refused";
  readonly code: string;
  readonly errors: NonNullable<Problem["errors"]>;
  /** With the code `not_connected`, this is where the user can connect their account. */
  readonly connectUrl?: string;

  constructor(
    readonly status: number,
    problem: Problem,
  ) {
    super(problem.detail ?? `the server answered ${status}, and not as a gate would`);
    this.code = problem.code ?? "";
    this.errors = problem.errors ?? [];
    this.connectUrl = problem.connect_url;
  }
}

/** The gate gave no usable answer in time. A proposal may have been stored: repeat it with `idempotencyKey`. */
export class Unreachable extends Error {
  override readonly name = "Unreachable";

  constructor(
    cause: string,
    readonly idempotencyKey?: string,
  ) {
    const advice = idempotencyKey ? `; it may have the proposal, so repeat it with the key ${idempotencyKey}` : "";
    super(`the gate did not answer (${cause})${advice}`);
  }
}
