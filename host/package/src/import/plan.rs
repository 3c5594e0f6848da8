//! Works out what an import would do to `handlers/`, and then does it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use actiond_config::files;
use actiond_config::settings::Settings;
use actiond_core::action::Action;
use actiond_core::manifest::{Effect, Manifest};
use actiond_core::policy::Policy;
use actiond_core::scope::Permit;
use actiond_core::source::{Fault, Source};
use actiond_core::upstream::Upstream;
use rayon::prelude::*;
use serde::Serialize;

use super::draft::{Draft, Entry, Fixed};
use super::error::{ImportError, Skip};
use super::merge::merge;
use super::record::{Imported, Record};
use super::upstream::ChosenUpstream;
use crate::error::Result;
use crate::installed::Installed;
use crate::{project, upgrade};

const MOST_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    New,
    Changed,
    Unchanged,
    Skipped,
}

/// What becomes of one operation.
#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub entry: Entry,
    pub status: Status,
    /// Why it is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub has_facts: bool,
    pub notes: Vec<String>,
    pub changes: Vec<String>,
    pub widens: Vec<String>,
    #[serde(skip)]
    pub permits: Vec<Permit>,
    #[serde(skip)]
    file: Option<ManifestFile>,
}

struct ManifestFile {
    path: PathBuf,
    /// With the operator's edits.
    text: String,
    imported: Imported,
}

/// An installation, as one import sees it.
pub struct Importer {
    name: String,
    handlers: PathBuf,
    upstreams: BTreeMap<String, Upstream>,
    policy: Policy,
    record: Record,
    /// Each action's file.
    installed: BTreeMap<String, PathBuf>,
}

impl Importer {
    pub fn open(root: &Path, settings: &Settings, upstream: &ChosenUpstream) -> Result<Self> {
        let handlers = root.join("handlers");
        let mut policy = Policy::default();
        for file in &settings.gate.policy {
            policy.add(&files::read_source(&root.join(file))?)?;
        }
        let mut upstreams = settings.upstreams.clone();
        upstreams.insert(upstream.name.clone(), upstream.upstream.clone());
        Ok(Self {
            name: upstream.name.clone(),
            record: Record::read(&handlers, &upstream.name)?,
            installed: Installed::all(&handlers)?.into_iter().map(|it| (it.action, it.path)).collect(),
            handlers,
            upstreams,
            policy,
        })
    }

    /// Whether an earlier import under this name installed it, and it is still there.
    pub fn was_imported(&self, action: &str) -> bool {
        self.record.actions.contains_key(action) && self.installed.contains_key(action)
    }

    /// Whether it has been named exactly before, as it had to be.
    pub fn was_named(&self, action: &str) -> bool {
        self.was_imported(action) && self.record.actions[action].was_named
    }

    pub fn was_imported_as_read(&self, action: &str) -> bool {
        let manifest = self.record.actions.get(action).and_then(|it| Source::new(action, &it.manifest).ok());
        self.was_imported(action)
            && manifest.is_some_and(|it| it.to_json().is_ok_and(|it| it["effect"] == Effect::Read.as_str()))
    }

    /// Installed actions that the description no longer has.
    pub fn gone(&self, entries: &[Entry]) -> Vec<String> {
        let offered: BTreeSet<_> = entries.iter().map(|entry| &entry.action).collect();
        self.record.actions.keys().filter(|it| self.was_imported(it) && !offered.contains(it)).cloned().collect()
    }

    /// `draft` writes the manifest of the entry at a place. It changes no file.
    pub fn plan(
        &self,
        entries: &[Entry],
        chosen: &[usize],
        fixed: &Fixed,
        draft: &(dyn Fn(usize, &Fixed) -> Result<Draft, Skip> + Sync),
    ) -> Result<Vec<Outcome>> {
        let bytes = AtomicUsize::new(0);
        let within_limit = |index, fixed: &Fixed| {
            // A small description can refer to one large schema from every operation.
            let draft = if bytes.load(Ordering::Relaxed) < MOST_BYTES {
                draft(index, fixed)?
            } else {
                return Err(Skip::TooMuch);
            };
            bytes.fetch_add(draft.text.len(), Ordering::Relaxed);
            Ok(draft)
        };
        let plan_one = |index: &usize| {
            let mut outcome = Outcome::skipped(entries[*index].clone());
            // A value that was fixed before stays fixed, or importing again would hand it to the agent.
            let earlier =
                self.record.actions.get(&outcome.entry.action).filter(|_| self.was_imported(&outcome.entry.action));
            let mut all_fixed = earlier.map(|it| it.fixed.clone()).unwrap_or_default();
            all_fixed.extend(fixed.0.clone());
            let all_fixed = Fixed(all_fixed);
            let planned =
                within_limit(*index, &all_fixed).and_then(|it| self.fit(it, all_fixed, earlier, &mut outcome));
            outcome.reason = planned.err().map(|why| why.to_string());
            outcome
        };
        let outcomes: Vec<_> = chosen.par_iter().map(plan_one).collect();
        let stays =
            outcomes.iter().find(|it| it.status == Status::Skipped && self.installed.contains_key(&it.entry.action));
        if let Some(Outcome { entry, reason, .. }) = stays.filter(|_| !fixed.0.is_empty()) {
            return Err(ImportError::StaysUnfixed {
                action: entry.action.clone(),
                why: reason.clone().unwrap_or_default(),
            }
            .into());
        }
        let files = || outcomes.iter().filter_map(|outcome| outcome.file.as_ref());
        let is_used = |name: &&String| files().any(|file| file.imported.fixed.contains_key(*name));
        match fixed.0.keys().find(|name| !is_used(name)).filter(|_| files().next().is_some()) {
            Some(name) => Err(ImportError::NoParameter(name.clone()).into()),
            None => Ok(outcomes),
        }
    }

