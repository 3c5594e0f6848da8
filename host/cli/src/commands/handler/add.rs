//! `actiond handler add`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use actiond_config::files;
use actiond_config::loader::{read_settings, root_of};
use actiond_config::settings::Settings;
use actiond_core::action::Action;
use actiond_core::manifest::Manifest;
use actiond_core::policy::Policy;
use actiond_core::source::Source;
use actiond_core::text::suggestion;
use actiond_core::upstream::Upstream;
use actiond_secrets::SecretFolder;
use anyhow::{Context, bail};

use super::installed::{self, Installed};
use super::package::{Origin, Package};
use super::plan::Plan;
use super::project;
use crate::install::install;
use crate::{Global, edit, service, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A project's folder, a manifest, or a bundled action's name
    handler: String,
    /// Install without asking
    #[arg(long, short)]
    yes: bool,
    /// Also add a bundled action's suggested rules to the policy
    #[arg(long)]
    with_policy: bool,
    /// Replace one of the manifest's [settings]. The value is TOML, or else text
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let (root, (settings, _)) = (root_of(&global.config), read_settings(&global.config)?);
    let folder = root.join("handlers");
    let mut package = Package::open(&args.handler, settings.limits.component)?;
    let name = package.manifest.action.clone();
    let (earlier, others): (Vec<_>, Vec<_>) = Installed::all(&folder)?.into_iter().partition(|it| it.action == name);
    if let Some(other) = others.iter().find(|it| it.path == folder.join(format!("{name}.toml"))) {
        bail!("{} holds the action {}; rename that file first", other.path.display(), other.action);
    }
    configure(&mut package, earlier.first(), &args.set)?;
    let rules = suggested_rules(root, &settings, &package, args.with_policy)?;
    let new_upstreams = missing_upstreams(&package, &settings, &global.config)?;
    let upstreams = settings.upstreams.clone().into_iter().chain(new_upstreams.clone()).collect();
    let action = Action::new(package.manifest.clone(), &upstreams)?;

    let mut plan = Plan::of(&action, new_upstreams.into_keys().collect());
    if let Some(earlier) = earlier.first() {
        plan.compare(earlier, &action, &Source::new(&name, &package.text)?.to_json()?, &upstreams);
    }
    let asks = !args.yes && !global.json && terminal::is_interactive();
    if !global.json {
        plan.show(&package)?;
    }
    let agreed = args.yes || (asks && terminal::confirm(&format!("Install {name}?"))?);
    if !agreed {
        if global.json {
            terminal::say_json(&plan);
        }
        bail!("nothing was installed{}", if asks { "" } else { "; to install without being asked, add --yes" });
    }
    let adopts = match &rules {
        Some(rules) if asks && !args.with_policy => {
            say!("\nSuggested rules:\n\n{}", rules.text);
            terminal::confirm(&format!("Add them to {}?", rules.file.display()))?
        }
        rules => rules.is_some() && args.with_policy,
    };

    // Before any file changes, so that a broken component leaves nothing behind. It warms the gate's cache too.
    package.compile(&service::sandbox(root)?)?;
    if !plan.new_upstreams.is_empty() {
        add_upstreams(&global.config, &package, &plan.new_upstreams)?;
    }
    let path = install(&folder, &name, &package.text, &package.component)?;
    installed::discard(&folder, &earlier, Some(&path))?;
    match rules {
        Some(rules) if adopts => project::write(&rules.file, rules.appended.as_bytes())?,
        Some(_) => plan.next.push("No rule names it yet; --with-policy adds the suggested ones.".into()),
        None => {}
    }

    let secrets = SecretFolder::of(root);
    let unset = action.upstreams.values().flat_map(|it| it.auth.secrets()).filter(|it| secrets.read(it).is_err());
    plan.next.extend(unset.map(|secret| format!("It needs its credential: actiond secret set {secret}")));
    if adopts || !plan.new_upstreams.is_empty() || !settings.gate.watch_handlers {
        plan.next.push("A running gate needs `actiond reload`.".into());
    }
    if global.json {
        terminal::say_json(&Plan { installed: Some(path), ..plan });
    } else {
        say!("Installed {}.", path.display());
        plan.next.iter().for_each(|step| say!("{step}"));
    }
    Ok(())
}

