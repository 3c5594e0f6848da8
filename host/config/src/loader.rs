//! Reads the settings, policy and catalog, and swaps them as one snapshot.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use actiond_core::action::Action;
use actiond_core::glob;
use actiond_core::policy::{Installed, Policy};
use actiond_core::source::{Fault, Source};
use actiond_core::text::suggestion;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::catalog::{Catalog, Refused, Scanner};
use crate::configuration::Configuration;
use crate::files;
use crate::scan_schedule::Schedule;
use crate::settings::Settings;
use crate::snapshot::Snapshot;

/// A change is read on the second poll that sees it.
const POLL: Duration = Duration::from_millis(400);

/// Everything that stops an installation from loading.
#[derive(Debug, thiserror::Error)]
pub struct Faults(pub Vec<Fault>);

impl From<Fault> for Faults {
    fn from(fault: Fault) -> Self {
        Self(vec![fault])
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }
}

/// The files under one `actiond.toml`, and their last good snapshot.
pub struct Installation {
    file: PathBuf,
    /// An executor has no policy.
    has_policy: bool,
    /// Also keeps two loads from overlapping.
    scanner: Mutex<Scanner>,
    schedule: Mutex<Schedule>,
    current: watch::Sender<Arc<Snapshot>>,
}

impl Installation {
    pub fn open(file: &Path) -> Result<Self, Faults> {
        Self::open_with(file, true)
    }

    /// Only the settings and the handlers.
    pub fn open_for_executor(file: &Path) -> Result<Self, Faults> {
        Self::open_with(file, false)
    }

    fn open_with(file: &Path, has_policy: bool) -> Result<Self, Faults> {
        let mut scanner = Scanner::default();
        let current = watch::Sender::new(Arc::new(load(file, has_policy, &mut scanner)?));
        Ok(Self { file: file.into(), has_policy, scanner: scanner.into(), schedule: Mutex::default(), current })
    }

    /// The folder that paths are relative to.
    pub fn root(&self) -> &Path {
        root_of(&self.file)
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.current.subscribe()
    }

    /// What a reload would give. Blocks while it reads.
    pub fn preview(&self) -> Result<Arc<Snapshot>, Faults> {
        load(&self.file, self.has_policy, &mut self.scanner.lock().clone()).map(Arc::new)
    }

    /// Reads everything again. On failure the last good snapshot stays. Blocks while it reads.
    pub fn reload(&self) -> Result<Arc<Snapshot>, Faults> {
        let mut scanner = self.scanner.lock();
        let mut trial = scanner.clone();
        let snapshot = load(&self.file, self.has_policy, &mut trial).inspect_err(|faults| {
            for fault in &faults.0 {
                tracing::error!(%fault, "reload refused; the last good state stays");
            }
        })?;
        *scanner = trial;
        tracing::info!(actions = snapshot.catalog.actions.len(), rules = snapshot.policy.rule_count(), "reloaded");
        Ok(self.publish(snapshot))
    }

    /// Keeps the catalog in step with `handlers/`. Settings and policy wait for a reload, because a
    /// half-written policy can parse without its block rules.
    pub async fn watch_handlers(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POLL).await;
            if self.snapshot().settings.gate.watch_handlers {
                let installation = self.clone();
                _ = tokio::task::spawn_blocking(move || installation.refresh_handlers()).await;
            }
        }
    }

    fn refresh_handlers(&self) {
        let mut scanner = self.scanner.lock();
        let now = self.snapshot();
        if !self.schedule.lock().is_due(&now.catalog.folder, scanner.manifest_count(), scanner.is_unsettled) {
            return;
        }
        match scanner.scan(&now.catalog.folder, now.settings.limits.component, true) {
            Ok(false) => {}
            Ok(true) => {
                let catalog =
                    scanner.catalog(&now.catalog.folder, |manifest| match now.policy.conflict_with(&manifest) {
                        Some(conflict) => Err(manifest.place.fault(format!("this would break the policy: {conflict}"))),
                        None => Action::new(manifest, &now.settings.upstreams),
                    });
                let configuration = Arc::new(now.configuration.with_actions(catalog.actions.values().map(Arc::as_ref)));
                self.publish(Snapshot {
                    catalog,
                    digest: configuration.digest(),
                    configuration,
                    ..Snapshot::clone(&now)
                });
            }
            Err(fault) => tracing::warn!(%fault, "the handlers folder cannot be read; the last good catalog stays"),
        }
    }

    fn publish(&self, snapshot: Snapshot) -> Arc<Snapshot> {
        let snapshot = Arc::new(snapshot);
        let before = self.current.send_replace(snapshot.clone());
        snapshot.log_changes(Some(&before));
        snapshot
    }
}

