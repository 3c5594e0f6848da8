-- What policy remembers. Each lookup reads a running total or a few rows, never the history.

-- An account is one budget's total for one agent, user, session or target; or an agent's refusals.
-- Amounts are millionths, as decimal text, because they can pass 64 bits.
CREATE TABLE accounts (
    account TEXT COLLATE "C" PRIMARY KEY,
    total   TEXT COLLATE "C" NOT NULL
);

CREATE TABLE charges (
    proposal_id TEXT COLLATE "C" NOT NULL,
    account     TEXT COLLATE "C" NOT NULL,
    amount      TEXT COLLATE "C" NOT NULL,
    lapses_at   BIGINT NOT NULL,
    PRIMARY KEY (proposal_id, account)
);

CREATE INDEX charges_by_lapse ON charges (lapses_at);

CREATE TABLE recent_labels (
    agent  TEXT COLLATE "C" NOT NULL,
    label  TEXT COLLATE "C" NOT NULL,
    ran_at BIGINT NOT NULL,
    PRIMARY KEY (agent, label)
);

CREATE TABLE sessions (
    agent      TEXT COLLATE "C" NOT NULL,
    acting_for TEXT COLLATE "C" NOT NULL,
    session    TEXT COLLATE "C" NOT NULL,
    started_at BIGINT NOT NULL,
    PRIMARY KEY (agent, acting_for, session)
);

-- The breaker's count. `generation` rises at each resume, which starts a new account of refusals.
CREATE TABLE refusals (
    agent      TEXT COLLATE "C" PRIMARY KEY,
    in_a_row   BIGINT NOT NULL,
    generation BIGINT NOT NULL
);

-- `scope` is 'everything', 'agent:NAME' or 'action:NAME'.
CREATE TABLE pauses (
    scope     TEXT COLLATE "C" PRIMARY KEY,
    paused_by TEXT COLLATE "C" NOT NULL,
    note      TEXT COLLATE "C",
    paused_at BIGINT NOT NULL
);
