-- Times are milliseconds since the Unix epoch. `record` is the proposal, as JSON; the other
-- columns repeat the parts of it that are searched.
CREATE TABLE proposals (
    id              TEXT COLLATE "C" PRIMARY KEY,   -- a UUIDv7, so id order is age order
    state           TEXT COLLATE "C" NOT NULL,
    agent           TEXT COLLATE "C" NOT NULL,
    acting_for      TEXT COLLATE "C" NOT NULL,      -- '' when there is no user
    action          TEXT COLLATE "C" NOT NULL,
    action_digest   TEXT COLLATE "C",
    intent_hash     TEXT COLLATE "C" NOT NULL,
    proposed_hash   TEXT COLLATE "C" NOT NULL,      -- the intent hash before any edit
    idempotency_key TEXT COLLATE "C",
    created_at      BIGINT NOT NULL,
    not_before      BIGINT,
    due_at          BIGINT,
    record          TEXT COLLATE "C" NOT NULL
);

CREATE INDEX proposals_by_state ON proposals (state, id);
CREATE UNIQUE INDEX proposals_by_key ON proposals (agent, acting_for, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- The rest cover only proposals in flight, so they stay small however long the history.
CREATE INDEX open_by_intent ON proposals (proposed_hash)
    WHERE state IN ('pending', 'approved', 'running', 'unknown');
CREATE INDEX open_by_edited_intent ON proposals (intent_hash)
    WHERE state IN ('pending', 'approved', 'running', 'unknown') AND intent_hash <> proposed_hash;
CREATE INDEX pending_by_agent ON proposals (agent) WHERE state = 'pending';
CREATE INDEX approved_by_queue ON proposals (agent, action_digest, id) WHERE state = 'approved';
CREATE INDEX proposals_by_deadline ON proposals (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE grants (
    id          TEXT COLLATE "C" PRIMARY KEY,
    proposal_id TEXT COLLATE "C" NOT NULL,
    token       TEXT COLLATE "C" NOT NULL,
    expires_at  BIGINT NOT NULL,
    spent_at    BIGINT
);

-- `hash` is the SHA-256 of `entry`, which holds the previous hash and the SHA-256 of `content`.
-- Parameters and notes are only in `content`, so they can be removed without breaking the chain.
CREATE TABLE audit (
    seq         BIGINT PRIMARY KEY,
    proposal_id TEXT COLLATE "C",
    entry       TEXT COLLATE "C" NOT NULL,
    content     TEXT COLLATE "C",
    hash        TEXT COLLATE "C" NOT NULL
);

CREATE INDEX audit_by_proposal ON audit (proposal_id);
