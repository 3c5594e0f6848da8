//! Fits a package to an installation: its settings, its upstreams and its suggested rules.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use actiond_config::settings::Settings;
use actiond_config::{edit, files};
use actiond_core::policy::Policy;
use actiond_core::source::Source;
use actiond_core::text::suggestion;
use actiond_core::upstream::Upstream;

use crate::error::{PackageError, Result};
use crate::installed::{self, Installed};
use crate::package::{Location, Package};

/// Applies `--set`. The settings of a bundled or packed action are samples, so an upgrade keeps the operator's own.
pub fn configure(package: &mut Package, earlier: Option<&Installed>, assignments: &[String]) -> Result<()> {
    let mut document = edit::parse(&package.text)?;
    let keys: Vec<_> =
        package.manifest.settings.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect();
    if let (Location::Bundled(_) | Location::Pack { .. }, Some(earlier)) =
        (&package.location, earlier.filter(|it| it.written.is_object()))
    {
        let before = edit::parse(&files::read_text(&earlier.path)?)?;
        for key in &keys {
            if let Some(Ok(value)) = before.get("settings").and_then(|it| Some(it.get(key)?.clone().into_value())) {
                edit::set(&mut document["settings"][key], value);
            }
        }
    }
    for assignment in assignments {
        let (key, text) =
            assignment.split_once('=').ok_or_else(|| PackageError::NotAnAssignment(assignment.clone()))?;
        let key = key.trim();
        let text = text.trim();
        let sample = document.get("settings").and_then(|it| it.get(key)?.clone().into_value().ok());
        let Some(sample) = sample else {
            return Err(PackageError::NoSetting {
                key: key.into(),
                hint: suggestion(key, keys.iter().map(String::as_str)),
            });
        };
        let value = match text.parse::<toml_edit::Value>() {
            Ok(value) if value.type_name() == sample.type_name() => value,
            _ if sample.is_str() => text.into(),
            _ => {
                return Err(PackageError::SettingType {
                    key: key.into(),
                    sample: sample.decorated("", "").to_string(),
                });
            }
        };
        edit::set(&mut document["settings"][key], value);
    }
    package.rewrite(document.to_string())
}

/// Only a bundled action brings its own: an author's table could point an existing secret at their host.
pub fn missing_upstreams(package: &Package, settings: &Settings, file: &Path) -> Result<BTreeMap<String, Upstream>> {
    let needed = package.manifest.rules().map(|rule| &rule.upstream);
    let missing: Vec<_> = needed.filter(|name| !settings.upstreams.contains_key(*name)).collect();
    let Some(first) = missing.first() else { return Ok(BTreeMap::new()) };
    let (text, mut suggested) = package.suggested_upstreams()?;
    if !matches!(package.location, Location::Bundled(_)) {
        let offer = if suggested.contains_key(*first) {
            format!("Its author suggests this. Check that the URL is one you would send that secret to.\n\n{text}")
        } else {
            format!(
                "\n[upstreams.{first}]\nurl = \"https://…\"\nauth = {{ kind = \"bearer\", secret = \"{first}_key\" }}"
            )
        };
        return Err(PackageError::NoUpstream { file: file.into(), name: first.to_string(), offer });
    }
    suggested.retain(|name, _| missing.contains(&name));
    Ok(suggested)
}

pub fn add_upstreams(file: &Path, package: &Package, names: &[String]) -> Result<()> {
    let suggested = edit::parse(&package.suggested_upstreams()?.0)?;
    edit::settings(file, |settings, document| {
        for name in names.iter().filter(|name| !settings.upstreams.contains_key(*name)) {
            let written = suggested["upstreams"][name].clone().into_table().unwrap_or_default();
            // The table is made afresh, since a copied one would keep its place in the other file.
            let mut table: toml_edit::Table = written.iter().map(|(key, item)| (key, item.clone())).collect();
            let comment = written.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
            table.decor_mut().set_prefix(format!("\n{comment}"));
            edit::insert_table(document, "upstreams", name, table);
        }
        Ok(())
    })
}

pub struct Rules {
    pub text: &'static str,
    pub file: PathBuf,
    /// The whole file, with the rules at its end.
    pub appended: String,
}

/// Holds the action to the policy, and offers a bundled action's rules if none names it yet.
/// An author's rules are never adopted: they could allow any other action.
pub fn suggested_rules(root: &Path, settings: &Settings, package: &Package, wanted: bool) -> Result<Option<Rules>> {
    let mut policy = Policy::default();
    for file in &settings.gate.policy {
        policy.add(&files::read_source(&root.join(file))?)?;
    }
    if let Some(conflict) = policy.conflict_with(&package.manifest) {
        return Err(PackageError::BreaksPolicy(conflict));
    }
    let (Location::Bundled(bundled), Some(file)) = (&package.location, settings.gate.policy.first()) else {
        return if wanted { Err(PackageError::NoSuggestedRules) } else { Ok(None) };
    };
    if !installed::policy_mentions(root, settings, bundled.action)?.is_empty() {
        return Ok(None);
    }
    let file = root.join(file);
    let before = files::read_text(&file)?;
    let appended = edit::with_line_ends_of(&before, &format!("{}\n\n{}", before.trim_end(), bundled.policy));
    let fits =
        policy.add(&Source::new("the suggested rules", bundled.policy)?).and(Source::new(file.display(), &appended));
    match fits {
        Ok(_) => Ok(Some(Rules { text: bundled.policy, file, appended })),
        Err(fault) if wanted => Err(PackageError::RulesDoNotFit(fault)),
        Err(_) => Ok(None),
    }
}
