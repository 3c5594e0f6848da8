-- A person's own account at an upstream. Only executors can open `sealed`.
CREATE TABLE connections (
    id           TEXT PRIMARY KEY,
    acting_for   TEXT NOT NULL,
    upstream     TEXT NOT NULL,
    terms        TEXT NOT NULL,
    connected_at INTEGER NOT NULL,
    -- It rises with each refresh.
    version      INTEGER NOT NULL,
    -- Set while an executor is refreshing it.
    locked_until INTEGER,
    -- Set once the provider has refused to refresh it.
    lapsed_at    INTEGER,
    sealed       TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX connections_of_user ON connections (acting_for, upstream);
