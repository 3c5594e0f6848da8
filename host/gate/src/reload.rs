//! Reloading on request, and telling beforehand what a reload would undo.

use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_core::proposal::State;
use actiond_store::Filter;
use actiond_store::audit::Event;

use crate::lifecycle::standing::{Standing, standing};
use crate::views::{Reloaded, Voided};
use crate::{Code, Gate, Refusal};

const PAGE: usize = 500;

impl Gate {
    /// `actor` is who asked, for the audit chain.
    pub async fn reload(self: &Arc<Self>, actor: String, dry_run: bool) -> Result<Reloaded, Refusal> {
        let (before, installation) = (self.snapshot(), self.installation.clone());
        // Read first, so that a bad key file stops the whole reload.
        let key = self.gate_secrets.signing_key().map_err(|error| {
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
        let (old, new) = (&before.catalog.actions, &after.catalog.actions);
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
        let changed = new.iter().filter(|(name, action)| old.get(*name).is_some_and(|old| old.digest != action.digest));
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
            let event = Event::new("reloaded", actor)
                .fact("added", &report.added)
                .fact("changed", &report.changed)
                .fact("removed", &report.removed);
            self.store.write(|tx| tx.audit(event)).await?;
            let unfinished = self.rejudge_pending().await.err();
            report
                .warnings
                .extend(unfinished.map(|why| format!("some pending proposals were not judged again: {why}")));
        }
        Ok(report)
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
                    let why = match standing(&proposal, &snapshot, reader, now)? {
                        Standing::ActionChanged => "its action is changed or removed".into(),
                        Standing::Blocked(decision) => decision.reason,
                        Standing::Sound(..) => continue,
                    };
                    voided.push(Voided { proposal_id: proposal.id, summary: proposal.summary, why });
                }
            }
        };
        Ok(self.store.read(find).await?)
    }
}
