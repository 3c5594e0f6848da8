-- Sets the tables of 0.1 aside and makes their successors. The gate then copies each record and
-- each audit entry across, and the next migration drops what was set aside.
DROP INDEX proposals_by_state;
DROP INDEX proposals_by_key;
DROP INDEX open_by_intent;
DROP INDEX open_by_edited_intent;
DROP INDEX pending_by_agent;
DROP INDEX approved_by_queue;
DROP INDEX proposals_by_deadline;
DROP INDEX waiting_listings;
DROP INDEX audit_by_proposal;
ALTER TABLE proposals RENAME TO old_proposals;
ALTER TABLE audit RENAME TO old_audit;
ALTER TABLE charges RENAME TO old_charges;

-- One short row for each proposal, which is all that a search reads. Times are milliseconds since the Unix epoch.
CREATE TABLE proposals (
    id              TEXT PRIMARY KEY,  -- a UUIDv7, so id order is age order
    version         INTEGER NOT NULL,  -- a change is stored only over the version that it was decided on
    state           TEXT NOT NULL,
    measures        INTEGER NOT NULL,  -- one bit for each column of `tallies` that counts it
    deciders        TEXT NOT NULL,     -- groups and names, each between line feeds; '' for anyone
    words           TEXT NOT NULL,     -- in lower case
    large           TEXT,              -- JSON: for each part that its record leaves out, a digest in `large_values`
    agent           TEXT NOT NULL,
    acting_for      TEXT NOT NULL,     -- '' when there is no user
    action          TEXT NOT NULL,
    rule            TEXT NOT NULL,     -- the rule that first decided, under which it is tallied
    idempotency_key TEXT
) STRICT, WITHOUT ROWID;

INSERT INTO proposals
SELECT id, 1, old.state, coalesce(measures, 0), coalesce(deciders, ''), coalesce(words, ''), NULL, old.agent,
    acting_for, old.action, coalesce(rule, ''), idempotency_key
FROM old_proposals old LEFT JOIN listings USING (id) ORDER BY id;

CREATE INDEX proposals_by_state ON proposals (state, id);
CREATE INDEX waiting_proposals ON proposals (state, id, agent, action, deciders)
    WHERE state = 'pending' OR state = 'unknown';
CREATE UNIQUE INDEX proposals_by_key ON proposals (agent, acting_for, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- Proposals that are pending, approved, running or unknown. It stays small however long the history.
CREATE TABLE open_proposals (
    id            TEXT PRIMARY KEY,
    state         TEXT NOT NULL,
    agent         TEXT NOT NULL,
    action        TEXT NOT NULL,
    action_digest TEXT,
    proposed_hash TEXT NOT NULL,     -- the intent hash before any edit
    distinct_as   TEXT NOT NULL,     -- '' if no other such proposal may have that hash; otherwise the id
    edited_hash   TEXT,
    not_before    INTEGER,
    due_at        INTEGER,
    grant_token   TEXT,              -- the newest grant
    grant_spent   INTEGER NOT NULL,
    record        TEXT NOT NULL      -- the proposal, as JSON
) STRICT;

CREATE UNIQUE INDEX open_by_intent ON open_proposals (proposed_hash, distinct_as);
CREATE INDEX open_by_edited_intent ON open_proposals (edited_hash) WHERE edited_hash IS NOT NULL;
CREATE INDEX pending_by_agent ON open_proposals (agent) WHERE state = 'pending';
CREATE INDEX approved_by_queue ON open_proposals (agent, action, action_digest, id, not_before) WHERE state = 'approved';
CREATE INDEX open_by_deadline ON open_proposals (due_at) WHERE due_at IS NOT NULL;

-- Every BLOB is a Zstandard frame, made with schema/dictionary.txt.
CREATE TABLE closed_proposals (
    id     TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT;

-- A proposal's record and its audit entries share these.
CREATE TABLE large_values (
    proposal_id TEXT NOT NULL,
    digest      TEXT NOT NULL,
    value       BLOB NOT NULL,
    PRIMARY KEY (proposal_id, digest)
) STRICT;

-- `hash` is the SHA-256 of `entry`, which holds the previous hash and the SHA-256 of `content`.
-- Parameters and notes are only in `content`, so they can be removed without breaking the chain.
CREATE TABLE audit (
    seq         INTEGER PRIMARY KEY,
    hash        TEXT NOT NULL,
    entry       BLOB NOT NULL,
    proposal_id TEXT,
    content     BLOB,
    large       TEXT                 -- JSON: for each field that `content` leaves null, a digest in `large_values`
) STRICT;

CREATE INDEX audit_by_proposal ON audit (proposal_id);

-- A charge counts until `lapses_at`. Releasing one sets that to zero, and the sweep takes it off its account.
CREATE TABLE charges (
    proposal_id TEXT NOT NULL,
    account     TEXT NOT NULL,
    amount      TEXT NOT NULL,
    lapses_at   INTEGER NOT NULL
) STRICT;

INSERT INTO charges SELECT proposal_id, account, amount, lapses_at FROM old_charges;
DROP TABLE old_charges;
CREATE INDEX charges_by_proposal ON charges (proposal_id);
CREATE INDEX charges_by_lapse ON charges (lapses_at);

ALTER TABLE sessions ADD COLUMN seen_at INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET seen_at = unixepoch() * 1000;
CREATE INDEX sessions_by_last_use ON sessions (seen_at);
