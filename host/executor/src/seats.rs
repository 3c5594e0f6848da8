//! Counts runs, or lookups, in flight, so that each action, upstream and agent has only its share.

use std::sync::Arc;

use actiond_core::action::Action;
use actiond_core::room::{Room, RunLimits};
use tokio::sync::watch;

/// It changes, for those who watch it, only when a seat is given back.
pub(crate) type SharedRoom = watch::Sender<Room>;

/// One share of the room, which it gives back when it is dropped.
pub(crate) struct Seat {
    room: SharedRoom,
    action: Arc<Action>,
    agent: String,
    limits: RunLimits,
}

impl Seat {
    /// For work that the gate has already fitted into the room.
    pub fn take(room: &SharedRoom, action: &Arc<Action>, agent: &str, limits: RunLimits) -> Self {
        room.send_if_modified(|room| {
            room.add(action, agent);
            false
        });
        Self { room: room.clone(), action: action.clone(), agent: agent.into(), limits }
    }

    pub async fn wait_for(room: &SharedRoom, action: &Arc<Action>, agent: &str, limits: RunLimits) -> Self {
        let mut releases = room.subscribe();
        loop {
            let mut fits = false;
            room.send_if_modified(|room| {
                room.set_limits(limits);
                fits = room.fits(action, agent);
                if fits {
                    room.add(action, agent);
                }
                false
            });
            if fits {
                return Self { room: room.clone(), action: action.clone(), agent: agent.into(), limits };
            }
            _ = releases.changed().await;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.room.send_modify(|room| room.remove(&self.action, &self.agent, self.limits));
    }
}
