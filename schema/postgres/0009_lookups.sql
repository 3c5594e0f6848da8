-- Lookups that a gate is waiting for. They pass through the store, since the executor may be asking another gate.
-- A row lasts for seconds. Both texts are encrypted with the gates' key.
CREATE TABLE lookups (
    id            TEXT COLLATE "C" PRIMARY KEY,
    agent         TEXT COLLATE "C" NOT NULL,
    action        TEXT COLLATE "C" NOT NULL,
    action_digest TEXT COLLATE "C" NOT NULL,
    expires_at    BIGINT NOT NULL,
    executor      TEXT COLLATE "C",  -- the one that has taken it
    answer        TEXT COLLATE "C",
    request       TEXT COLLATE "C" NOT NULL
);
