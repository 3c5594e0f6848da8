//! Puts each configuration on record, and applies it to pending proposals.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_core::lifecycle::Command;
use actiond_core::proposal::State;
use actiond_store::{Filter, Store, Stored};
use futures_util::future::try_join_all;

use crate::{Gate, Refusal};

const PAGE: usize = 64;
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(1);

/// Goes through the outlines of all pending proposals.
#[derive(Default)]
pub(crate) struct Pending {
    page: std::vec::IntoIter<Stored>,
    after: Option<String>,
}

impl Pending {
    pub async fn next(&mut self, store: &Store) -> Result<Option<Stored>, Refusal> {
        if self.page.as_slice().is_empty() {
            let filter =
                Filter { states: vec![State::Pending], after: self.after.clone(), limit: PAGE, ..Filter::default() };
            self.page = store.proposals(&filter).await?.into_iter();
        }
        Ok(self.page.next().inspect(|stored| self.after = Some(stored.proposal.id.clone())))
    }
}

impl Gate {
    /// The present snapshot. Nothing is decided under a configuration before that is on record.
    pub(crate) async fn recorded_snapshot(&self) -> Result<Arc<Snapshot>, Refusal> {
        let if_recorded = |snapshot: Arc<Snapshot>| {
            let is_recorded = self.recorded.lock().0.as_ptr() == Arc::as_ptr(&snapshot.configuration);
            if is_recorded { Ok(snapshot) } else { Err(snapshot) }
        };
        if let Ok(snapshot) = if_recorded(self.snapshot()) {
            return Ok(snapshot);
        }
        let _turn = self.recording.lock().await;
        let snapshot = match if_recorded(self.snapshot()) {
            Ok(snapshot) => return Ok(snapshot),
            Err(snapshot) => snapshot,
        };
        let number = Box::pin(self.store.record_configuration(snapshot.digest, snapshot.configuration.parts())).await?;
        *self.recorded.lock() = (Arc::downgrade(&snapshot.configuration), number);
        Ok(snapshot)
    }

    /// Handlers that are dropped in take effect with no reload, so this follows the snapshots.
    pub(crate) async fn keep_configurations_on_record(&self) {
        let mut snapshots = self.subscribe();
        loop {
            while self.recorded_snapshot().await.is_err() || self.end_void_standing().await.is_err() {
                tokio::time::sleep(PAUSE_AFTER_FAULT).await;
            }
            _ = snapshots.changed().await;
        }
    }

    /// Whether the pending proposals have all been judged under this snapshot.
    pub(crate) async fn has_rejudged(&self, snapshot: &Snapshot) -> Result<bool, Refusal> {
        let (recorded, number) = self.recorded.lock().clone();
        let is_recorded = recorded.as_ptr() == Arc::as_ptr(&snapshot.configuration);
        Ok(is_recorded && self.store.has_rejudged_under(number).await?)
    }

    /// Asks the people whom a changed policy now names. `judged_under` is a snapshot that has been through this.
    pub(crate) async fn add_escalations(self: &Arc<Self>, judged_under: Option<&Snapshot>) -> Result<(), Refusal> {
        let snapshot = self.recorded_snapshot().await?;
        let number = self.recorded.lock().1;
        if self.store.has_rejudged_under(number).await? {
            return Ok(());
        }
        let mut pending = Pending::default();
        let mut small = Vec::new();
        while let Some(outline) = pending.next(&self.store).await? {
            let is_void = snapshot.rules().usable_action(&outline.proposal).is_err();
            if is_void || judged_under.is_some_and(|earlier| snapshot.judges_like(earlier, &outline.proposal)) {
                continue;
            }
            let is_large = outline.basis.has_large_values();
            let rejudge = async { self.apply(outline, Command::AddEscalations, None).await.map(drop) };
            // Small ones share commits. Large ones go one at a time, so that only one is ever in memory.
            if is_large {
                rejudge.await?;
            } else {
                small.push(rejudge);
            }
            if small.len() == PAGE {
                try_join_all(small.drain(..)).await?;
            }
        }
        try_join_all(small).await?;
        Ok(self.store.note_rejudged_under(number).await?)
    }
}
