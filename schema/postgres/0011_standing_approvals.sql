-- An approval that also covers later proposals like the one that it was given on.
CREATE TABLE standing_approvals (
    id         TEXT COLLATE "C" PRIMARY KEY,
    agent      TEXT COLLATE "C" NOT NULL,
    acting_for TEXT COLLATE "C" NOT NULL,
    action     TEXT COLLATE "C" NOT NULL,
    likeness   TEXT COLLATE "C" NOT NULL,
    expires_at BIGINT NOT NULL,
    uses       BIGINT NOT NULL,
    ended_at   BIGINT,
    -- Why it was ended before its time.
    ended_why  TEXT COLLATE "C",
    -- The signed approval, as JSON. The columns before `uses` only find it.
    record     TEXT COLLATE "C" NOT NULL
);

CREATE INDEX standing_in_force ON standing_approvals (agent, acting_for, action, expires_at) WHERE ended_at IS NULL;

CREATE TABLE standing_uses (
    standing_id TEXT COLLATE "C" NOT NULL,
    proposal_id TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (standing_id, proposal_id)
);
