DROP TABLE old_proposals;
DROP TABLE old_audit;
DROP TABLE listings;
DROP TABLE grants;
