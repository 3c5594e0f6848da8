-- Several proposals that are decided together, and run in order.
CREATE TABLE plans (
    id              TEXT PRIMARY KEY,
    -- It also rises when a step ends or goes to people, so that no change to the plan overlooks that.
    version         INTEGER NOT NULL,
    state           TEXT NOT NULL,
    agent           TEXT NOT NULL,
    acting_for      TEXT NOT NULL,
    idempotency_key TEXT,
    -- What recognises a repeat with no key, while the plan has yet to run or may have run.
    open_hash       TEXT,
    -- Whether a step has changed since the gate last looked at the plan.
    is_due          INTEGER NOT NULL,
    record          TEXT NOT NULL
) STRICT;

CREATE UNIQUE INDEX plans_by_key ON plans (agent, acting_for, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE UNIQUE INDEX open_plans ON plans (open_hash) WHERE open_hash IS NOT NULL;
CREATE INDEX plans_by_state ON plans (state, id);
CREATE INDEX due_plans ON plans (id) WHERE is_due = 1;
