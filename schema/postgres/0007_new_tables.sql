-- Sets the tables of 0.1 aside and makes their successors. The gate then copies each record and
-- each audit entry across, and the next migration drops what was set aside.
DROP INDEX proposals_by_state, proposals_by_key, open_by_intent, open_by_edited_intent, pending_by_agent,
    approved_by_queue, proposals_by_deadline, waiting_listings, audit_by_proposal;
ALTER TABLE proposals RENAME TO old_proposals;
ALTER INDEX proposals_pkey RENAME TO old_proposals_pkey;
ALTER TABLE audit RENAME TO old_audit;
ALTER INDEX audit_pkey RENAME TO old_audit_pkey;

-- A commit is sent whole, in one round trip, so a check that fails has to end it from inside.
CREATE FUNCTION require(holds BOOLEAN, code TEXT DEFAULT 'AD001') RETURNS BIGINT LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE EXCEPTION 'another change came first, and the gate will decide again' USING ERRCODE = code;
    END IF;
    RETURN 1;
END
$$;

-- One short row for each proposal, which is all that a search reads. Times are milliseconds since the Unix epoch.
CREATE TABLE proposals (
    id              TEXT COLLATE "C" PRIMARY KEY,  -- a UUIDv7, so id order is age order
    version         BIGINT NOT NULL,               -- a change is stored only over the version that it was decided on
    state           TEXT COLLATE "C" NOT NULL,
    measures        BIGINT NOT NULL,               -- one bit for each column of `tallies` that counts it
    deciders        TEXT COLLATE "C" NOT NULL,     -- groups and names, each between line feeds; '' for anyone
    words           TEXT COLLATE "C" NOT NULL,     -- in lower case
    large           TEXT COLLATE "C",              -- JSON: for each part that its record leaves out, a digest in `large_values`
    agent           TEXT COLLATE "C" NOT NULL,
    acting_for      TEXT COLLATE "C" NOT NULL,     -- '' when there is no user
    action          TEXT COLLATE "C" NOT NULL,
    rule            TEXT COLLATE "C" NOT NULL,     -- the rule that first decided, under which it is tallied
    idempotency_key TEXT COLLATE "C"
);

INSERT INTO proposals
SELECT id, 1, old.state, coalesce(measures, 0), coalesce(deciders, ''), coalesce(words, ''), NULL, old.agent,
    acting_for, old.action, coalesce(rule, ''), idempotency_key
FROM old_proposals old LEFT JOIN listings USING (id) ORDER BY id;

CREATE INDEX proposals_by_state ON proposals (state, id);
CREATE INDEX waiting_proposals ON proposals (state, id, agent, action, deciders)
    WHERE state = 'pending' OR state = 'unknown';
CREATE UNIQUE INDEX proposals_by_key ON proposals (agent, acting_for, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- Proposals that are pending, approved, running or unknown. Rows pass through quickly, so it is vacuumed often.
CREATE TABLE open_proposals (
    id            TEXT COLLATE "C" PRIMARY KEY,
    state         TEXT COLLATE "C" NOT NULL,
    agent         TEXT COLLATE "C" NOT NULL,
    action        TEXT COLLATE "C" NOT NULL,
    action_digest TEXT COLLATE "C",
    proposed_hash TEXT COLLATE "C" NOT NULL,  -- the intent hash before any edit
    distinct_as   TEXT COLLATE "C" NOT NULL,  -- '' if no other such proposal may have that hash; otherwise the id
    edited_hash   TEXT COLLATE "C",
    not_before    BIGINT,
    due_at        BIGINT,
    grant_token   TEXT COLLATE "C",           -- the newest grant
    grant_spent   BIGINT NOT NULL,
    record        TEXT COLLATE "C" NOT NULL,  -- the proposal, as JSON
    taken_until   BIGINT NOT NULL DEFAULT 0   -- until then, one gate is claiming it and the others pass it over
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE UNIQUE INDEX open_by_intent ON open_proposals (proposed_hash, distinct_as);
CREATE INDEX open_by_edited_intent ON open_proposals (edited_hash) WHERE edited_hash IS NOT NULL;
CREATE INDEX pending_by_agent ON open_proposals (agent) WHERE state = 'pending';
CREATE INDEX approved_by_queue ON open_proposals (agent, action, action_digest, id, not_before) WHERE state = 'approved';
CREATE INDEX open_by_deadline ON open_proposals (due_at) WHERE due_at IS NOT NULL;

-- Every BYTEA is a Zstandard frame, made with schema/dictionary.txt.
CREATE TABLE closed_proposals (
    id     TEXT COLLATE "C" PRIMARY KEY,
    record BYTEA NOT NULL
);

-- A proposal's record and its audit entries share these.
CREATE TABLE large_values (
    proposal_id TEXT COLLATE "C" NOT NULL,
    digest      TEXT COLLATE "C" NOT NULL,
    value       BYTEA NOT NULL,
    PRIMARY KEY (proposal_id, digest)
);

-- `hash` is the SHA-256 of `entry`, which holds the previous hash and the SHA-256 of `content`.
-- Parameters and notes are only in `content`, so they can be removed without breaking the chain.
CREATE TABLE audit (
    seq         BIGINT PRIMARY KEY,
    hash        TEXT COLLATE "C" NOT NULL,
    entry       BYTEA NOT NULL,
    proposal_id TEXT COLLATE "C",
    content     BYTEA,
    large       TEXT COLLATE "C"  -- JSON: for each field that `content` leaves null, a digest in `large_values`
);

CREATE INDEX audit_by_proposal ON audit (proposal_id);

-- An entry commits here with its change, and a moment later a gate gives it its place in `audit`.
CREATE TABLE unsealed_audit (
    id               BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    entry            TEXT COLLATE "C" NOT NULL,
    is_configuration BIGINT NOT NULL,
    proposal_id      TEXT COLLATE "C",
    content          BYTEA,
    large            TEXT COLLATE "C"
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- A charge counts until `lapses_at`. Releasing one sets that to zero, and the sweep takes it off its account.
ALTER TABLE charges DROP CONSTRAINT charges_pkey;
ALTER TABLE charges REPLICA IDENTITY FULL;
CREATE INDEX charges_by_proposal ON charges (proposal_id);

ALTER TABLE sessions ADD COLUMN seen_at BIGINT NOT NULL DEFAULT 0;
UPDATE sessions SET seen_at = extract(epoch FROM now()) * 1000;
CREATE INDEX sessions_by_last_use ON sessions (seen_at);
