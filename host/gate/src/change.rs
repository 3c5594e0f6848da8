//! Changes a proposal: reads it, lets the lifecycle decide with no transaction open, and commits that. If
//! something that the decision rested on has changed meanwhile, it reads and decides again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::Snapshot;
use actiond_core::lifecycle::{self, Command, Context, Reply, Transition};
use actiond_core::proposal::{Proposal, State};
use actiond_core::refusal::Refused;
use actiond_core::units::Timestamp;
use actiond_core::weight::Weight;
use actiond_store::{Basis, Change, Inquiry, Revision, Situation, StoreError, Stored};
use futures_util::future::BoxFuture;

use crate::computing::Payer;
use crate::local_executor::Seat;
use crate::spans;
use crate::{Gate, Refusal};

/// Each conflict means that another change went through, so few are ever needed.
pub(crate) const MOST_TRIES: usize = 32;

/// What a command came to. A refusal has been committed too, so that it is on record.
pub(crate) struct Changed {
    pub proposal: Arc<Proposal>,
    pub outcome: Result<Reply, Refused>,
}

impl Changed {
    pub fn or_refusal(self) -> Result<(Arc<Proposal>, Reply), Refusal> {
        let reply = self.outcome.map_err(|refused| Refusal::about(refused, &self.proposal))?;
        Ok((self.proposal, reply))
    }
}

/// A command, with all that has been read for it.
#[derive(Clone)]
pub(crate) struct Case {
    pub proposal: Arc<Proposal>,
    pub basis: Basis,
    pub situation: Option<Situation>,
    pub command: Arc<Command>,
    pub snapshot: Arc<Snapshot>,
    /// Whether it has enough in it to hold up other agents.
    pub is_large: bool,
}

/// A decision that is ready to be committed.
struct Prepared {
    change: Change,
    /// As it will be stored, if it will then be running and is small enough to keep at hand.
    running: Option<Stored>,
    changed: Changed,
    /// The run that the same commit starts on the executor in this process.
    start: Option<(Seat, Reply)>,
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// Runs to its end even if the caller stops waiting, so that no commit goes unannounced and no claimed work is lost.
pub(crate) fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> BoxFuture<'static, Result<T, Refusal>> {
    detached_apart_if(false, work)
}

/// As [`detached`]. Just copying or dropping a large value takes long enough to hold up others, so such work has a
/// thread of its own.
pub(crate) fn detached_apart_if<T: Send + 'static>(
    is_large: bool,
    work: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> BoxFuture<'static, Result<T, Refusal>> {
    let runtime = tokio::runtime::Handle::current();
    let task = if is_large { tokio::task::spawn_blocking(move || runtime.block_on(work)) } else { runtime.spawn(work) };
    Box::pin(async { task.await.map_err(|error| StoreError::InDoubt(error.to_string()))? })
}

/// Whether the lifecycle asks policy, and so needs the proposal's large values and its agent's situation.
fn asks_policy(command: &Command) -> bool {
    use Command::*;
    match command {
        Submit { .. } | Approve { .. } | Deny { .. } | Refresh { .. } | Claim { .. } => true,
        EndIfIneligible | AddEscalations => true,
        Report { run, .. } => run.facts.is_some(),
        Cancel | Resolve { .. } | MarkIncident { .. } | Reveal { .. } | RequestUndo { .. } => false,
        RenewLease { .. } | LoseExecutor | LoseConnection | MeetDeadline => false,
    }
}

fn payer<'a>(command: &Command, agent: &'a str) -> Payer<'a> {
    use Command::*;
    match command {
        Approve { .. } | Deny { .. } | Resolve { .. } | MarkIncident { .. } | Reveal { .. } => Payer::People,
        Refresh { .. } | RequestUndo { .. } => Payer::People,
        Claim { .. } => Payer::Claim(agent),
        _ => Payer::Agent(agent),
    }
}

pub(crate) fn name_configuration(transition: &mut Transition, snapshot: &Snapshot) {
    for record in transition.records.iter_mut().filter(|record| record.event.is_decision()) {
        record.configuration = Some(snapshot.digest);
    }
}

