//! `actiond handler add`.

use actiond_config::edit;
use actiond_config::loader::read_settings;
use actiond_core::action::Action;
use actiond_core::source::Source;
use actiond_core::text::Inert;
use actiond_package::install::install;
use actiond_package::installed::{self, Installed};
use actiond_package::prepare::{add_upstreams, configure, missing_upstreams, suggested_rules};
use actiond_package::{Package, Plan, project};
use anyhow::bail;

use super::progress;
use crate::global::Global;
use crate::{render, terminal};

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
    let root = global.root();
    let (settings, _) = read_settings(&global.config)?;
    let folder = root.join("handlers");
    let mut package = progress::open(&args.handler, settings.limits.component)?;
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
        show(&plan, &package)?;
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

    // It is compiled before any file changes, so that a broken component leaves nothing behind. It warms the gate's cache too.
    package.compile(&actiond_service::sandbox::open(root)?, || progress::compiling(&package))?;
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

    let secrets = global.secrets()?;
    let unset = action
        .upstreams
        .values()
        .flat_map(|it| it.secrets())
        .filter(|it| secrets.source(it).is_none() && secrets.read(it).is_err());
    plan.next.extend(unset.map(|secret| format!("It needs its credential: actiond secret set {secret}")));
    if adopts || !plan.new_upstreams.is_empty() || !settings.gate.watch_handlers {
        plan.next.push("A running gate needs `actiond reload`.".into());
    }
    if global.json {
        terminal::say_json(&Plan { installed: Some(path), ..plan });
    } else {
        say!("Installed {}.", path.display());
        for step in &plan.next {
            say!("{step}");
        }
    }
    Ok(())
}

fn show(plan: &Plan, package: &Package) -> anyhow::Result<()> {
    let manifest = &package.manifest;
    let document = edit::parse(&package.text)?;
    let section = |heading: &str, lines: &[String]| {
        if !lines.is_empty() {
            say!("\n{heading}");
        }
        for line in lines.iter() {
            say!("  {}", Inert(line));
        }
    };
    let version = manifest.version.as_ref().map(|version| format!(" {}", Inert(version))).unwrap_or_default();
    say!("{}{version} ({}): {}", plan.action, manifest.effect.as_str(), Inert(&manifest.description));
    section("Approvers read:", &[manifest.summary.to_string()]);
    say!("\n{}", if plan.permits.is_empty() { "It may send nothing." } else { "It may send:" });
    render::permits(&plan.permits);
    section("Sensitive parameters, which approvers see only if they reveal them:", &plan.sensitive);
    section("Facts, which are read for policy and approvers:", &plan.facts);
    section("A reviewer can undo it with:", plan.undo.as_slice());
    section("Credentials:", &plan.credentials);
    let settings = document.get("settings").and_then(|it| it.as_table_like()).into_iter().flat_map(|it| it.iter());
    let settings =
        settings.filter_map(|(key, it)| Some(format!("{key} = {}", it.clone().into_value().ok()?.decorated("", ""))));
    section("Settings (change one with --set KEY=VALUE):", &Vec::from_iter(settings));
    section("Changes from the installed version, whose pending proposals will expire:", &plan.changes);
    section("This upgrade WIDENS the action:", &plan.widens);
    if plan.upgrade && plan.widens.is_empty() {
        say!("\nThis upgrade widens nothing.");
    }
    section("Warnings:", &plan.warnings);
    say!("");
    Ok(())
}
