-- A pause may now also have the scope 'user:NAME'. The breaker counts a user under that same text in `refusals.agent`.
-- `ends_at` is null for a pause that only a person lifts.
ALTER TABLE pauses ADD COLUMN ends_at INTEGER;
