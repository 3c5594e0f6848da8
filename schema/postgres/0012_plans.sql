-- Several proposals that are decided together, and run in order.
CREATE TABLE plans (
    id              TEXT COLLATE "C" PRIMARY KEY,
    -- It also rises when a step ends or goes to people, so that no change to the plan overlooks that.
    version         BIGINT NOT NULL,
    state           TEXT COLLATE "C" NOT NULL,
    agent           TEXT COLLATE "C" NOT NULL,
    acting_for      TEXT COLLATE "C" NOT NULL,
    idempotency_key TEXT COLLATE "C",
    -- What recognises a repeat with no key, while the plan has yet to run or may have run.
    open_hash       TEXT COLLATE "C",
    -- Whether a step has changed since the gate last looked at the plan.
    is_due          BIGINT NOT NULL,
    record          TEXT COLLATE "C" NOT NULL
);

CREATE UNIQUE INDEX plans_by_key ON plans (agent, acting_for, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE UNIQUE INDEX open_plans ON plans (open_hash) WHERE open_hash IS NOT NULL;
CREATE INDEX plans_by_state ON plans (state, id);
CREATE INDEX due_plans ON plans (id) WHERE is_due = 1;
