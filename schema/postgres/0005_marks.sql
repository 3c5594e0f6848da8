-- Single numbers that the gate keeps: how far retention has got, and the readiness probe's last write.
CREATE TABLE marks (
    name  TEXT COLLATE "C" PRIMARY KEY,
    value BIGINT NOT NULL
);
