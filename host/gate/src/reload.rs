//! Changes of configuration: reloading, putting each on record, and applying it to pending proposals.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_core::audit::{Actor, Event, Record};
use actiond_core::authority::{Eligibility, eligibility};
use actiond_core::lifecycle::Command;
use actiond_core::proposal::State;
use actiond_store::{Filter, Tx};

use crate::views::{Reloaded, Voided};
use crate::{Code, Gate, Refusal};

const PAGE: usize = 500;
/// Bounds one transaction.
const MOST_PER_STEP: usize = 64;
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(1);

impl Gate {
    /// `actor` is who asked, for the audit chain.
    pub async fn reload(self: &Arc<Self>, actor: Actor, dry_run: bool) -> Result<Reloaded, Refusal> {
        let before = self.snapshot();
        let installation = self.installation.clone();
        // The key is read first, so that a bad key file stops the whole reload.
        let key = self.secrets.signing_key().map_err(|error| {
            tracing::error!(%error, "reload refused; the last good state stays");
            Refusal::new(Code::InvalidConfiguration, format!("nothing was reloaded: {error}"))
        })?;
        let load = move || if dry_run { installation.preview() } else { installation.reload() };
        let after = tokio::task::spawn_blocking(load)
            .await
            .map_err(Refusal::internal)?
            .map_err(|faults| Refusal::new(Code::InvalidConfiguration, format!("nothing was reloaded:\n{faults}")))?;
        if !dry_run {
            self.key.replace(&key);
        }
        let old = &before.catalog.actions;
        let new = &after.catalog.actions;
        let mut warnings: Vec<_> = after.warnings.iter().map(ToString::to_string).collect();
        warnings.extend(
            after
                .settings
                .needs_restart_after(&before.settings)
                .map(|key| format!("`{key}` changes only at a restart")),
        );
        if after.settings.gate.executor_listen.is_some() && after.settings.upstreams != before.settings.upstreams {
            warnings.push("the upstreams changed, and this reaches no other process; send each executor SIGHUP".into());
        }
        let changed = new.iter().filter(|(name, action)| {
            old.get(*name).is_some_and(|old| old.digest != action.digest || old.accounts != action.accounts)
        });
        let mut report = Reloaded {
            applied: !dry_run,
            added: new.keys().filter(|name| !old.contains_key(*name)).cloned().collect(),
            changed: changed.map(|(name, _)| name.clone()).collect(),
            removed: old.keys().filter(|name| !new.contains_key(*name)).cloned().collect(),
            refused: after.catalog.refused.iter().map(|refused| refused.fault.to_string()).collect(),
            voided: self.voided_by(after.clone()).await?,
            warnings,
        };
        if !dry_run {
            self.align_outbox().await?;
            let event = Event::Reloaded {
                added: report.added.clone(),
                changed: report.changed.clone(),
                removed: report.removed.clone(),
            };
            self.record_configuration().await?;
            self.store.write(|tx| tx.audit(Record::new(actor, event))).await?;
            let unfinished = self.add_escalations().await.err();
            report
                .warnings
                .extend(unfinished.map(|why| format!("some pending proposals were not judged again: {why}")));
        }
        Ok(report)
    }

    pub(crate) async fn record_configuration(&self) -> Result<(), Refusal> {
        let installation = self.installation.clone();
        // The snapshot is read inside the transaction, so that an older one cannot be recorded after a newer.
        let record = move |tx: &mut Tx| {
            let snapshot = installation.snapshot();
            tx.record_configuration(snapshot.digest, snapshot.configuration.parts()).map(|()| snapshot)
        };
        let snapshot = self.store.write(record).await?;
        *self.recorded.lock() = Arc::downgrade(&snapshot.configuration);
        Ok(())
    }

    /// Handlers that are dropped in take effect with no reload, so this follows the snapshots.
    pub(crate) async fn keep_configurations_on_record(&self) {
        let mut snapshots = self.subscribe();
        loop {
            while self.record_configuration().await.is_err() {
                tokio::time::sleep(PAUSE_AFTER_FAULT).await;
            }
            _ = snapshots.changed().await;
        }
    }

    /// Asks the people whom a changed policy now names.
    pub(crate) async fn add_escalations(self: &Arc<Self>) -> Result<(), Refusal> {
        let mut after = None;
        loop {
            let filter = Filter { states: vec![State::Pending], after, limit: MOST_PER_STEP, ..Filter::default() };
            let page = self.step(move |step| {
                let mut last = None;
                for proposal in step.tx.proposals(&filter)? {
                    last = Some(step.apply(proposal, Command::AddEscalations)?.0.id);
                }
                Ok(last)
            });
            after = page.await?;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    async fn voided_by(&self, snapshot: Arc<Snapshot>) -> Result<Vec<Voided>, Refusal> {
        let now = self.store.now();
        let find = move |reader: &mut actiond_store::Reader| {
            let mut voided = Vec::new();
            let mut filter = Filter { states: vec![State::Pending], limit: PAGE, ..Filter::default() };
            loop {
                let page = reader.proposals(&filter)?;
                let Some(last) = page.last() else { return Ok(voided) };
                filter.after = Some(last.id.clone());
                for proposal in page {
                    let why = match eligibility(&proposal, snapshot.rules(), reader, now)? {
                        Eligibility::ActionChanged => "its action is changed or removed".into(),
                        Eligibility::Blocked(decision) => decision.reason,
                        Eligibility::NotBlocked(_) => continue,
                    };
                    voided.push(Voided { proposal_id: proposal.id, summary: proposal.summary, why });
                }
            }
        };
        Ok(self.store.read(find).await?)
    }
}
