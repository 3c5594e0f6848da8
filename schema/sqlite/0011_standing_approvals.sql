-- An approval that also covers later proposals like the one that it was given on.
CREATE TABLE standing_approvals (
    id         TEXT PRIMARY KEY,
    agent      TEXT NOT NULL,
    acting_for TEXT NOT NULL,
    action     TEXT NOT NULL,
    likeness   TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    uses       INTEGER NOT NULL,
    ended_at   INTEGER,
    -- Why it was ended before its time.
    ended_why  TEXT,
    -- The signed approval, as JSON. The columns before `uses` only find it.
    record     TEXT NOT NULL
) STRICT;

CREATE INDEX standing_in_force ON standing_approvals (agent, acting_for, action, expires_at) WHERE ended_at IS NULL;

CREATE TABLE standing_uses (
    standing_id TEXT NOT NULL,
    proposal_id TEXT NOT NULL,
    PRIMARY KEY (standing_id, proposal_id)
) STRICT;
