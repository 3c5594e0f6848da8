//! The store's side of the lifecycle. It answers the lifecycle's questions from what has been read, and
//! turns its transitions into one change, whose conditions are the answers that it relied on.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::audit::{Actor, Record};
use actiond_core::authority::{Memory, RecordsError};
use actiond_core::digest::Digest;
use actiond_core::intent::Intent;
use actiond_core::lifecycle::{Effect, Records, StoredGrant, Transition};
use actiond_core::pause::{BREAKER, Pause};
use actiond_core::policy::{Amount, Breaker};
use actiond_core::proposal::{Proposal, State};
use actiond_core::standing::StoredStanding;
use actiond_core::units::Timestamp;

use crate::change::{Change, Charge};
use crate::pauses::{counted_as, end_run_of_refusals};
use crate::situation::{Situation, scopes_over};
use crate::sql::statement;
use crate::stored::Basis;
use crate::{Result, corrupt};

const DAY: Duration = Duration::from_hours(24);

const NOTE_LABEL: &str = "INSERT INTO recent_labels VALUES ($1, $2, $3)
    ON CONFLICT (agent, label) DO UPDATE SET ran_at = $3 WHERE recent_labels.ran_at < $3";
const MORE_LABELS: &str = "SELECT count(*) FROM recent_labels WHERE agent = $1 AND ran_at > $2 HAVING count(*) > $3";
const NOTE_SESSION: &str = "INSERT INTO sessions VALUES ($1, $2, $3, $4, $4)
    ON CONFLICT (agent, acting_for, session) DO UPDATE SET seen_at = $4";
const COUNT_REFUSAL: &str = "INSERT INTO refusals VALUES ($1, 1, 0)
    ON CONFLICT (agent) DO UPDATE SET in_a_row = refusals.in_a_row + 1 WHERE refusals.in_a_row + 1 < $2";

/// The next version of one proposal, in the making.
pub struct Revision {
    basis: Basis,
    /// The id and expiry of the grant whose token is in `basis`.
    grant: Option<(String, Timestamp)>,
    situation: Option<Situation>,
    /// Since when policy looked for labels, and how many it found.
    labels_seen: Option<(Timestamp, usize)>,
    change: Change,
    effects: Vec<Effect>,
    records: Vec<Record>,
}

impl Revision {
    /// `situation` is needed only if policy is to be asked.
    pub fn new(proposal: &Proposal, basis: Basis, situation: Option<Situation>) -> Self {
        Self {
            basis,
            grant: proposal.grant.as_ref().map(|grant| (grant.id.clone(), grant.expires_at)),
            situation,
            labels_seen: None,
            change: Change { agent: proposal.intent.agent.clone(), ..Change::default() },
            effects: Vec::new(),
            records: Vec::new(),
        }
    }

    /// Takes the transition's effects and records. Another command may then follow it in the same change.
    pub fn add(&mut self, transition: &mut Transition) {
        self.records.append(&mut transition.records);
        for effect in transition.effects.drain(..) {
            match effect {
                Effect::IssueGrant(grant) => {
                    self.grant = Some((grant.id, grant.expires_at));
                    self.basis.grant_token = Some(grant.token);
                    self.basis.is_grant_spent = false;
                }
                // The row's version lets only one change spend it.
                Effect::SpendGrant(_) => self.basis.is_grant_spent = true,
                effect => self.effects.push(effect),
            }
        }
    }

    /// Gives the change, and what the next change will rest on once this one is stored. `limits` are the
    /// most proposals that one agent may have pending, and approved.
    pub fn finish(
        mut self,
        proposal: &Arc<Proposal>,
        breaker: Option<&Breaker>,
        limits: (usize, usize),
        now: Timestamp,
    ) -> Result<(Change, Basis)> {
        let effects = std::mem::take(&mut self.effects);
        if effects.iter().any(|effect| matches!(effect, Effect::Insert | Effect::Update)) {
            self.save(proposal, limits)?;
        }
        // Retention finds a large value through its proposal's record, so only a stored record shares them.
        let shared = if self.change.proposals.is_empty() { Default::default() } else { self.basis.large.clone() };
        for record in std::mem::take(&mut self.records) {
            self.change.record(record, now, &shared)?;
        }
        for effect in effects {
            self.apply(effect, proposal, breaker, now)?;
        }
        Ok((self.change, self.basis))
    }

    fn save(&mut self, proposal: &Arc<Proposal>, (most_pending, most_approved): (usize, usize)) -> Result<()> {
        let change = &mut self.change;
        change.at_most = match proposal.state {
            State::Pending if self.basis.version == 0 => Some((State::Pending, most_pending)),
            State::Approved if self.basis.version == 0 => Some((State::Approved, most_approved)),
            _ => None,
        };
        change.save(proposal, &mut self.basis)?;
        change.news.has_work = proposal.state == State::Approved && !proposal.waits_its_turn();
        let bears_on_plan = self.basis.version > 1 && (proposal.state.has_ended() || proposal.state == State::Pending);
        change
            .statements
            .extend(proposal.plan.as_ref().filter(|_| bears_on_plan).map(|plan| crate::plans::mark_due(&plan.id)));
        // Nobody can be waiting on a proposal that ends as it is made.
        if proposal.state.has_ended() && self.basis.version > 1 {
            change.news.ended.push((proposal.id.clone(), (!self.basis.is_outline()).then(|| proposal.clone())));
        }
        Ok(())
    }