pub(crate) fn inquiry<'a>(proposal: &'a Proposal, snapshot: &Snapshot) -> Inquiry<'a> {
    let intent = &proposal.intent;
    let session = proposal.origin.session.as_deref();
    Inquiry {
        agent: &intent.agent,
        user: intent.user.as_deref(),
        action: &intent.action,
        session,
        key: None,
        open_intent: None,
        apart_from: (proposal.state == State::Running).then_some(&proposal.id),
        reads_history: snapshot.policy.reads_history(),
        reads_standing: snapshot.policy.offers_standing_for(&intent.action),
        // An approved proposal's share of each budget was reserved with its grant.
        accounts: if proposal.state == State::Approved {
            Vec::new()
        } else {
            snapshot.policy.accounts(intent, session)
        },
    }
}

impl Gate {
    /// Gives a stored proposal a command. Call it only from a task that runs to its end. The proposal that comes
    /// back lacks its large values, unless policy was asked. `situation` may spare a read.
    pub(crate) async fn apply(
        self: &Arc<Self>,
        mut stored: Stored,
        command: Command,
        mut situation: Option<Situation>,
    ) -> Result<Changed, Refusal> {
        let brings_much = match &command {
            Command::Report { run, .. } => run.ending.as_ref().is_ok_and(|result| Weight::of(result).is_large()),
            Command::Approve { approval, .. } => {
                approval.edit.as_ref().is_some_and(|it| Weight::of(&it.params).is_large())
            }
            _ => false,
        };
        let command = Arc::new(command);
        for _ in 0..MOST_TRIES {
            let snapshot = self.recorded_snapshot().await?;
            if asks_policy(&command) {
                let agent = stored.proposal.intent.agent.clone();
                stored = self.complete(payer(&command, &agent), stored).await?;
                if situation.is_none() {
                    situation = Some(self.store.situation(inquiry(&stored.proposal, &snapshot)).await?);
                }
            }
            let Stored { proposal, basis } = stored;
            let id = proposal.id.clone();
            let is_large = brings_much || (basis.has_large_values() && !basis.is_outline());
            let situation = situation.take();
            let case =
                Case { proposal: proposal.into(), basis, situation, command: command.clone(), snapshot, is_large };
            match Box::pin(self.try_case(case)).await? {
                Some(changed) => return Ok(changed),
                None => stored = self.outline(&id).await?,
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// `None` if it must be read and decided again.
    pub(crate) async fn try_case(self: &Arc<Self>, mut case: Case) -> Result<Option<Changed>, Refusal> {
        let since = Instant::now();
        let Prepared { change, running, changed, start } = loop {
            match (self.prepare(&case).await?, &mut case.situation) {
                (Err(StoreError::TotalNotRead(account)), Some(situation)) => {
                    self.store.read_total(situation, account).await?;
                }
                (prepared, _) => break prepared?,
            }
        };
        // Deciding can take long enough for a reload to have been answered meanwhile.
        if !Arc::ptr_eq(&case.snapshot.configuration, &self.snapshot().configuration) {
            return Ok(None);
        }
        if !change.is_empty() {
            match self.store.commit(change).await {
                Err(StoreError::Conflict) => return Ok(None),
                other => other?,
            }
        }
        spans::wait_for_people(&case.proposal, &changed.proposal);
        if changed.proposal.plan.is_some() {
            self.plan_is_due.notify_one();
        }
        if let Some(running) = running {
            self.running.keep(running);
        }
        if let Some((seat, Reply::Work(work))) = start {
            seat.start(*work, since);
        }
        if let Ok(Reply::RetryAt(time)) = changed.outcome {
            self.offer_work_at(time);
        }
        Ok(Some(changed))
    }

    async fn prepare(self: &Arc<Self>, case: &Case) -> Result<Result<Prepared, StoreError>, Refusal> {
        let gate = self.clone();
        let Case { proposal, basis, situation, command, snapshot, .. } = case.clone();
        let decide = move || {
            let mut revision = Revision::new(&proposal, basis, situation);
            let decided = gate.decide(&snapshot, &mut revision, Proposal::clone(&proposal), Command::clone(&command));
            decided.map(|transition| (revision, transition))
        };
        let (revision, Transition { proposal, outcome, .. }) = match self.compute_for(case, decide).await? {
            Ok(decided) => decided,
            Err(lifecycle::LifecycleError::Records(error)) => return Ok(Err(error.into())),
            Err(illegal) => return Err(Refusal::internal(illegal)),
        };

        // A claim in the same commit saves one of a proposal's three flushes, and a quarter of its time. The grant
        // is still spent before its handler starts, and the seat is held from now, so the executor's limits hold.
        let grants = matches!(*case.command, Command::Submit { .. } | Command::Approve { .. });
        let is_granted = grants && outcome.is_ok() && proposal.state == State::Approved;
        // A costly agent would hold the seat while it waited for its turn.
        let is_prompt = is_granted && !case.is_large && !self.turns.has_been_costly(&proposal.intent.agent);
        let seat = match case.snapshot.action_of(&proposal).filter(|_| is_prompt) {
            Some(action) => self.local.seat_for_new_work(action, &proposal.intent.agent).await,
            None => None,
        };
        let gate = self.clone();
        let snapshot = case.snapshot.clone();
        let changed = Changed { proposal: proposal.into(), outcome };
        let is_new = matches!(*case.command, Command::Submit { .. });
        self.compute_for(case, move || gate.serialise(&snapshot, revision, changed, seat, is_new)).await
    }

    /// A heartbeat or a sweep serves many agents at once, so it must not wait for the turn of one.
    async fn compute_for<T: Send + 'static>(
        &self,
        case: &Case,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        if !case.is_large && !asks_policy(&case.command) {
            return Ok(work());
        }
        self.turns.compute(payer(&case.command, &case.proposal.intent.agent), case.is_large, work).await
    }

    fn decide(
        &self,
        snapshot: &Snapshot,
        revision: &mut Revision,
        proposal: Proposal,
        command: Command,
    ) -> Result<Transition, lifecycle::LifecycleError> {
        let context = Context {
            now: self.now(),
            rules: snapshot.rules(),
            key: &self.key,
            records: revision,
            new_id: &mut new_id,
        };
        let is_judged = matches!(command, Command::Submit { .. } | Command::Approve { .. });
        let began = spans::start_of(&proposal).filter(|_| is_judged);
        let mut transition = lifecycle::apply(proposal, command, context)?;
        spans::policy(&transition.proposal, began.filter(|_| matches!(transition.outcome, Ok(Reply::Done))));
        name_configuration(&mut transition, snapshot);
        revision.add(&mut transition);
        Ok(transition)
    }

    fn serialise(
        &self,
        snapshot: &Snapshot,
        mut revision: Revision,
        changed: Changed,
        seat: Option<Seat>,
        is_new: bool,
    ) -> Result<Prepared, StoreError> {
        let mut proposal = changed.proposal.clone();
        let mut start = None;
        if let Some(seat) = seat {
            let claimed = self.decide(snapshot, &mut revision, Proposal::clone(&proposal), seat.claim(is_new));
            let claimed = claimed.map_err(|error| StoreError::Corrupt(error.to_string()))?;
            proposal = claimed.proposal.into();
            start = claimed.outcome.ok().map(|reply| (seat, reply));
        }
        let limits = snapshot.rules().limits;
        let limits = (limits.pending_per_agent, limits.queued_per_agent);
        let (change, basis) = revision.finish(&proposal, snapshot.policy.breaker(), limits, self.now())?;
        let is_kept = proposal.state == State::Running && !basis.has_large_values() && !change.is_empty();
        let running = is_kept.then(|| Stored { proposal: Arc::unwrap_or_clone(proposal), basis });
        Ok(Prepared { change, running, changed, start })
    }

    fn offer_work_at(self: &Arc<Self>, time: Timestamp) {
        let gate = Arc::downgrade(self);
        let wait = time.since(self.now()) + Duration::from_millis(1);
        tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            if let Some(gate) = gate.upgrade() {
                gate.store.offer_work();
            }
        });
    }
}
