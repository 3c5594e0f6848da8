export type State =
  | "pending"
  | "approved"
  | "running"
  | "succeeded"
  | "failed"
  | "unknown"
  | "blocked"
  | "denied"
  | "expired"
  | "cancelled";

export interface Proposal {
  proposal_id: string;
  /** Only `succeeded` means that it happened. */
  state: State;
  /** One sentence that is safe to repeat to the user. */
  message: string;
  action: string;
  params: Record<string, unknown>;
  target: string;
  summary: string;
  result: unknown;
  error: { code: string; message: string } | null;
  [other: string]: unknown;
}

export interface Step {
  action: string;
  params: Record<string, unknown>;
}

export interface Plan {
  plan_id: string;
  /** Steps may have run even if it is not `succeeded`; each step's own state says. */
  state: State;
  /** It is safe to repeat to the user. */
  message: string;
  title: string;
  steps: Proposal[];
  [other: string]: unknown;
}

/** Text that led to a proposal, quoted exactly. */
export interface Evidence {
  source: string;
  text: string;
}

export interface Action {
  name: string;
  description: string;
  effect: "read" | "reversible" | "irreversible";
  schema: Record<string, unknown>;
}

export function hasEnded(subject: Proposal | Plan): boolean {
  return !["pending", "approved", "running"].includes(subject.state);
}