    fn apply(&mut self, effect: Effect, proposal: &Proposal, breaker: Option<&Breaker>, now: Timestamp) -> Result<()> {
        let Intent { agent, user, .. } = &proposal.intent;
        match effect {
            Effect::Insert | Effect::Update | Effect::IssueGrant(_) | Effect::SpendGrant(_) => {}
            Effect::Reserve(charges) => {
                for charge in charges {
                    self.change.charges.push(Charge {
                        proposal_id: proposal.id.clone(),
                        account: charge.account.into(),
                        amount: charge.amount,
                        at: now,
                        lapses_at: now + charge.window,
                        at_most: charge.fits.then_some(charge.max),
                    });
                }
            }
            Effect::ReleaseCharges => {
                self.change.charges.clear();
                self.change.releases.push(proposal.id.clone());
            }
            Effect::GiveStanding(approval) => self.change.give_standing(&approval)?,
            Effect::UseStanding { id, max_uses } => self.change.use_standing(&id, max_uses, &proposal.id),
            Effect::NoteLabels(labels) => self.note_labels(agent, labels, now),
            Effect::NoteLookup(labels) => self.note_labels(agent, labels, proposal.created_at),
            Effect::NoteSession(session) => {
                let user = user.as_deref().unwrap_or_default();
                self.change.statements.push(statement!(NOTE_SESSION, agent, user, session, now));
            }
            Effect::CountRefusal => {
                if let Some(breaker) = breaker {
                    self.count_refusal(proposal, breaker, now)?;
                }
            }
            Effect::EndRunOfRefusals => {
                if let Some(scope) = breaker.map(|breaker| breaker.scope_of(&proposal.intent))
                    && self.situation()?.strikes(&scope)?.in_a_row > 0
                {
                    self.change.statements.push(end_run_of_refusals(&scope));
                }
            }
        }
        Ok(())
    }

    fn note_labels(&mut self, agent: &str, labels: Vec<String>, at: Timestamp) {
        // Of two runs whose labels would each have blocked the other, only one may start.
        if let Some((since, count)) = self.labels_seen.filter(|_| !labels.is_empty()) {
            self.change.unless_found = vec![statement!(MORE_LABELS, agent, since, count)];
        }
        self.change.statements.extend(labels.into_iter().map(|label| statement!(NOTE_LABEL, agent, label, at)));
    }

    /// A refusal that does not trip the breaker is stored only if it still does not, so the count is exact.
    fn count_refusal(&mut self, proposal: &Proposal, breaker: &Breaker, now: Timestamp) -> Result<()> {
        let scope = breaker.scope_of(&proposal.intent);
        let key = counted_as(&scope);
        let situation = self.situation()?;
        let strikes = situation.strikes(&scope)?;
        let account = Digest::of(format!("refusals {} {key}", strikes.generation));
        let today = situation.known_total(account)?.whole() as usize;
        let cause = breaker.trips(strikes.in_a_row + 1, today + 1);
        let is_paused = strikes.pause.as_ref().is_some_and(|pause| pause.scope == scope);
        let per_day = breaker.per_day.filter(|_| cause.is_none());
        self.change.charges.push(Charge {
            proposal_id: proposal.id.clone(),
            account: account.into(),
            amount: Amount::ONE,
            at: now,
            lapses_at: now + DAY,
            at_most: per_day.map(|most| Amount(Amount::ONE.0 * (most.get() as i128 - 1))),
        });
        let Some(why) = cause else {
            let most = breaker.in_a_row.map_or(usize::MAX, usize::from);
            self.change.guards.push(statement!(COUNT_REFUSAL, key, most));
            return Ok(());
        };
        self.change.statements.push(statement!(COUNT_REFUSAL, key, usize::MAX));
        if !is_paused {
            let until = breaker.cool_down.map(|span| now + span.0);
            self.change.pause(Pause { scope, by: BREAKER.into(), note: Some(why), at: now, until }, Actor::Gate)?;
        }
        Ok(())
    }

    fn situation(&mut self) -> Result<&mut Situation> {
        self.situation
            .as_mut()
            .ok_or_else(|| corrupt("the lifecycle asked about an agent whose situation was not read"))
    }
}

impl Memory for Revision {
    fn labels_since(&mut self, agent: &str, since: Timestamp) -> Result<Vec<String>, RecordsError> {
        let labels = self.situation()?.labels_since(agent, since)?;
        self.labels_seen = Some((since, labels.len()));
        Ok(labels)
    }

    fn session_start(&mut self, intent: &Intent, session: &str) -> Result<Option<Timestamp>, RecordsError> {
        self.situation()?.session_start(intent, session)
    }

    fn total(&mut self, account: Digest) -> Result<Amount, RecordsError> {
        self.situation()?.total(account)
    }

    fn standing(&mut self, likeness: Digest) -> Result<Vec<StoredStanding>, RecordsError> {
        self.situation()?.standing(likeness)
    }
}

impl Records for Revision {
    fn pause_over(&mut self, intent: &Intent) -> Result<Option<Pause>, RecordsError> {
        let pause = self.situation()?.pause().cloned();
        if pause.is_none() {
            self.change.unless_paused.insert(scopes_over(&intent.agent, &intent.action, intent.user.as_deref()));
        }
        Ok(pause)
    }

    fn grant(&mut self, id: &str) -> Result<Option<StoredGrant>, RecordsError> {
        let newest = self.grant.as_ref().filter(|(newest, _)| newest == id);
        Ok(newest.zip(self.basis.grant_token.clone()).map(|((_, expires_at), token)| StoredGrant {
            token,
            expires_at: *expires_at,
            is_spent: self.basis.is_grant_spent,
        }))
    }

    fn pending_count(&mut self, _: &str) -> Result<usize, RecordsError> {
        Ok(self.situation()?.pending)
    }

    fn approved_count(&mut self, _: &str) -> Result<usize, RecordsError> {
        Ok(self.situation()?.approved)
    }
}
