//! How an executor gets work from a gate in another process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_core::work::{Claim, Claimed, Handed, LinkError, Task};
use tokio::sync::{mpsc, watch};

use crate::remote::RemoteGate;
use crate::runnable::Runnable;
use crate::seats::{Seat, SharedRoom};

const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(500);

pub(crate) struct Claims<'a> {
    pub gate: &'a RemoteGate,
    pub key_ids: &'a (dyn Fn() -> Result<Vec<String>, LinkError> + Sync),
    pub updates: watch::Receiver<Arc<Runnable>>,
    pub work: mpsc::UnboundedSender<Task>,
    pub lookup_room: &'a SharedRoom,
    pub stop: tokio_util::sync::CancellationToken,
}

impl Claims<'_> {
    /// Claims until `stop`. A claim is never cut short, since its work would be lost.
    pub async fn keep_claiming(mut self) {
        let room = SharedRoom::default();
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

    async fn claim_and_wait(&mut self, room: &SharedRoom) -> Result<(), LinkError> {
        let runnable = self.updates.borrow_and_update().clone();
        let limits = runnable.limits.run_limits();
        let mut releases = room.subscribe();
        let mut lookup_releases = self.lookup_room.subscribe();
        let mut claim = Claim {
            lookups: runnable.has_errands.then(|| self.lookup_room.borrow().clone()),
            offers: runnable.offers.clone(),
            keys: (self.key_ids)()?,
            room: room.borrow().clone(),
            after: None,
        };
        claim.room.set_limits(limits);
        claim.lookups.iter_mut().for_each(|room| room.set_limits(limits));
        // The lease is measured from before the claim, so it ends here no later than at the gate.
        let since = Instant::now();
        let Claimed { work, lookups, cursor, took_all } = self.gate.claim(&claim).await?;
        for work in work {
            let agent = &work.intent.agent;
            // Work for an action that is not here fails at once, and needs no room.
            let seat = runnable.actions.get(&work.intent.action).map(|it| Seat::take(room, &it.action, agent, limits));
            _ = self.work.send(Task::Run(Handed { work, since, seat: Box::new(seat) }.into()));
        }
        for errand in lookups {
            _ = self.work.send(Task::Errand(errand));
        }
        // A wait asks for no slots, since work sent to an executor that has frozen or been cut off would end `unknown`.
        claim.room.slots = 0;
        claim.lookups = None;
        claim.after = Some(cursor);
        tokio::select! {
            waited = self.gate.claim(&claim) => drop(waited?),
            _ = releases.changed(), if !took_all => {}
            _ = lookup_releases.changed(), if !took_all => {}
            Ok(()) = self.updates.changed() => {}
            () = self.stop.cancelled() => {}
        }
        Ok(())
    }
}