/// Applies `--set`. A bundled action's settings are samples, so an upgrade keeps the operator's own.
fn configure(package: &mut Package, earlier: Option<&Installed>, assignments: &[String]) -> anyhow::Result<()> {
    let mut document = edit::parse(&package.text)?;
    let keys: Vec<_> =
        package.manifest.settings.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect();
    if let (Origin::Bundled(_), Some(earlier)) = (&package.origin, earlier.filter(|it| it.written.is_object())) {
        let before = edit::parse(&files::read_text(&earlier.path)?)?;
        for key in &keys {
            if let Some(Ok(value)) = before.get("settings").and_then(|it| Some(it.get(key)?.clone().into_value())) {
                edit::set(&mut document["settings"][key], value);
            }
        }
    }
    for assignment in assignments {
        let (key, text) = assignment.split_once('=').with_context(|| format!("--set {assignment}: write KEY=VALUE"))?;
        let (key, text) = (key.trim(), text.trim());
        let sample = document.get("settings").and_then(|it| it.get(key)?.clone().into_value().ok());
        let Some(sample) = sample else {
            bail!("--set: the manifest has no setting `{key}`{}", suggestion(key, keys.iter().map(String::as_str)));
        };
        let value = match text.parse::<toml_edit::Value>() {
            Ok(value) if value.type_name() == sample.type_name() => value,
            _ if sample.is_str() => text.into(),
            _ => bail!("--set {key}: write TOML, like the manifest's {}", sample.decorated("", "")),
        };
        edit::set(&mut document["settings"][key], value);
    }
    package.text = document.to_string();
    package.manifest = Manifest::parse(&Source::new(&package.manifest.place.file, &package.text)?)?.into();
    Ok(())
}

/// Only a bundled action brings its own: an author's table could point an existing secret at their host.
fn missing_upstreams(
    package: &Package,
    settings: &Settings,
    file: &Path,
) -> anyhow::Result<BTreeMap<String, Upstream>> {
    let needed = package.manifest.egress.iter().map(|rule| &rule.upstream);
    let missing: Vec<_> = needed.filter(|name| !settings.upstreams.contains_key(*name)).collect();
    let Some(first) = missing.first() else { return Ok(BTreeMap::new()) };
    let (text, mut suggested) = package.suggested_upstreams()?;
    if let Origin::File(_) = package.origin {
        let offer = match suggested.contains_key(*first) {
            true => {
                format!("Its author suggests this. Check that the URL is one you would send that secret to.\n\n{text}")
            }
            false => format!(
                "\n[upstreams.{first}]\nurl = \"https://…\"\nauth = {{ kind = \"bearer\", secret = \"{first}_key\" }}"
            ),
        };
        bail!("{} has no [upstreams.{first}]; add it, then run this again.\n{offer}", file.display());
    }
    suggested.retain(|name, _| missing.contains(&name));
    Ok(suggested)
}

fn add_upstreams(file: &Path, package: &Package, names: &[String]) -> anyhow::Result<()> {
    let suggested = edit::parse(&package.suggested_upstreams()?.0)?;
    edit::settings(file, |settings, document| {
        for name in names.iter().filter(|name| !settings.upstreams.contains_key(*name)) {
            let written = suggested["upstreams"][name].as_table().context("a bundled upstream is a table")?;
            // A fresh table, since a copied one would keep its place in the other file.
            let mut table: toml_edit::Table = written.iter().map(|(key, item)| (key, item.clone())).collect();
            let comment = written.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
            table.decor_mut().set_prefix(format!("\n{comment}"));
            edit::insert_table(document, "upstreams", name, table);
        }
        Ok(())
    })
}

struct Rules {
    text: &'static str,
    file: PathBuf,
    /// The whole file, with the rules at its end.
    appended: String,
}

/// Holds the action to the policy, and offers a bundled action's rules if none names it yet.
/// An author's rules are never adopted: they could allow any other action.
fn suggested_rules(root: &Path, settings: &Settings, package: &Package, wanted: bool) -> anyhow::Result<Option<Rules>> {
    let mut policy = Policy::default();
    for file in &settings.gate.policy {
        policy.add(&files::read_source(&root.join(file))?)?;
    }
    if let Some(conflict) = policy.conflict_with(&package.manifest) {
        bail!("this action would break the policy: {conflict}");
    }
    let (Origin::Bundled(bundled), Some(file)) = (&package.origin, settings.gate.policy.first()) else {
        return if wanted { bail!("--with-policy needs a bundled action and a policy file") } else { Ok(None) };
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
        Err(fault) if wanted => bail!("the suggested rules do not fit the policy: {fault}"),
        Err(_) => Ok(None),
    }
}
