-- One row for each notification. It holds no parameters: the text is made when it is sent.
CREATE TABLE outbox (
    id          TEXT COLLATE "C" PRIMARY KEY,   -- a UUIDv7; receivers see it, the same on every attempt
    route       TEXT COLLATE "C" NOT NULL,
    recipient   TEXT COLLATE "C" NOT NULL,      -- an email address, or ''
    cause       TEXT COLLATE "C" NOT NULL,      -- one cause is told once
    topic       TEXT COLLATE "C" NOT NULL,
    proposal_id TEXT COLLATE "C",
    facts       TEXT COLLATE "C" NOT NULL,      -- JSON
    happened_at BIGINT NOT NULL,   -- in the future, for a reminder
    state       TEXT COLLATE "C" NOT NULL,      -- waiting, sent, failed or skipped
    attempts    BIGINT NOT NULL,
    due_at      BIGINT NOT NULL,   -- the next attempt; once it has ended, the last one
    error       TEXT COLLATE "C",
    receipt     TEXT COLLATE "C"                -- where a Slack card is
);

CREATE UNIQUE INDEX outbox_by_cause ON outbox (route, cause, recipient);
CREATE INDEX outbox_by_state ON outbox (route, state, due_at);
CREATE INDEX outbox_by_proposal ON outbox (proposal_id);

-- Whoever holds a route's lease is the only gate that sends on it.
CREATE TABLE outbox_leases (
    route      TEXT COLLATE "C" PRIMARY KEY,
    holder     TEXT COLLATE "C" NOT NULL,
    expires_at BIGINT NOT NULL
);

-- The last audit entry that has been turned into notifications. No row while there is no route.
CREATE TABLE outbox_cursor (
    id  BIGINT PRIMARY KEY CHECK (id = 1),
    seq BIGINT NOT NULL
);
