//! What a new version of an action changes, and what it may do that the old one could not.

use std::collections::BTreeMap;

use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::manifest::Effect;
use actiond_core::scope::{Binding, Permit, PermittedField};
use actiond_core::text::excerpt;
use serde_json::{Value, json};

/// Every value that differs between two manifests, one to a line.
pub fn changes(old: &Value, new: &Value) -> Vec<String> {
    let old = leaves(old);
    let new = leaves(new);
    let removed = old.iter().filter(|(path, _)| !new.contains_key(*path));
    let changed = new.iter().filter_map(|(path, value)| match old.get(path) {
        None => Some(format!("{path}: {value} is new")),
        Some(before) => (before != value).then(|| format!("{path}: {before} → {value}")),
    });
    changed.chain(removed.map(|(path, value)| format!("{path}: {value} is gone"))).collect()
}

/// Each leaf holds its whole path, so a long one is cut, and told from others by its hash.
fn shortened(path: String) -> String {
    const LONGEST_PATH: usize = 200;
    if path.len() <= LONGEST_PATH {
        return path;
    }
    format!("{}{:.8}", excerpt(&path, LONGEST_PATH / 8), Digest::of(&path).to_string())
}

fn leaves(manifest: &Value) -> BTreeMap<String, &Value> {
    let mut leaves = BTreeMap::new();
    let mut open = vec![(String::new(), manifest)];
    while let Some((path, value)) = open.pop() {
        let path = shortened(path);
        match value {
            Value::Object(table) if !table.is_empty() => {
                open.extend(table.iter().map(|(key, it)| (format!("{path}.{key}"), it)));
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                open.extend(items.iter().enumerate().map(|(at, it)| (format!("{path}[{at}]"), it)));
            }
            leaf => _ = leaves.insert(path.trim_start_matches('.').to_owned(), leaf),
        }
    }
    // Installing renames the file; `sha256` shows whether the code changed.
    leaves.remove("component");
    leaves
}

/// Errs towards saying too much: whatever is not plainly as narrow as before is listed.
pub fn widenings(old: (&Action, &Value), new: (&Action, &Value)) -> Vec<String> {
    let mut found = requests(Permit::of_action(old.0), Permit::of_action(new.0));
    let before = &old.0.manifest;
    let after = &new.0.manifest;
    let rank = |effect| [Effect::Read, Effect::Reversible, Effect::Irreversible].iter().position(|it| *it == effect);
    let differs = |key: &str| old.1[key] != new.1[key];
    let kept = |requirement: &Value| new.1["require"].as_array().is_some_and(|all| all.contains(requirement));
    let of_rules = |manifest: &Value, key: &str| -> Vec<Value> {
        let rules = manifest["egress"].as_array().into_iter().flatten().filter(|rule| !rule[key].is_null());
        rules.map(|rule| json!([rule["upstream"], rule["method"], rule["path"], rule[key]])).collect()
    };
    let rules_differ = |key| of_rules(old.1, key) != of_rules(new.1, key);
    let optional = |manifest: &Value| -> Vec<Value> {
        let rules = manifest["egress"].as_array().into_iter().flatten().filter(|rule| rule["optional"] == true);
        rules.map(|rule| json!([rule["upstream"], rule["method"], rule["path"]])).collect()
    };
    let checks = [
        (
            after.keeps_answers && !before.keeps_answers,
            "the upstream's answers are stored, where reviewers can read them",
        ),
        (
            optional(new.1).iter().any(|rule| !optional(old.1).contains(rule)),
            "it can succeed although another of its requests is refused",
        ),
        (
            rules_differ("refused_when"),
            "a `refused_when` differs, and a write that counts as refused can be sent again",
        ),
        (rules_differ("accepted_when"), "an `accepted_when` differs, so it can go on after other answers"),
        (rules_differ("lists"), "a `lists` differs, so it sends fields under other names"),
        (
            rules_differ("only_if") || rules_differ("unfinished"),
            "approvers or agents are told something else about a request",
        ),
        (
            rules_differ("otherwise") || differs("result") || differs("drop_from_result"),
            "the agent is told something else of the answers, which may be more",
        ),
        (
            before.sensitive.names().iter().any(|name| !after.sensitive.names().contains(name)),
            "a parameter is no longer sensitive, so it will be shown and kept",
        ),
        (rank(after.effect) < rank(before.effect), "it declares a milder effect, which policy allows more readily"),
        (after.idempotent && !before.idempotent, "a write that may have happened can be sent again"),
        (after.is_advisory != before.is_advisory, "`advisory` differs, so an approval means something else"),
        (after.may_skip && !before.may_skip, "it can succeed without writing"),
        (before.labels.iter().any(|it| !after.labels.contains(it)), "it drops a label that policy may rely on"),
        (!old.1["require"].as_array().into_iter().flatten().all(kept), "a `require` condition is gone or changed"),
        (differs("params"), "the schema of its parameters differs, so it may accept more"),
        (differs("settings"), "its settings differ, and its rules may read them"),
        (
            differs("facts") || differs("lookup"),
            "its facts differ, so an approval may bind less, or the agent learn more",
        ),
        (differs("undo"), "its undo differs, and the agent can read an undo's parameters"),
        (
            differs("target") || differs("summary") || differs("link"),
            "policy and approvers are told something else about it",
        ),
    ];
    found.extend(checks.into_iter().filter(|(applies, _)| *applies).map(|(_, what)| what.to_owned()));
    found
}

