//! How an executor gets work from a gate in another process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_core::action::Action;
use actiond_core::room::{Room, RunLimits};
use actiond_core::work::{Claim, Claimed, Handed, LinkError};
use tokio::sync::{mpsc, watch};

use crate::remote::RemoteGate;
use crate::runnable::Runnable;

const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(500);

pub(crate) struct Claims<'a> {
    pub gate: &'a RemoteGate,
    pub key_ids: &'a (dyn Fn() -> Result<Vec<String>, LinkError> + Sync),
    pub updates: watch::Receiver<Arc<Runnable>>,
    pub work: mpsc::UnboundedSender<Handed>,
    pub stop: tokio_util::sync::CancellationToken,
}

/// One run's share of the room, which it gives back when it is dropped.
struct Seat {
    room: watch::Sender<Room>,
    action: Arc<Action>,
    agent: String,
    limits: RunLimits,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.room.send_modify(|room| room.remove(&self.action, &self.agent, self.limits));
    }
}

impl Claims<'_> {
    /// Claims until `stop`. A claim is never cut short, since its work would be lost.
    pub async fn keep_claiming(mut self) {
        let room = watch::Sender::default();
        let mut gate_was_up = true;
        while !self.stop.is_cancelled() {
            match self.claim_and_wait(&room).await {
                Ok(()) => gate_was_up = true,
                Err(error) => {
                    if std::mem::take(&mut gate_was_up) {
                        tracing::warn!(%error, "no work can be claimed; trying again");
                    }
                    self.stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAULT)).await;
                }
            }
        }
    }

    async fn claim_and_wait(&mut self, room: &watch::Sender<Room>) -> Result<(), LinkError> {
        let runnable = self.updates.borrow_and_update().clone();
        let limits = runnable.limits.run_limits();
        let mut releases = room.subscribe();
        let mut claim = Claim {
            offers: runnable.offers.clone(),
            keys: (self.key_ids)()?,
            room: room.borrow().clone(),
            after: None,
        };
        claim.room.set_limits(limits);
        // The lease is measured from before the claim, so it ends here no later than at the gate.
        let since = Instant::now();
        let Claimed { work, cursor, took_all } = self.gate.claim(&claim).await?;
        for work in work {
            let agent = &work.intent.agent;
            // Work for an action that is not here fails at once, and needs no room.
            let seat = runnable.actions.get(&work.intent.action).map(|runnable| {
                room.send_if_modified(|room| {
                    room.add(&runnable.action, agent);
                    false
                });
                Seat { room: room.clone(), action: runnable.action.clone(), agent: agent.clone(), limits }
            });
            _ = self.work.send(Handed { work, since, seat: Box::new(seat) });
        }
        // A wait asks for no slots, since work sent to an executor that has frozen or been cut off would end `unknown`.
        claim.room.slots = 0;
        claim.after = Some(cursor);
        tokio::select! {
            waited = self.gate.claim(&claim) => drop(waited?),
            _ = releases.changed(), if !took_all => {}
            Ok(()) = self.updates.changed() => {}
            () = self.stop.cancelled() => {}
        }
        Ok(())
    }
}
