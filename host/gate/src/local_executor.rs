//! The executor in the gate's own process. The gate counts its runs, and hands it work unasked.
//!
//! Each run has a seat, from before its claim is committed until it ends. Work that was stored as
//! approved gets a free seat before new work does.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_core::action::Action;
use actiond_core::errand::Errand;
use actiond_core::lifecycle::Command;
use actiond_core::room::{Room, RunLimits};
use actiond_core::work::{Abilities, Handed, Offers, Readiness, Task, Work};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

/// New work waits this long for a seat, and only if one was taken as recently. Otherwise it is stored as approved.
const SEAT_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct LocalExecutor {
    state: Mutex<State>,
    /// Says that stored work should be looked at again.
    pub wake: Notify,
}

#[derive(Default)]
struct State {
    name: String,
    /// `None` unless there is an executor here, and it takes work.
    inbox: Option<mpsc::UnboundedSender<Task>>,
    offers: Offers,
    limits: RunLimits,
    room: Room,
    /// Stored work was last left for want of room.
    has_backlog: bool,
    /// A seat has come free since then, and is kept for that work.
    is_owed_to_backlog: bool,
    waiting: VecDeque<Waiter>,
    last_taken: Option<Instant>,
}

struct Waiter {
    action: Arc<Action>,
    agent: String,
    reply: oneshot::Sender<Seat>,
}

/// Room for one run. It is given back when it is dropped, which must not happen under the executor's lock.
pub(crate) struct Seat {
    executor: Arc<LocalExecutor>,
    name: String,
    inbox: mpsc::UnboundedSender<Task>,
    action: Arc<Action>,
    agent: String,
    abilities: Abilities,
}

impl LocalExecutor {
    pub fn open(&self, name: String) -> mpsc::UnboundedReceiver<Task> {
        let (inbox, work) = mpsc::unbounded_channel();
        let mut state = self.state.lock();
        state.name = name;
        state.inbox = Some(inbox);
        work
    }

    /// The executor's channel ends once every seat has been given back.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.inbox = None;
        state.waiting.clear();
    }

    pub fn note_offers(&self, offers: Offers, limits: RunLimits) {
        let mut state = self.state.lock();
        if !Arc::ptr_eq(&state.offers, &offers) || state.limits != limits {
            self.wake.notify_one();
        }
        state.offers = offers;
        state.limits = limits;
        state.room.set_limits(limits);
    }

    pub fn offers(&self) -> Offers {
        self.state.lock().offers.clone()
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().inbox.is_some()
    }

    /// The executor keeps its own count of errands.
    pub fn start_errand(&self, errand: Errand) {
        if let Some(inbox) = &self.state.lock().inbox {
            _ = inbox.send(Task::Errand(errand));
        }
    }

    pub async fn seat_for_new_work(self: &Arc<Self>, action: &Arc<Action>, agent: &str) -> Option<Seat> {
        let (reply, seat) = oneshot::channel();
        {
            let mut state = self.state.lock();
            let offer = state.offers.get(&action.digest).filter(|_| state.inbox.is_some())?;
            if offer.readiness != Readiness::Ready || !offer.is_for(action) {
                return None;
            }
            if state.room.fits(action, agent) && !state.is_owed_to_backlog {
                return state.take_seat(self, action, agent);
            }
            if !state.is_owed_to_backlog && state.last_taken.is_none_or(|at| at.elapsed() > SEAT_PATIENCE) {
                return None;
            }
            state.waiting.retain(|waiter| !waiter.reply.is_closed());
            state.waiting.push_back(Waiter { action: action.clone(), agent: agent.into(), reply });
        }
        tokio::time::timeout(SEAT_PATIENCE, seat).await.ok()?.ok()
    }

    /// Lets `share_out` take seats for stored work, and say whether it left any work for want of room.
    pub fn seat_backlog<T>(
        self: &Arc<Self>,
        share_out: impl FnOnce(&mut dyn FnMut(&Arc<Action>, &str) -> Option<Seat>) -> (T, bool),
    ) -> T {
        let mut state = self.state.lock();
        let (shares, has_backlog) = share_out(&mut |action, agent| state.take_seat(self, action, agent));
        state.has_backlog = has_backlog;
        state.is_owed_to_backlog = false;
        drop(state);
        self.seat_waiters();
        shares
    }

    fn seat_waiters(self: &Arc<Self>) {
        while let Some((reply, seat)) = self.seat_next_waiter() {
            _ = reply.send(seat);
        }
    }

    fn seat_next_waiter(self: &Arc<Self>) -> Option<(oneshot::Sender<Seat>, Seat)> {
        let mut state = self.state.lock();
        let is_served = |waiter: &Waiter| !waiter.reply.is_closed() && state.room.fits(&waiter.action, &waiter.agent);
        let place = state.waiting.iter().position(is_served).filter(|_| !state.is_owed_to_backlog)?;
        let Waiter { action, agent, reply } = state.waiting.remove(place)?;
        Some((reply, state.take_seat(self, &action, &agent)?))
    }
}

impl State {
    fn take_seat(&mut self, executor: &Arc<LocalExecutor>, action: &Arc<Action>, agent: &str) -> Option<Seat> {
        let inbox = self.inbox.clone().filter(|_| self.room.fits(action, agent))?;
        let abilities = self.offers.get(&action.digest)?.abilities();
        self.room.add(action, agent);
        self.last_taken = Some(Instant::now());
        let name = self.name.clone();
        Some(Seat { executor: executor.clone(), name, inbox, action: action.clone(), agent: agent.into(), abilities })
    }
}

impl Seat {
    pub fn claim(&self, is_at_once: bool) -> Command {
        Command::Claim { executor: self.name.clone(), abilities: self.abilities, is_at_once }
    }

    /// `since` is no later than the start of the work's lease.
    pub fn start(self, work: Work, since: Instant) {
        _ = self.inbox.clone().send(Task::Run(Handed { work, since, seat: Box::new(self) }.into()));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.executor.state.lock();
        let limits = state.limits;
        state.room.remove(&self.action, &self.agent, limits);
        if state.has_backlog {
            state.is_owed_to_backlog = true;
            self.executor.wake.notify_one();
        }
        drop(state);
        self.executor.seat_waiters();
    }
}
