//! Holds a policy to the actions and people that exist. A misspelt block rule blocks nothing.

use serde_json::json;

use super::rule::{Consequence, Rule, Selector};
use super::{DecisionKind, Policy, THE_USER};
use crate::expr::{Expr, Findings, Types};
use crate::facts::Usage;
use crate::glob;
use crate::manifest::Manifest;
use crate::source::{Fault, Place};
use crate::text::suggestion;

/// What a policy may refer to.
#[derive(Default)]
pub struct Installed<'a> {
    pub manifests: Vec<&'a Manifest>,
    /// Actions that are there but refused. One bad handler must not stop the policy from loading.
    pub refused_actions: Vec<&'a str>,
    /// Each person who can decide, with their groups.
    pub approvers: Vec<(&'a str, &'a [String])>,
    /// Groups whose members come from single sign-on, and so cannot be counted.
    pub open_groups: Vec<&'a str>,
    /// What `[oauth] claims` lists.
    pub claims: Vec<&'a str>,
}

#[derive(Default)]
struct Faults {
    errors: Vec<Fault>,
    warnings: Vec<Fault>,
}

impl Policy {
    /// The warnings, or the errors if there are any.
    pub fn check(&self, installed: &Installed) -> Result<Vec<Fault>, Vec<Fault>> {
        let mut faults = Faults::default();
        let labels: Vec<_> = installed.manifests.iter().flat_map(|manifest| &manifest.labels).collect();
        let types: Vec<_> =
            installed.manifests.iter().map(|manifest| (*manifest, types(Some(manifest), &labels))).collect();
        for selector in self.selectors() {
            faults.check_actions(selector, installed);
            if let Some((when, place)) = &selector.when {
                faults.check_claims(when, place, installed);
                faults.check_expression(selector, place, &types, |types| when.check_condition(types), when);
            }
        }
        for rule in &self.rules {
            faults.warnings.extend(self.loosening_by(rule));
            for (same, place) in rule.same.iter().flatten() {
                faults.check_claims(same, place, installed);
                faults.check_expression(
                    &rule.selector,
                    place,
                    &types,
                    |types| Findings { errors: same.check(types).errors, ..Findings::default() },
                    same,
                );
            }
            faults.check_approvers(&rule.consequence, installed);
            let covered = installed.manifests.iter().filter(|manifest| rule.selector.covers(&manifest.action));
            faults.warnings.extend(covered.filter(|manifest| rule.is_too_vague_for(manifest)).map(|manifest| {
                let why = format!("`{}` is irreversible, so a glob cannot allow it; name it exactly", manifest.action);
                rule.selector.actions_place.fault(why)
            }));
        }
        for budget in &self.budgets {
            faults.check_approvers(&budget.consequence, installed);
            if let Some((sum, place)) = &budget.sum {
                faults.check_claims(sum, place, installed);
                faults.check_expression(&budget.selector, place, &types, |types| sum.check_number(types), sum);
            }
        }
        if let Some(default) = &self.default {
            faults.check_approvers(default, installed);
        }
        if faults.errors.is_empty() { Ok(faults.warnings) } else { Err(faults.errors) }
    }

    /// An escalation over a glob replaces the default for actions that its author may never have thought of.
    fn loosening_by(&self, rule: &Rule) -> Option<Fault> {
        // The agent also decides what goes into its history.
        let is_wide = rule.selector.actions.iter().any(|pattern| pattern.contains('*'))
            || rule.selector.when.as_ref().is_some_and(|(when, _)| when.mentions("history"));
        let replaces_default = rule.consequence.kind == DecisionKind::Escalate && !rule.tightens;
        let why = "this escalation is milder than the [default], and replaces it wherever it matches; add `tighten = true`, or write a rule for each action that is meant to reach people";
        (is_wide && replaces_default && rule.consequence.is_milder_than(self.default.as_ref()?))
            .then(|| rule.selector.actions_place.fault(why))
    }

    /// The error that this manifest would cause in a rule written for its action alone.
    pub fn conflict_with(&self, manifest: &Manifest) -> Option<Fault> {
        let types = types(Some(manifest), &[]);
        let own = self.selectors().filter(|selector| selector.actions == [manifest.action.as_str()]);
        own.filter_map(|selector| selector.when.as_ref())
            .find_map(|(when, place)| Some(place.fault(when.check(&types).errors.into_iter().next()?)))
    }
}

/// `labels` are all that any action has, so that a misspelt one can be pointed out.
fn types(manifest: Option<&Manifest>, labels: &[&String]) -> Types {
    let labels = json!({ "type": "array", "items": { "type": "string", "enum": labels } });
    let text = || json!({ "type": "string" });
    (Types::default().with("params", manifest.map_or(json!({}), |manifest| manifest.params.as_json().clone())))
        .with("facts", manifest.map_or(json!({}), |manifest| manifest.facts.schema(Usage::Deciding)))
        .with("agent", text())
        .with("user", json!({ "type": ["string", "null"] }))
        .with("action", text())
        .with("effect", json!({ "type": "string", "enum": ["read", "reversible", "irreversible"] }))
        .with("labels", labels.clone())
        .with("target", text())
        .with("claims", json!({ "type": "object" }))
        .with("now", json!({ "type": "timestamp" }))
        .with("session", json!({ "type": ["string", "null"] }))
        .with(
            "flags",
            json!({ "type": "array", "items": { "type": "string", "enum": Vec::from_iter(crate::canary::kinds()) } }),
        )
        .with("history", Types::table([("labels", labels.clone()), ("session_age", json!({ "type": "duration" }))]))
}