fn requests(old: Vec<Permit>, new: Vec<Permit>) -> Vec<String> {
    let [mut old, mut new] =
        [old, new].map(|permits| permits.into_iter().map(Permit::without_words).collect::<Vec<_>>());
    // Each old permit answers for one new permit, so that a repeated rule counts as new.
    new.retain(|permit| old.iter().position(|it| it == permit).map(|at| old.remove(at)).is_none());
    let mut found = Vec::new();
    for permit in new {
        let request = format!("{} {}", permit.method, permit.url);
        let same = |it: &Permit| (&it.upstream, &it.method, &it.url) == (&permit.upstream, &permit.method, &permit.url);
        match old.iter().position(same).map(|at| old.remove(at)) {
            Some(before) => found.extend(loosened(&before, &permit).iter().map(|how| format!("{request}: {how}"))),
            None => found.push(format!("a new request: {request}")),
        }
    }
    found
}

fn loosened(old: &Permit, new: &Permit) -> Vec<String> {
    let most = |permit: &Permit| permit.max_calls.unwrap_or(usize::MAX);
    let checks = [
        (most(new) > most(old) || new.for_each != old.for_each, "it can be sent more often"),
        (old.group.is_some() && new.group != old.group, "it leaves the group whose count it shared"),
        (old.when.is_some() && new.when != old.when, "its condition is gone or changed"),
        (old.writes && !new.writes, "it no longer counts as a write"),
    ];
    let mut found: Vec<_> = checks.into_iter().filter(|(applies, _)| *applies).map(|(_, how)| how.to_owned()).collect();
    let find =
        |permit: &Permit, field: &PermittedField| permit.fields.iter().find(|it| it.label() == field.label()).cloned();
    for field in new.fields.iter().filter(|field| !old.fields.contains(field)) {
        let label = field.label();
        found.extend(match (find(old, field).map(|it| it.binding), &field.binding) {
            (Some(Binding::Any), _) => None,
            (_, Binding::Any) => Some(format!("the handler now chooses {label}")),
            (Some(_), _) => Some(format!("{label} is bound to something else")),
            (None, _) => Some(format!("it also sends {label}")),
        });
    }
    // Leaving a field out can ask for more: without `amount`, a refund is for everything.
    let dropped = old.fields.iter().filter(|field| field.binding != Binding::Any && find(new, field).is_none());
    found.extend(dropped.map(|field| format!("{} is no longer bound", field.label())));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_path_is_cut_and_still_told_from_another() {
        let key = "k".repeat(10_000);
        let listed =
            changes(&json!({ &key: { "a": 1, "b": 2 } }), &json!({ &key: { "a": 1, "b": 3 }, format!("{key}2"): 4 }));
        assert_eq!(listed.len(), 2, "{listed:?}");
        assert!(listed.iter().all(|line| line.len() < 100));
        assert!(listed.iter().any(|line| line.ends_with(".b: 2 → 3")));
    }
}
