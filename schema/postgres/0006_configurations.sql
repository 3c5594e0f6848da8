-- Where the audit chain holds each `configured` entry.
CREATE TABLE configurations (
    seq BIGINT PRIMARY KEY
);
