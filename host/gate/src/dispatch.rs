//! Handing approved proposals to executors.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_core::action::Action;
use actiond_core::lifecycle::{Command, Reply};
use actiond_core::units::Timestamp;
use actiond_core::work::{Claim, Offer, Offers, Readiness, Work};
use actiond_store::{Inquiry, Queue, Situation, Stored};
use futures_util::future::join_all;

use crate::change::detached_apart_if;
use crate::{Gate, Refusal};

/// How many proposals of a changed action are ended at once.
const MOST_STALE: usize = 64;
/// Longer than an idle executor waits between claims.
const TIME_FOR_OTHER_GATES: Duration = Duration::from_secs(5);
/// A notice from another gate can be lost, so the queues are also looked at this often.
pub(crate) const LONGEST_WATCH: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(500);

/// A queue that an executor can serve, and the room that has been set aside for it.
struct Served<Seat> {
    queue: Queue,
    action: Arc<Action>,
    ready_by: Timestamp,
    seats: Vec<Seat>,
}

impl Gate {
    /// Spends grants for an executor in another process. Also says whether it took all the work that it could run.
    pub(crate) async fn claim(self: &Arc<Self>, executor: &str, claim: Claim) -> Result<(Vec<Work>, bool), Refusal> {
        let Claim { offers, mut room, .. } = claim;
        let mut served = self.served_by(&offers).await?;
        let has_backlog = self.share_out(&mut served, &mut |action, agent| {
            let abilities = offers.get(&action.digest).filter(|_| room.fits(action, agent))?.abilities();
            room.add(action, agent);
            Some(Command::Claim { executor: executor.into(), abilities, is_at_once: false })
        });
        let claims =
            self.take(served).await?.into_iter().map(|(stored, situation, claim)| self.apply(stored, claim, situation));
        // The store has logged any fault, and what was claimed beside it must still be handed over.
        let work = join_all(claims).await.into_iter().filter_map(|changed| match changed.ok()?.outcome {
            Ok(Reply::Work(work)) => Some(*work),
            _ => None,
        });
        Ok((work.collect(), !has_backlog))
    }

    /// Gives stored work to the executor in this process, for as long as it is polled.
    pub(crate) async fn keep_dispatching(self: &Arc<Self>) {
        loop {
            // The cursor is read first, so that work approved meanwhile is not slept through.
            let cursor = self.store.wakeups().cursor();
            if self.dispatch().await.is_err() {
                tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                continue;
            }
            tokio::select! {
                _ = tokio::time::timeout(LONGEST_WATCH, self.store.wakeups().work_after(cursor)) => {}
                () = self.local.wake.notified() => {}
            }
        }
    }

    async fn dispatch(self: &Arc<Self>) -> Result<(), Refusal> {
        let mut served = self.served_by(&self.local.offers()).await?;
        self.local.seat_backlog(|take_seat| ((), self.share_out(&mut served, take_seat)));
        for (stored, situation, seat) in self.take(served).await? {
            let gate = self.clone();
            let is_costly = self.turns.has_been_costly(&stored.proposal.intent.agent);
            // Each has its own task, so that one which is costly to judge delays no other.
            drop(detached_apart_if(stored.basis.has_large_values(), async move {
                let since = Instant::now();
                if let Ok(Ok(Reply::Work(work))) =
                    gate.apply(stored, seat.claim(false), situation).await.map(|it| it.outcome)
                {
                    seat.start(*work, since);
                }
                if is_costly {
                    gate.local.wake.notify_one();
                }
                Ok(())
            }));
        }
        Ok(())
    }

    /// The queues whose actions are among `offers`. No executor will offer an action that has changed, so
    /// its proposals are ended here.
    async fn served_by<Seat>(self: &Arc<Self>, offers: &Offers) -> Result<Vec<Served<Seat>>, Refusal> {
        let queues = self.store.queues().await?;
        let snapshot = self.snapshot();
        let now = self.now();
        // What this gate cannot have run, it ends only if it has waited since this time. Another gate may
        // have a different catalog, or hear from a better executor.
        let left_by_other_gates = if self.store.is_shared() { now - TIME_FOR_OTHER_GATES } else { now };
        let mut served = Vec::new();
        for queue in queues {
            let Some(action) = snapshot.action(&queue.action).filter(|action| action.digest == queue.digest) else {
                self.end_stale(&queue, left_by_other_gates).await?;
                continue;
            };
            let Some(offer) = offers.get(&queue.digest).filter(|offer| self.should_take(action, offer)) else {
                continue;
            };
            let ready_by = if offer.readiness == Readiness::Ready { now } else { left_by_other_gates };
            if queue.length > 0 && queue.ready_since <= ready_by {
                served.push(Served { queue, action: action.clone(), ready_by, seats: Vec::new() });
            }
        }
        Ok(served)
    }

