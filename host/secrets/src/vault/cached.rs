//! One secret's last value, and the task that keeps it fresh.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use actiond_config::secret_sources::VaultSecret;
use parking_lot::{Condvar, Mutex};
use secrecy::SecretString;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;

use super::error::VaultError;
use super::session::{PATIENCE, Session};

/// However many runs are refused with 401, Vault is asked no more often than this.
const LEAST_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(2);

/// It has a thread of its own, so that any code can wait for a first answer.
static BACKGROUND: LazyLock<Option<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("vault").enable_all().build().ok());

pub(crate) struct Cached {
    shared: Arc<Shared>,
    first_answer_due: Instant,
    task: Option<AbortHandle>,
}

struct Shared {
    secret: VaultSecret,
    state: Mutex<State>,
    answered: Condvar,
    wake: Notify,
    /// When the last read that has ended began.
    asked_at: watch::Sender<Option<Instant>>,
}

#[derive(Default)]
struct State {
    value: Option<SecretString>,
    /// The newest fault, and when the faults began.
    fault: Option<(Arc<VaultError>, Instant)>,
}

impl Cached {
    pub(super) fn start(secret: VaultSecret, session: Arc<Session>) -> Self {
        let shared = Arc::new(Shared {
            secret,
            state: Mutex::default(),
            answered: Condvar::new(),
            wake: Notify::new(),
            asked_at: watch::Sender::new(None),
        });
        let task = BACKGROUND.as_ref().map(|runtime| runtime.spawn(shared.clone().keep_fresh(session)).abort_handle());
        Self { shared, first_answer_due: Instant::now() + PATIENCE + Duration::from_secs(1), task }
    }

    pub fn value(&self) -> Result<SecretString, Arc<VaultError>> {
        self.task.as_ref().ok_or(VaultError::NoThread)?;
        if self.shared.state.lock().is_waiting() {
            self.wait_for_first_answer();
        }
        let state = self.shared.state.lock();
        match (&state.value, &state.fault) {
            (Some(value), None) => Ok(value.clone()),
            (Some(value), Some((_, since))) if since.elapsed() < self.shared.secret.keep.0 => Ok(value.clone()),
            (_, Some((fault, _))) => Err(fault.clone()),
            (None, None) => Err(VaultError::NoAnswerYet.into()),
        }
    }

    /// Waits for a read that begins after this call.
    pub async fn refresh(&self) {
        let now = Some(Instant::now());
        self.shared.wake.notify_one();
        let mut reads = self.shared.asked_at.subscribe();
        _ = tokio::time::timeout(PATIENCE, reads.wait_for(|asked_at| *asked_at >= now)).await;
    }

    fn wait_for_first_answer(&self) {
        let wait = || {
            let mut state = self.shared.state.lock();
            self.shared.answered.wait_while_until(&mut state, |state| state.is_waiting(), self.first_answer_due);
        };
        // The caller's other tasks move to another thread meanwhile.
        match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
            _ => wait(),
        }
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

impl State {
    fn is_waiting(&self) -> bool {
        self.value.is_none() && self.fault.is_none()
    }
}

impl Shared {
    async fn keep_fresh(self: Arc<Self>, session: Arc<Session>) {
        loop {
            let asked_at = Instant::now();
            let refresh = self.secret.refresh.0;
            let next = match session.read(&self.secret).await {
                Ok((value, renew_at)) => {
                    self.take_value(value);
                    renew_at.min(asked_at + refresh)
                }
                Err(fault) => {
                    let pause = if fault.is_outage() { refresh.min(PAUSE_AFTER_FAULT) } else { refresh };
                    self.take_fault(fault);
                    Instant::now() + pause
                }
            };
            self.answered.notify_all();
            self.asked_at.send_replace(Some(asked_at));
            tokio::time::sleep(LEAST_PAUSE).await;
            _ = tokio::time::timeout_at(next.into(), self.wake.notified()).await;
        }
    }

    fn take_value(&self, value: SecretString) {
        let before = std::mem::replace(&mut *self.state.lock(), State { value: Some(value), fault: None });
        if before.fault.is_some() {
            tracing::info!(path = self.secret.path, "a secret is read from Vault again");
        }
    }

    /// A secret that has been deleted, or may no longer be read, is forgotten at once.
    fn take_fault(&self, fault: VaultError) {
        let mut state = self.state.lock();
        state.value = state.value.take().filter(|_| fault.is_outage());
        if state.fault.as_ref().is_none_or(|(known, _)| known.to_string() != fault.to_string()) {
            let is_kept = state.value.is_some();
            tracing::warn!(path = self.secret.path, %fault, is_kept, "a secret cannot be read from Vault");
        }
        let since = state.fault.as_ref().map_or_else(Instant::now, |(_, since)| *since);
        state.fault = Some((fault.into(), since));
    }
}
