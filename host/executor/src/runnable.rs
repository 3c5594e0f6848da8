//! What this executor can run: the catalog, with components compiled and clients built.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_config::catalog::{ComponentError, read_component};
use actiond_config::settings::Limits;
use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::manifest::Component;
use actiond_core::units::Size;
use actiond_core::upstream::Upstream;
use actiond_core::work::{Offer, Readiness};
use actiond_sandbox::{Handler, LoadError, Sandbox};
use actiond_secrets::ExecutorSecrets;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::destination::Destination;

const REQUEST_COMPONENT: &[u8] = include_bytes!("../../../handlers-wasm/dist/request.wasm");
/// How soon a secret that has appeared or gone shows in the offers. Runs always read it afresh.
const SECRETS_CHECKED_EVERY: Duration = Duration::from_secs(2);
/// Components above this take seconds and hundreds of megabytes to compile, so they take turns.
const LARGE_COMPONENT: usize = 2 << 20;

pub(crate) struct Runnable {
    pub actions: BTreeMap<String, RunnableAction>,
    pub offers: Arc<BTreeMap<Digest, Offer>>,
    pub limits: Limits,
    pub has_errands: bool,
}

pub(crate) struct RunnableAction {
    pub action: Arc<Action>,
    /// `None` while it compiles.
    pub handler: Option<Loaded>,
    pub destinations: BTreeMap<String, Arc<Destination>>,
}

pub(crate) fn component_hash(component: &Component) -> Digest {
    static REQUEST: LazyLock<Digest> = LazyLock::new(|| Digest::of(REQUEST_COMPONENT));
    if let Component::File { sha256, .. } = component { *sha256 } else { *REQUEST }
}

