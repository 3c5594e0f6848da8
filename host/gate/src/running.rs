//! Proposals that this gate has handed to an executor, kept so that a report need not read them again.
//!
//! A copy may be out of date. Its commit then conflicts, and the proposal is read after all.

use std::collections::HashMap;

use actiond_core::units::Timestamp;
use actiond_core::work::Lease;
use actiond_store::Stored;
use parking_lot::Mutex;

/// By grant id, so that a copy is never used for a later attempt.
#[derive(Default)]
pub(crate) struct Running(Mutex<HashMap<String, Stored>>);

impl Running {
    pub fn keep(&self, stored: Stored) {
        if let Some(attempt) = stored.proposal.attempts.last() {
            self.0.lock().insert(attempt.grant_id.clone(), stored);
        }
    }

    pub fn take(&self, lease: &Lease) -> Option<Stored> {
        self.0.lock().remove(&lease.grant_id).filter(|stored| stored.proposal.id == lease.proposal_id)
    }

    /// Their reports may have gone to another gate.
    pub fn forget_overdue(&self, now: Timestamp) {
        self.0.lock().retain(|_, stored| stored.proposal.due_at.is_some_and(|due| due > now));
    }
}
