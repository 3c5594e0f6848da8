DROP TABLE old_proposals, old_audit, listings, grants;
