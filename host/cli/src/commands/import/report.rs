//! What the operator is told of an import.

use actiond_core::manifest::Effect;
use actiond_core::text::Inert;
use actiond_package::import::{Entry, Outcome, Status};
use serde::Serialize;

use crate::global::Global;
use crate::{render, terminal};

/// With more actions than this, each gets one line.
const MOST_SHOWN_WHOLE: usize = 5;
const MOST_CHANGES_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Report {
    pub actions: Vec<Outcome>,
    /// A glob matched them, but each must be named exactly.
    pub held_back: Vec<Entry>,
    /// Installed, but no longer described.
    pub gone: Vec<String>,
    pub new_upstream: Option<String>,
    pub installed: bool,
    pub next: Vec<String>,
}

fn section(heading: &str, lines: impl IntoIterator<Item = String>) {
    let mut lines = lines.into_iter().peekable();
    if lines.peek().is_some() {
        say!("\n{heading}");
    }
    for line in lines {
        say!("  {}", Inert(&line));
    }
}

fn row(outcome: &Outcome) -> Vec<String> {
    let entry = &outcome.entry;
    vec![entry.action.clone(), entry.effect.as_str().into(), entry.request.clone(), entry.summary.clone()]
}

impl Report {
    fn with(&self, status: Status) -> impl Iterator<Item = &Outcome> {
        self.actions.iter().filter(move |outcome| outcome.status == status)
    }

    pub fn count(&self, status: Status) -> usize {
        self.with(status).count()
    }

    pub fn list(&self, global: &Global) {
        if global.json {
            return terminal::say_json(self);
        }
        for outcome in &self.actions {
            let remark = match (outcome.status, outcome.entry.caution) {
                (Status::Skipped, _) => format!(" [skipped: {}]", outcome.reason.as_deref().unwrap_or_default()),
                (Status::Changed, _) => " [changed since it was imported]".into(),
                (Status::Unchanged, _) => " [imported]".into(),
                (_, Some(caution)) => format!(" [name it exactly: {caution}]"),
                _ => String::new(),
            };
            say!("{}{}", Inert(&row(outcome).join("  ")), Inert(&remark));
        }
        self.show_gone();
    }

    fn show_gone(&self) {
        section("No longer described, and left as they are; `actiond handler remove` removes one:", self.gone.clone());
    }

    pub fn show(&self) {
        let new: Vec<_> = self.with(Status::New).collect();
        if new.len() > MOST_SHOWN_WHOLE {
            section("New:", new.iter().map(|outcome| row(outcome).join("  ")));
        } else {
            for Outcome { entry, permits, .. } in &new {
                say!("\n{} ({}): {}", entry.action, entry.effect.as_str(), Inert(&entry.summary));
                render::permits(permits);
            }
        }
        for Outcome { entry, changes, widens, .. } in self.with(Status::Changed) {
            let more = changes.len().checked_sub(MOST_CHANGES_SHOWN + 1).map(|more| format!("and {} more", more + 1));
            let heading = format!("{} has changed, and its pending proposals would expire:", entry.action);
            section(&heading, changes.iter().take(MOST_CHANGES_SHOWN).cloned().chain(more));
            section(&format!("This WIDENS {}:", entry.action), widens.clone());
        }
        let notes =
            self.actions.iter().flat_map(|it| it.notes.iter().map(|note| format!("{}: {note}", it.entry.action)));
        section("Notes:", notes);
        let skipped = self.with(Status::Skipped);
        section(
            "Skipped:",
            skipped.map(|it| format!("{}: {}", it.entry.action, it.reason.as_deref().unwrap_or_default())),
        );
        let held_back = self.held_back.iter().map(|it| format!("{}: {}", it.action, it.caution.unwrap_or_default()));
        section("Left out unless --only names them exactly:", held_back);
        self.show_gone();
        let upstream = self.new_upstream.iter().flat_map(|table| table.lines().map(String::from));
        section("The settings gain this. Check that its URL is one that you would send the credential to:", upstream);
        self.show_totals();
    }

    fn show_totals(&self) {
        let usable = || self.actions.iter().filter(|outcome| outcome.status != Status::Skipped);
        say!(
            "\n{} new, {} changed, {} unchanged, {} skipped.",
            self.count(Status::New),
            self.count(Status::Changed),
            self.count(Status::Unchanged),
            self.count(Status::Skipped)
        );
        let reads = usable().filter(|outcome| outcome.entry.effect == Effect::Read).count();
        say!("{reads} read(s) will run unreviewed, unless a policy rule says otherwise.");
        let with_facts = usable().filter(|outcome| outcome.has_facts).count();
        if with_facts > 0 {
            say!("{with_facts} write(s) will show approvers their target as it stands.");
        }
    }

    pub fn finish(&self, global: &Global) {
        if global.json {
            return terminal::say_json(self);
        }
        let written = self.count(Status::New) + self.count(Status::Changed);
        if self.installed && written > 0 {
            say!("Installed {written} action(s) in {}.", global.root().join("handlers").display());
        }
        for step in &self.next {
            say!("{step}");
        }
    }
}
