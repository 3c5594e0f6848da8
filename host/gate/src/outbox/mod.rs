//! Notifications that have yet to be sent. The engine fills the outbox, and a server empties it.

mod blank;
mod gather;
mod plans;

use std::time::Duration;

use actiond_core::units::Timestamp;
pub use actiond_store::outbox::{Backlog, DeliveryResult, Notice};

pub use self::blank::{CARD_UPDATE, notice};
pub use self::gather::POLL;
use crate::change::new_id;
use crate::{Gate, Refusal, Reviewer};

/// A notice that no other gate sends while its route's lease lasts.
pub struct Leased {
    pub notice: Notice,
    holder: String,
}

/// What waits on one route, and the newest of its notices that have met trouble.
pub struct RouteState {
    pub backlog: Backlog,
    pub retrying: Vec<Notice>,
    pub given_up: Vec<Notice>,
}

impl Gate {
    /// Takes the route's next notice, if one is due.
    pub async fn lease_notice(&self, route: &str, lease: Duration) -> Result<Option<Leased>, Refusal> {
        let holder = new_id();
        Ok(self.store.claim_notice(route, &holder, self.now() + lease).await?.map(|notice| Leased { notice, holder }))
    }

    /// Records an attempt, and leaves the route alone until `quiet_until`.
    pub async fn settle_notice(
        &self,
        leased: Leased,
        result: DeliveryResult,
        quiet_until: Timestamp,
    ) -> Result<(), Refusal> {
        Ok(self.store.settle_notice(&leased.notice, &leased.holder, result, quiet_until).await?)
    }

    /// Where this proposal's cards on this route are, oldest first.
    pub async fn receipts(&self, route: String, proposal_id: String) -> Result<Vec<String>, Refusal> {
        Ok(self.store.receipts(&route, &proposal_id).await?)
    }

    /// `most` bounds each list of notices.
    pub async fn route_state(&self, route: String, most: usize) -> Result<RouteState, Refusal> {
        Ok(RouteState {
            backlog: self.store.route_backlog(&route).await?,
            retrying: self.store.troubled_notices(&route, false, most).await?,
            given_up: self.store.troubled_notices(&route, true, most).await?,
        })
    }

    /// Makes the route's failed notices due now, and says how many there are.
    pub async fn retry_notices(&self, reviewer: &Reviewer, route: String) -> Result<usize, Refusal> {
        reviewer.check_may_act()?;
        Ok(self.store.retry_notices(&route).await?)
    }
}
