//! Listing and ending standing approvals.

use std::sync::Arc;

use actiond_core::audit::Actor;
use actiond_core::authority::{shared_with, why_void};
use actiond_core::standing::StoredStanding;
use actiond_store::StandingFilter;

use crate::change::detached;
use crate::views::{BriefProposal, StandingPage, StandingView};
use crate::{Code, Gate, Refusal, Reviewer};

const PAGE: usize = 200;
/// How many of an approval's uses are listed with it.
const USES_SHOWN: usize = 50;

fn no_such_approval() -> Refusal {
    Refusal::new(Code::NotFound, "there is no such standing approval")
}

impl Gate {
    /// Newest first. With `all`, those that have ended are listed too.
    pub async fn standing_approvals(
        &self,
        reviewer: &Reviewer,
        all: bool,
        after: Option<String>,
        limit: usize,
    ) -> Result<StandingPage, Refusal> {
        let mut filter = StandingFilter { only_open: !all, after, limit: PAGE };
        let mut standing = Vec::new();
        while let page @ [.., last] = &self.store.standing_approvals(&filter).await?[..] {
            filter.after = Some(last.approval.claims.id.clone());
            let is_listed = |it: &&StoredStanding| {
                reviewer.may_see(&it.approval.claims.owner()) && (all || self.why_ended(it).is_none())
            };
            for stored in page.iter().filter(is_listed) {
                if standing.len() == limit {
                    return Ok(StandingPage {
                        next: standing.last().map(|it: &StandingView| it.standing_id.clone()),
                        standing,
                    });
                }
                standing.push(self.view_of_standing(reviewer, stored).await?);
            }
        }
        Ok(StandingPage { standing, next: None })
    }

    pub async fn standing_approval(&self, reviewer: &Reviewer, id: &str) -> Result<StandingView, Refusal> {
        self.view_of_standing(reviewer, &self.stored_standing(reviewer, id).await?).await
    }

    /// Ending one only means that people are asked again, so anyone who can see it and decide may do so.
    pub async fn end_standing(self: &Arc<Self>, reviewer: Reviewer, id: String) -> Result<StandingView, Refusal> {
        reviewer.check_not_read_only()?;
        let gate = self.clone();
        detached(async move {
            let id = gate.stored_standing(&reviewer, &id).await?.approval.claims.id;
            gate.store.end_standing(&id, reviewer.actor(), format!("{} ended it", reviewer.name)).await?;
            gate.standing_approval(&reviewer, &id).await
        })
        .await
    }

    /// Those that the configuration voids are ended for good, so that putting it back revives none.
    pub(crate) async fn end_void_standing(&self) -> Result<(), Refusal> {
        let mut filter = StandingFilter { only_open: true, after: None, limit: PAGE };
        while let page @ [.., last] = &self.store.standing_approvals(&filter).await?[..] {
            filter.after = Some(last.approval.claims.id.clone());
            for stored in page {
                if let Some(why) = why_void(&stored.approval, self.snapshot().rules(), &self.verifying_key()) {
                    self.store.end_standing(&stored.approval.claims.id, Actor::Gate, why).await?;
                }
            }
        }
        Ok(())
    }

    async fn stored_standing(&self, reviewer: &Reviewer, id: &str) -> Result<StoredStanding, Refusal> {
        let id = uuid::Uuid::try_parse(id).map_err(|_| no_such_approval())?.to_string();
        let stored = self.store.standing_approval(&id).await?;
        stored.filter(|it| reviewer.may_see(&it.approval.claims.owner())).ok_or_else(no_such_approval)
    }

    fn why_ended(&self, stored: &StoredStanding) -> Option<String> {
        match &stored.ended {
            _ if stored.is_used_up() => Some("it was used up".into()),
            Some((_, why)) => Some(why.clone()),
            None if stored.approval.claims.expires_at <= self.now() => Some("its time ran out".into()),
            None => why_void(&stored.approval, self.snapshot().rules(), &self.verifying_key()),
        }
    }

    async fn view_of_standing(&self, reviewer: &Reviewer, stored: &StoredStanding) -> Result<StandingView, Refusal> {
        let claims = stored.approval.claims.clone();
        let first = self.find(&claims.proposal_id).await?;
        let snapshot = self.snapshot();
        let rules = snapshot.rules();
        // Under a changed rule, what it covered can no longer be worked out.
        let is_current = why_void(&stored.approval, rules, &self.verifying_key()).is_none();
        let same = shared_with(&first, &claims.rule, first.shows_facts_to(reviewer, rules), rules);
        let uses = self.store.uses_of_standing(&claims.id, USES_SHOWN).await?.into_iter().map(|it| it.proposal);
        Ok(StandingView {
            given_by: claims.giver_names(),
            standing_id: claims.id,
            ended: self.why_ended(stored),
            agent: claims.agent,
            user: claims.user,
            action: claims.action,
            rule: claims.rule,
            same: (is_current && !first.is_pruned()).then_some(same),
            given_on: BriefProposal::of(first),
            given_at: claims.given_at,
            expires_at: claims.expires_at,
            max_uses: claims.max_uses,
            uses: stored.uses,
            used_for: uses.filter(|it| reviewer.may_see(&it.intent)).map(BriefProposal::of).collect(),
        })
    }
}
