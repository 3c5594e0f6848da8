-- Lookups that a gate is waiting for. They pass through the store, since the executor may be asking another gate.
-- A row lasts for seconds. Both texts are encrypted with the gates' key.
CREATE TABLE lookups (
    id            TEXT PRIMARY KEY,
    agent         TEXT NOT NULL,
    action        TEXT NOT NULL,
    action_digest TEXT NOT NULL,
    expires_at    INTEGER NOT NULL,
    executor      TEXT,              -- the one that has taken it
    answer        TEXT,
    request       TEXT NOT NULL
) STRICT;
