-- Who is logged in to the inbox. A row holds only the hash of its cookie, and counts only while
-- the gate's signature in `record` verifies.
CREATE TABLE logins (
    cookie_sha256 TEXT COLLATE "C" PRIMARY KEY,
    record        TEXT COLLATE "C" NOT NULL,
    expires_at    BIGINT NOT NULL
);

CREATE INDEX logins_by_expiry ON logins (expires_at);

-- One short row for each proposal, so that a search need not read whole records.
CREATE TABLE listings (
    id       TEXT COLLATE "C" PRIMARY KEY,
    state    TEXT COLLATE "C" NOT NULL,
    agent    TEXT COLLATE "C" NOT NULL,
    action   TEXT COLLATE "C" NOT NULL,
    rule     TEXT COLLATE "C" NOT NULL,     -- the rule that first decided, under which it is tallied
    measures BIGINT NOT NULL,  -- one bit for each column of `tallies` that counts it
    deciders TEXT COLLATE "C" NOT NULL,     -- groups and names, each between line feeds; '' for anyone
    words    TEXT COLLATE "C" NOT NULL      -- in lower case
);

CREATE INDEX waiting_listings ON listings (state, id, agent, action, deciders)
    WHERE state = 'pending' OR state = 'unknown';

-- What became of the proposals made on one day (UTC). Kept in the transaction of each change.
CREATE TABLE tallies (
    day        BIGINT NOT NULL,  -- since the Unix epoch
    agent      TEXT COLLATE "C" NOT NULL,
    action     TEXT COLLATE "C" NOT NULL,     -- '' for actions that do not exist
    rule       TEXT COLLATE "C" NOT NULL,     -- '' when no rule decided
    proposed   BIGINT NOT NULL,
    allowed    BIGINT NOT NULL,
    escalated  BIGINT NOT NULL,
    blocked    BIGINT NOT NULL,
    approved   BIGINT NOT NULL,
    edited     BIGINT NOT NULL,
    denied     BIGINT NOT NULL,
    lapsed     BIGINT NOT NULL,
    succeeded  BIGINT NOT NULL,
    failed     BIGINT NOT NULL,
    unresolved BIGINT NOT NULL,
    incidents  BIGINT NOT NULL,
    -- How long people took to decide.
    under_1m   BIGINT NOT NULL,
    under_5m   BIGINT NOT NULL,
    under_15m  BIGINT NOT NULL,
    under_1h   BIGINT NOT NULL,
    under_4h   BIGINT NOT NULL,
    under_24h  BIGINT NOT NULL,
    longer     BIGINT NOT NULL,
    PRIMARY KEY (day, agent, action, rule)
);
