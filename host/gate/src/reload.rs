//! Reloading, and saying what it changes.

use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_core::audit::{Actor, Event, Record};
use actiond_core::authority::{Ineligible, eligibility};
use actiond_core::proposal::Proposal;
use actiond_store::{Change, Situation};

use crate::computing::Payer;
use crate::configurations::Pending;
use crate::views::{Reloaded, Voided};
use crate::{Code, Gate, Refusal};

impl Gate {
    /// `actor` is who asked, for the audit chain.
    pub async fn reload(self: &Arc<Self>, actor: Actor, dry_run: bool) -> Result<Reloaded, Refusal> {
        let before = self.snapshot();
        let judged_under = self.has_rejudged(&before).await.unwrap_or(false).then_some(&*before);
        let installation = self.installation.clone();
        // The key is read first, so that a bad key file stops the whole reload.
        let key = self.secrets.newest_signing_key().await.map_err(|error| {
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
            self.secrets.prefetch();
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
        // Under an unchanged configuration nothing is voided, so no proposal need be read.
        let is_settled = after.digest == before.digest && judged_under.is_some();
        let mut report = Reloaded {
            applied: !dry_run,
            added: new.keys().filter(|name| !old.contains_key(*name)).cloned().collect(),
            changed: changed.map(|(name, _)| name.clone()).collect(),
            removed: old.keys().filter(|name| !new.contains_key(*name)).cloned().collect(),
            refused: after.catalog.refused.iter().map(|refused| refused.fault.to_string()).collect(),
            voided: if is_settled { Vec::new() } else { self.voided_by(&after, judged_under).await? },
            warnings,
        };
        if !dry_run {
            self.align_outbox().await?;
            let event = Event::Reloaded {
                added: report.added.clone(),
                changed: report.changed.clone(),
                removed: report.removed.clone(),
            };
            self.recorded_snapshot().await?;
            self.store.commit(Change::recording(Record::new(actor, event), self.now())?).await?;
            self.end_void_standing().await?;
            let unfinished = self.add_escalations(judged_under).await.err();
            report
                .warnings
                .extend(unfinished.map(|why| format!("some pending proposals were not judged again: {why}")));
        }
        Ok(report)
    }

    /// The pending proposals that could not go ahead under `snapshot`. Large values are read only for those whose
    /// rules have changed since `judged_under`, and then one at a time.
    async fn voided_by(
        &self,
        snapshot: &Arc<Snapshot>,
        judged_under: Option<&Snapshot>,
    ) -> Result<Vec<Voided>, Refusal> {
        let now = self.now();
        let key = self.key.clone();
        let judge = move |proposal: &Proposal, snapshot: &Snapshot, situation: &mut Situation| {
            let ineligible = eligibility(proposal, snapshot.rules(), &key, situation, now)?.err();
            Ok(ineligible.map(|why| voided(proposal, why)))
        };
        let mut all = Vec::new();
        let mut pending = Pending::default();
        while let Some(outline) = pending.next(&self.store).await? {
            if let Err(why) = snapshot.rules().usable_action(&outline.proposal) {
                all.push(voided(&outline.proposal, why));
            } else if !judged_under.is_some_and(|earlier| snapshot.judges_like(earlier, &outline.proposal)) {
                let proposal = self.complete(Payer::People, outline).await?.proposal;
                all.extend(self.ask_policy(proposal, snapshot.clone(), judge.clone()).await?);
            }
        }
        Ok(all)
    }
}

fn voided(proposal: &Proposal, why: Ineligible) -> Voided {
    let why = match why {
        Ineligible::ActionChanged => "its action is changed or removed".into(),
        Ineligible::Blocked(decision) => decision.reason,
    };
    Voided { proposal_id: proposal.id.clone(), summary: proposal.summary.clone(), why }
}