    fn fit(
        &self,
        draft: Draft,
        mut fixed: Fixed,
        earlier: Option<&Imported>,
        outcome: &mut Outcome,
    ) -> Result<(), Skip> {
        let name = &outcome.entry.action;
        let usual = self.handlers.join(format!("{name}.toml"));
        let path = self.installed.get(name).unwrap_or(&usual).clone();
        let does_not_load = |why: &dyn std::fmt::Display| Skip::DoesNotLoad(why.to_string());
        let present = path.exists().then(|| files::read_text(&path)).transpose().map_err(|why| does_not_load(&why))?;
        outcome.notes = draft.notes;
        let text = match (&present, earlier) {
            (Some(present), Some(earlier)) => {
                let merged = merge(&earlier.manifest, present, &draft.text).map_err(|why| does_not_load(&why))?;
                let fixes_more = draft.fixed.iter().any(|name| fixed.0.get(name) != earlier.fixed.get(name));
                if let Some(key) = merged.conflicts.first().filter(|_| fixes_more) {
                    return Err(Skip::EditedWhereFixed(key.clone()));
                }
                let conflict = |key: &String| format!("you and the description both changed `{key}`; yours is kept");
                outcome.notes.extend(merged.conflicts.iter().map(conflict));
                merged.text
            }
            (Some(present), None) if *present != draft.text => return Err(Skip::InTheWay(path.display().to_string())),
            _ => draft.text.clone(),
        };
        let (action, source) = self.load(name, &text).map_err(|fault| does_not_load(&fault.message))?;
        if let Some(conflict) = self.policy.conflict_with(&action.manifest) {
            return Err(Skip::BreaksPolicy(conflict.to_string()));
        }
        outcome.status = match &present {
            None => Status::New,
            Some(present) if *present == text => Status::Unchanged,
            Some(present) => {
                self.compare(present, (&action, &source), outcome);
                Status::Changed
            }
        };
        outcome.entry.effect = action.manifest.effect;
        outcome.has_facts = action.manifest.has_lookups();
        outcome.permits = Permit::of_action(&action);
        fixed.0.retain(|name, _| draft.fixed.contains(name));
        outcome.file = Some(ManifestFile {
            path,
            text,
            imported: Imported { manifest: draft.text, fixed: fixed.0, was_named: outcome.entry.caution.is_some() },
        });
        Ok(())
    }

    fn load(&self, name: &str, text: &str) -> Result<(Action, Source), Fault> {
        let source = Source::new(name, text)?;
        let action = Action::new(Arc::new(Manifest::parse(&source)?), &self.upstreams)?;
        action.warnings().into_iter().find(|warning| warning.is_sure_to_fail).map_or(Ok((action, source)), Err)
    }

    fn compare(&self, present: &str, (action, source): (&Action, &Source), outcome: &mut Outcome) {
        let both = self.load(action.name(), present).and_then(|(old, it)| Ok((old, it.to_json()?, source.to_json()?)));
        match both {
            Ok((old, before, after)) => {
                outcome.changes = upgrade::changes(&before, &after);
                outcome.widens = upgrade::widenings((&old, &before), (action, &after));
            }
            Err(fault) => {
                outcome.widens.push(format!("the installed version does not load, so all of this is new: {fault}"))
            }
        }
    }

    /// Each manifest is replaced whole. If it is cut short, importing again finishes the work.
    pub fn install(mut self, outcomes: &[Outcome]) -> Result<()> {
        files::create_folder(&self.handlers, 0o755).map_err(crate::error::cannot("make", &self.handlers))?;
        let to_write =
            outcomes.par_iter().filter(|it| it.status != Status::Unchanged).filter_map(|it| it.file.as_ref());
        to_write.try_for_each(|file| project::write(&file.path, file.text.as_bytes()))?;
        for outcome in outcomes {
            if let Some(file) = &outcome.file {
                self.record.actions.insert(outcome.entry.action.clone(), file.imported.clone());
            }
        }
        self.record.write(&self.handlers, &self.name)
    }
}

impl Outcome {
    fn skipped(entry: Entry) -> Self {
        Self {
            entry,
            status: Status::Skipped,
            reason: None,
            has_facts: false,
            notes: Vec::new(),
            changes: Vec::new(),
            widens: Vec::new(),
            permits: Vec::new(),
            file: None,
        }
    }
}