impl Faults {
    /// A claim that is not listed is never there, so a rule that tests for it would never match.
    fn check_claims(&mut self, expr: &Expr, place: &Place, installed: &Installed) {
        for name in expr.fields_of("claims").into_iter().flatten().filter(|name| !installed.claims.contains(&&**name)) {
            let hint = suggestion(&name, installed.claims.iter().copied());
            self.errors
                .push(place.fault(format!("`{name}` is not among the `claims` of [oauth] in the settings{hint}")));
        }
    }

    fn check_actions(&mut self, selector: &Selector, installed: &Installed) {
        let names =
            installed.manifests.iter().map(|it| it.action.as_str()).chain(installed.refused_actions.iter().copied());
        for pattern in selector.actions.iter().filter(|pattern| !selector.if_present && *pattern != "*") {
            if !names.clone().any(|name| glob::matches(pattern, name)) {
                let hint = suggestion(pattern, names.clone());
                let why = format!("no action matches `{pattern}`{hint} (`if_present = true` permits that)");
                self.errors.push(selector.actions_place.fault(why));
            }
        }
    }

    fn check_expression(
        &mut self,
        selector: &Selector,
        place: &Place,
        actions: &[(&Manifest, Types)],
        check: impl Fn(&Types) -> Findings,
        expr: &Expr,
    ) {
        let covered = actions.iter().filter(|(manifest, _)| selector.covers(&manifest.action));
        let mut found: Vec<_> = covered.map(|(manifest, types)| (manifest.action.as_str(), check(types))).collect();
        if found.is_empty() {
            found.push(("", check(&types(None, &[]))));
        }
        // Under a glob, a field need only exist in one of the actions.
        let first = &found[0].1.errors;

        let everywhere = first.iter().filter(|error| {
            found.iter().all(|(_, other)| other.errors.iter().any(|other| other.without_hint() == error.without_hint()))
        });
        let errors: Vec<_> = everywhere.map(|why| place.fault(why)).collect();
        if !errors.is_empty() {
            return self.errors.extend(errors);
        }
        // A test of a fact that one action does not hold would be false for it, whatever the fact is.
        let mut mistakes = found.iter().flat_map(|(action, it)| it.errors.iter().map(move |why| (action, why)));
        if let Some((action, why)) = mistakes.find(|(_, why)| why.is_forbidden() && !expr.mentions("action")) {
            return self.errors.push(place.fault(format!("for `{action}`, {why}")));
        }
        let always = found.iter().map(|(_, findings)| findings.failure.as_ref()).collect::<Option<Vec<_>>>();
        if let Some([why, ..]) = always.as_deref() {
            return self.warnings.push(place.fault(format!("{why}, and so the proposal is blocked")).sure_to_fail());
        }
        let guarded = expr.mentions("action") || expr.source().contains("has(") || expr.source().contains(".?");
        let mut warnings = std::collections::BTreeSet::new();
        for (action, findings) in found {
            warnings.extend(findings.warnings);
            warnings.extend(
                findings
                    .unguarded
                    .iter()
                    .map(|path| format!("`{path}` is optional, and without it this blocks; test `has({path})` first")),
            );
            let failure = findings.failure.filter(|_| !guarded);
            warnings.extend(failure.map(|why| format!("this would block `{action}`: {why}")));
            let missing = findings.errors.first().filter(|_| !guarded);
            warnings.extend(missing.map(|why| format!("this would block `{action}`, where {why}")));
        }
        self.warnings.extend(warnings.into_iter().map(|why| place.fault(why)));
    }

    fn check_approvers(&mut self, consequence: &Consequence, installed: &Installed) {
        if consequence.kind != DecisionKind::Escalate {
            return;
        }
        let known = (installed.approvers.iter())
            .flat_map(|(name, groups)| std::iter::once(*name).chain(groups.iter().map(String::as_str)))
            .chain(installed.open_groups.iter().copied())
            .chain([THE_USER]);
        for wanted in consequence.approvers.iter().filter(|wanted| !known.clone().any(|name| name == *wanted)) {
            let why = format!("no approver or group is called `{wanted}`{}", suggestion(wanted, known.clone()));
            self.errors.push(consequence.place.fault(why));
        }
        let escalation = consequence.evaluation(None).escalations.remove(0);
        let able = installed.approvers.iter().filter(|(name, groups)| escalation.admits(name, groups)).count();
        let able = able + usize::from(escalation.asks_the_user());
        let open = installed.open_groups.iter().any(|group| escalation.admits(group, &[]));
        if consequence.quorum > able.max(1) && !open {
            let why = format!("a quorum of {} cannot be met by {able} approver(s)", consequence.quorum);
            self.errors.push(consequence.place.fault(why));
        }
    }
}