pub fn root_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// The settings alone, for commands that need no policy or catalog.
pub fn read_settings(file: &Path) -> Result<(Settings, Source), Fault> {
    if !file.exists() {
        return Err(Fault::in_file(file.display(), "not found; run `actiond init`, or name the file with --config"));
    }
    let source = files::read_source(file)?;
    Ok((Settings::parse(&source, root_of(file))?, source))
}

fn load(file: &Path, has_policy: bool, scanner: &mut Scanner) -> Result<Snapshot, Faults> {
    let root = root_of(file);
    let (mut settings, source) = read_settings(file)?;
    let mut policy = Policy::default();
    let mut configuration = Configuration::default();
    configuration.add_file(&source)?;
    for path in settings.gate.policy.iter().filter(|_| has_policy) {
        let source = files::read_source(&root.join(path))?;
        policy.add(&source)?;
        configuration.add_file(&source)?;
    }
    if has_policy {
        settings.admit_users(&policy, &source)?;
    }
    let folder = root.join("handlers");
    scanner.trusted_keys = settings.trust.as_ref().map(|trust| trust.load(root)).transpose()?;
    scanner.scan(&folder, settings.limits.component, false)?;
    let catalog = scanner.catalog(&folder, |manifest| Action::new(manifest, &settings.upstreams));

    let mut warnings = check_policy(&policy, &settings, &catalog)?;
    warnings.extend(catalog.actions.values().flat_map(|action| action.warnings()));
    warnings.extend(catalog.actions.values().filter_map(|action| action.undo_warning(&catalog.actions)));
    warnings.extend(crate::notify_checks::warnings(&settings, &source));
    warnings.extend(settings.unused_secrets(&source));
    warnings.extend(settings.unmatched_names(&source));
    warnings.extend(settings.unreachable_users(&policy, &source));
    for (name, agent) in &settings.agents {
        let names = catalog.actions.keys().map(String::as_str);
        let unmatched = agent.actions.iter().flatten().filter(|it| !names.clone().any(|name| glob::matches(it, name)));
        warnings.extend(unmatched.map(|pattern| {
            let why = format!("no action matches `{pattern}`{}", suggestion(pattern, names.clone()));
            source.fault(&["agents", name, "actions"], why)
        }));
    }
    let configuration = Arc::new(configuration.with_actions(catalog.actions.values().map(Arc::as_ref)));
    Ok(Snapshot {
        settings: Arc::new(settings),
        policy: Arc::new(policy),
        catalog,
        warnings,
        digest: configuration.digest(),
        configuration,
    })
}

/// Holds a policy to an installation's actions and people, and returns its warnings.
pub fn check_policy(policy: &Policy, settings: &Settings, catalog: &Catalog) -> Result<Vec<Fault>, Faults> {
    let deciders = settings.approvers.iter().filter(|(_, approver)| !approver.read_only && !approver.own_only);
    let installed = Installed {
        manifests: catalog.actions.values().map(|action| &*action.manifest).collect(),
        refused_actions: catalog.refused.iter().filter_map(Refused::name).collect(),
        claims: settings.oauth.iter().flat_map(|oauth| &oauth.claims).map(String::as_str).collect(),
        approvers: deciders.map(|(name, approver)| (name.as_str(), approver.groups.as_slice())).collect(),
        open_groups: settings.sso.iter().flat_map(|sso| &sso.groups).map(String::as_str).collect(),
    };
    policy.check(&installed).map_err(|errors| {
        Faults(errors.into_iter().chain(catalog.refused.iter().map(|refused| refused.fault.clone())).collect())
    })
}
