-- A person's own account at an upstream. Only executors can open `sealed`.
CREATE TABLE connections (
    id           TEXT COLLATE "C" PRIMARY KEY,
    acting_for   TEXT COLLATE "C" NOT NULL,
    upstream     TEXT COLLATE "C" NOT NULL,
    terms        TEXT COLLATE "C" NOT NULL,
    connected_at BIGINT NOT NULL,
    -- It rises with each refresh.
    version      BIGINT NOT NULL,
    -- Set while an executor is refreshing it.
    locked_until BIGINT,
    -- Set once the provider has refused to refresh it.
    lapsed_at    BIGINT,
    sealed       TEXT COLLATE "C" NOT NULL
);
CREATE UNIQUE INDEX connections_of_user ON connections (acting_for, upstream);