#[derive(Debug, thiserror::Error)]
pub enum HandlerError {
    /// The file may be mended, so it is read again when the catalog changes.
    #[error(transparent)]
    File(#[from] ComponentError),
    #[error(transparent)]
    Component(#[from] LoadError),
}

type Loaded = Result<Handler, Arc<HandlerError>>;

/// Compiles a component in `folder`, or takes it from the cache. It blocks while it works.
pub fn load_handler(
    sandbox: &Sandbox,
    folder: &Path,
    component: &Component,
    limit: Size,
) -> Result<Handler, HandlerError> {
    static LARGE_TURN: Mutex<()> = Mutex::new(());
    if let Some(handler) = sandbox.load_cached(&component_hash(component).to_string()) {
        return Ok(handler);
    }
    let Component::File { path, sha256 } = component else { return Ok(sandbox.compile(REQUEST_COMPONENT)?) };
    let path = folder.join(path);
    let _turn = path.metadata().is_ok_and(|file| file.len() > LARGE_COMPONENT as u64).then(|| LARGE_TURN.lock());
    Ok(sandbox.compile(&read_component(&path, *sha256, limit)?)?)
}

/// Why no request could be sent to this upstream now, if that is so.
pub fn upstream_fault(upstream: &Upstream, secrets: &ExecutorSecrets) -> Option<String> {
    Destination::new(upstream).fault(secrets)
}

/// Follows the snapshots. Nothing waits for a compile: the action is offered as compiling meanwhile.
pub(crate) fn keep_compiled(
    sandbox: Arc<Sandbox>,
    secrets: ExecutorSecrets,
    mut snapshots: watch::Receiver<Arc<Snapshot>>,
) -> (watch::Receiver<Arc<Runnable>>, AbortOnDropHandle<()>) {
    let mut compiled = CompiledHandlers::default();
    let mut snapshot = snapshots.borrow_and_update().clone();
    compiled.start_compiling(&sandbox, &snapshot);
    let (publish, updates) = watch::channel(Arc::new(compiled.runnable(&snapshot, &secrets)));
    let task = tokio::spawn(async move {
        loop {
            tokio::select! {
                Ok(()) = snapshots.changed() => {
                    let before = std::mem::replace(&mut snapshot, snapshots.borrow_and_update().clone());
                    if !Arc::ptr_eq(&before.settings, &snapshot.settings) {
                        compiled.destinations.clear();
                    }
                    compiled.start_compiling(&sandbox, &snapshot);
                }
                Some(Ok(first)) = compiled.loading.join_next() => {
                    // All that have finished are taken, since each round goes through every action.
                    let others = std::iter::from_fn(|| compiled.loading.try_join_next()).flatten();
                    for (hash, loaded) in std::iter::once(first).chain(others) {
                        compiled.handlers.entry(hash).and_modify(|slot| *slot = Some(loaded));
                    }
                }
                () = tokio::time::sleep(SECRETS_CHECKED_EVERY) => {
                    if !compiled.have_faults_changed(&secrets) {
                        continue;
                    }
                }
            }
            publish.send_replace(Arc::new(compiled.runnable(&snapshot, &secrets)));
        }
    });
    (updates, AbortOnDropHandle::new(task))
}

#[derive(Default)]
struct CompiledHandlers {
    /// By component hash; `None` while loading.
    handlers: HashMap<Digest, Option<Loaded>>,
    loading: JoinSet<(Digest, Loaded)>,
    destinations: HashMap<String, Arc<Destination>>,
    /// By upstream, as the offers tell them.
    faults: HashMap<String, Option<String>>,
    logged: HashMap<Digest, Readiness>,
}

impl CompiledHandlers {
    fn start_compiling(&mut self, sandbox: &Arc<Sandbox>, snapshot: &Arc<Snapshot>) {
        let components = snapshot.catalog.actions.values().map(|action| &action.manifest.component);
        let wanted: HashMap<_, _> =
            components.map(|component| (component_hash(component), component.clone())).collect();
        let is_unread =
            |loaded: &Option<Loaded>| matches!(loaded, Some(Err(error)) if matches!(**error, HandlerError::File(_)));
        self.handlers.retain(|hash, loaded| wanted.contains_key(hash) && !is_unread(loaded));
        let digests: HashSet<_> = snapshot.catalog.actions.values().map(|action| action.digest).collect();
        self.logged.retain(|digest, _| digests.contains(digest));
        let pruner = sandbox.clone();
        let in_use = wanted.keys().map(Digest::to_string).collect::<Vec<_>>();
        tokio::task::spawn_blocking(move || pruner.prune_cache(&in_use));
        for (hash, component) in wanted {
            self.handlers.entry(hash).or_insert_with(|| {
                let sandbox = sandbox.clone();
                let snapshot = snapshot.clone();
                let limit = snapshot.settings.limits.component;
                self.loading.spawn_blocking(move || {
                    (hash, load_handler(&sandbox, &snapshot.catalog.folder, &component, limit).map_err(Arc::new))
                });
                None
            });
        }
    }

    fn have_faults_changed(&self, secrets: &ExecutorSecrets) -> bool {
        self.faults.iter().any(|(name, fault)| self.destinations.get(name).is_none_or(|it| it.fault(secrets) != *fault))
    }

    fn runnable(&mut self, snapshot: &Snapshot, secrets: &ExecutorSecrets) -> Runnable {
        let mut actions = BTreeMap::new();
        let mut offers = BTreeMap::new();
        self.faults.clear();
        secrets.prefetch();
        for (name, action) in &snapshot.catalog.actions {
            let handler = self.handlers.get(&component_hash(&action.manifest.component)).cloned().flatten();
            let mut destinations = BTreeMap::new();
            let mut fault = handler.as_ref().and_then(|handler| handler.as_ref().err().map(ToString::to_string));
            for (name, upstream) in &action.upstreams {
                let destination =
                    self.destinations.entry(name.clone()).or_insert_with(|| Destination::new(upstream).into());
                fault = fault.or(self.faults.entry(name.clone()).or_insert_with(|| destination.fault(secrets)).clone());
                destinations.insert(name.clone(), destination.clone());
            }
            let readiness = match (&handler, fault) {
                (None, _) => Readiness::Compiling,
                (_, Some(why)) => Readiness::Refused(why),
                (_, None) => Readiness::Ready,
            };
            if self.logged.insert(action.digest, readiness.clone()).as_ref() != Some(&readiness) {
                match &readiness {
                    Readiness::Ready => tracing::info!(action = name, "action ready"),
                    Readiness::Compiling => tracing::debug!(action = name, "action compiling"),
                    Readiness::Refused(reason) => tracing::warn!(action = name, reason, "action not ready"),
                }
            }
            offers.insert(
                action.digest,
                Offer { readiness, repeatable: action.is_repeatable(), accounts: action.accounts, short_keys: true },
            );
            actions.insert(name.clone(), RunnableAction { action: action.clone(), handler, destinations });
        }
        let has_errands =
            snapshot.settings.has_connections() || actions.values().any(|it| it.action.manifest.has_lookups());
        Runnable { actions, has_errands, offers: offers.into(), limits: snapshot.settings.limits }
    }
}