    /// Ends those that have waited since `since`, or whose retry is not yet due.
    async fn end_stale(self: &Arc<Self>, queue: &Queue, since: Timestamp) -> Result<(), Refusal> {
        let ready_by = if queue.length == 0 { Timestamp(i64::MAX) } else { since };
        if queue.ready_since > ready_by {
            return Ok(());
        }
        let mut stale = self.store.take(queue, ready_by, MOST_STALE).await?;
        stale.retain(|stored| stored.proposal.updated_at <= since);
        for stored in stale {
            let gate = self.clone();
            tokio::spawn(async move {
                _ = gate.apply(stored, Command::EndIfIneligible, None).await;
                gate.store.offer_work();
            });
        }
        Ok(())
    }

    /// An executor that cannot run an action is given it only when none can, so that the proposal
    /// fails at once and says why.
    fn should_take(&self, action: &Action, offer: &Offer) -> bool {
        match offer.readiness {
            _ if !offer.is_for(action) => false,
            Readiness::Ready => true,
            Readiness::Compiling => false,
            Readiness::Refused(_) => matches!(self.executors.readiness(action), Readiness::Refused(_)),
        }
    }

    /// Queues take turns, so that neither a noisy agent nor a slow upstream starves the rest. An agent whose
    /// proposals are costly to judge claims one at a time. Returns whether any work is left.
    fn share_out<Seat>(
        &self,
        served: &mut [Served<Seat>],
        take_seat: &mut dyn FnMut(&Arc<Action>, &str) -> Option<Seat>,
    ) -> bool {
        self.executors.put_in_turn(served, |served| &served.queue);
        let mut wanting: Vec<_> = served.iter_mut().collect();
        let mut has_backlog = false;
        while !wanting.is_empty() {
            wanting.retain_mut(|served| {
                let agent = &served.queue.agent;
                let may_claim =
                    !self.turns.has_been_costly(agent) || (served.seats.is_empty() && !self.turns.is_claiming(agent));
                let Some(seat) = may_claim.then(|| take_seat(&served.action, agent)).flatten() else {
                    has_backlog = true;
                    return false;
                };
                served.seats.push(seat);
                self.executors.note_turn(&served.queue);
                served.seats.len() < served.queue.length
            });
        }
        has_backlog
    }

    /// A proposal for each seat, as far as other gates have left any.
    async fn take<Seat>(&self, served: Vec<Served<Seat>>) -> Result<Vec<(Stored, Option<Situation>, Seat)>, Refusal> {
        // Unless policy reads the history of each session, one situation serves a whole queue.
        // It knows of no user's pause, but the commit checks for that, and the claim is then decided again.
        let is_shared = !self.snapshot().policy.reads_history();
        let take = async |Served { queue, ready_by, seats, .. }: Served<Seat>| {
            let situation = async {
                if !is_shared {
                    return Ok(None);
                }
                self.store.situation(Inquiry::about(&queue.agent, None, &queue.action)).await.map(Some)
            };
            let (taken, situation) = tokio::try_join!(self.store.take(&queue, ready_by, seats.len()), situation)?;
            // An edited row can stand in a queue that is not its own.
            let is_in_queue =
                |it: &Stored| it.proposal.intent.agent == queue.agent && it.proposal.intent.action == queue.action;
            let taken = taken.into_iter().filter(is_in_queue).zip(seats);
            Ok::<Vec<_>, Refusal>(taken.map(|(stored, seat)| (stored, situation.clone(), seat)).collect())
        };
        let taken = futures_util::future::try_join_all(served.into_iter().filter(|it| !it.seats.is_empty()).map(take));
        Ok(taken.await?.into_iter().flatten().collect())
    }
}
