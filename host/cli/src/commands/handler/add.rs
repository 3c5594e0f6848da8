//! `actiond handler add`.

use std::path::{Path, PathBuf};

use actiond_config::loader::read_settings;
use actiond_config::settings::Settings;
use actiond_config::trust::{Distrust, Receipt, TrustedKeys, needs_a_signature};
use actiond_core::action::Action;
use actiond_core::glob;
use actiond_core::source::Source;
use actiond_package::install::{install, install_receipt};
use actiond_package::installed::{self, Installed};
use actiond_package::pack::{PackError, PackSource};
use actiond_package::prepare::{Rules, add_upstreams, configure, missing_upstreams, suggested_rules};
use actiond_package::{Package, Plan, project};
use anyhow::{bail, ensure};
use serde_json::json;

use super::network::NetworkArgs;
use super::{progress, show_plan};
use crate::global::Global;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A project's folder, a manifest, a bundled action's name, or a pack: a file, an https:// URL or an oci:// reference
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
    /// The SHA-256 of a pack's file. A URL needs it
    #[arg(long, value_name = "HASH")]
    sha256: Option<String>,
    /// Take only these actions from a pack
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Let a pack replace actions that came from elsewhere
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    network: NetworkArgs,
}

/// An action that has passed every check, and is ready to be shown and installed.
struct Candidate {
    package: Package,
    action: Action,
    plan: Plan,
    rules: Option<Rules>,
}

/// The installation that is added to, as it was found.
struct Target<'a> {
    global: &'a Global,
    settings: Settings,
    folder: PathBuf,
    installed: Vec<Installed>,
    keys: Option<TrustedKeys>,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let (settings, _) = read_settings(&global.config)?;
    let folder = global.root().join("handlers");
    let keys = settings.trust.as_ref().map(|trust| trust.load(global.root())).transpose()?;
    let target = Target { global, settings, installed: Installed::all(&folder)?, folder, keys };
    let (packages, receipt) = target.open(&args).await?;

    // Of several actions, each takes the settings that it has.
    let has_key = |package: &Package, assignment: &str| {
        package.manifest.settings.get(assignment.split('=').next().unwrap_or_default().trim()).is_some()
    };
    let unclaimed: Vec<_> = args.set.iter().filter(|it| !packages.iter().any(|package| has_key(package, it))).collect();
    let mut candidates = Vec::new();
    for package in packages {
        let own: Vec<_> =
            args.set.iter().filter(|it| has_key(&package, it) || unclaimed.contains(it)).cloned().collect();
        candidates.push(target.check(package, receipt.as_ref(), &own, args.with_policy)?);
    }

    let report = |candidates: &[Candidate]| match (&receipt, candidates) {
        (None, [only]) => terminal::say_json(&only.plan),
        _ => terminal::say_json(&json!({ "actions": Vec::from_iter(candidates.iter().map(|it| &it.plan)) })),
    };
    let asks = !args.yes && !global.json && terminal::is_interactive();
    if !global.json {
        candidates.iter().try_for_each(|it| show_plan::show(&it.plan, &it.package))?;
    }
    let names = Vec::from_iter(candidates.iter().map(|it| it.action.name())).join(", ");
    let agreed = args.yes || (asks && terminal::confirm(&format!("Install {names}?"))?);
    if !agreed {
        if global.json {
            report(&candidates);
        }
        bail!("nothing was installed{}", if asks { "" } else { "; to install without being asked, add --yes" });
    }
    let mut adopts = args.with_policy;
    if let Some(rules) = candidates.iter().find_map(|it| it.rules.as_ref()).filter(|_| asks && !adopts) {
        say!("\nSuggested rules:\n\n{}", rules.text);
        adopts = terminal::confirm(&format!("Add them to {}?", rules.file.display()))?;
    }

    target.install(&mut candidates, receipt.as_ref(), adopts)?;
    if global.json {
        report(&candidates);
        return Ok(());
    }
    let mut steps = Vec::new();
    for Candidate { plan, .. } in &candidates {
        say!("Installed {}.", plan.installed.as_deref().unwrap_or(Path::new("")).display());
        for step in &plan.next {
            if !steps.contains(&step) {
                steps.push(step);
            }
        }
    }
    for step in steps {
        say!("{step}");
    }
    Ok(())
}

impl Target<'_> {
    fn earlier(&self, package: &Package) -> Option<&Installed> {
        self.installed.iter().find(|it| it.action == package.manifest.action)
    }

    async fn open(&self, args: &Args) -> anyhow::Result<(Vec<Package>, Option<Receipt>)> {
        let limit = self.settings.limits.component;
        let Some(source) = PackSource::parse(&args.handler, args.sha256.as_deref())? else {
            ensure!(args.only.is_empty(), "--only is for a pack");
            let mut package = progress::open(&args.handler, limit)?;
            package.forget_origin()?;
            return Ok((vec![package], None));
        };
        let pack = source.fetch(&args.network.open()?).await?;
        source.check_tag(pack.digest(), &self.installed)?;
        // Nothing of a stranger's pack is parsed.
        if let Some(keys) = &self.keys {
            keys.signer_of_pack(pack.digest(), &pack.receipt.signatures)?;
        }
        let mut packages = pack.packages(&source.to_string(), limit)?;
        for pattern in &args.only {
            ensure!(
                packages.iter().any(|it| glob::matches(pattern, &it.manifest.action)),
                "no action in the pack matches `{pattern}`"
            );
        }
        packages.retain(|it| args.only.is_empty() || glob::any_or_unset(Some(&args.only), &it.manifest.action));
        if !args.replace {
            packages
                .iter()
                .filter_map(|it| self.earlier(it))
                .try_for_each(|earlier| source.check_replacing(earlier))?;
        }
        Ok((packages, Some(pack.receipt)))
    }

    fn signer(&self, package: &Package, receipt: Option<&Receipt>) -> Result<Option<PathBuf>, Distrust> {
        match (&self.keys, receipt) {
            (Some(keys), Some(receipt)) => Ok(Some(keys.signer(&receipt.provenance_of(&package.manifest))?.into())),
            (Some(_), None) if needs_a_signature(&package.manifest) => Err(Distrust::NotFromAPack),
            _ => Ok(None),
        }
    }

    fn check(
        &self,
        mut package: Package,
        receipt: Option<&Receipt>,
        set: &[String],
        with_policy: bool,
    ) -> anyhow::Result<Candidate> {
        let name = package.manifest.action.clone();
        let is_in_the_way = |it: &&Installed| {
            it.action != name && it.path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(&name))
        };
        if let Some(other) = self.installed.iter().find(is_in_the_way) {
            bail!("{} holds the action {}; rename that file first", other.path.display(), other.action);
        }
        let file = self.folder.join(format!("{name}.toml"));
        ensure!(
            !file.exists() || self.installed.iter().any(|it| it.path == file),
            "{} is in the way; rename that file first",
            file.display()
        );
        let earlier = self.earlier(&package);
        configure(&mut package, earlier, set)?;
        let signed_by =
            self.signer(&package, receipt).map_err(|why| PackError::Distrusted { action: name.clone(), why })?;
        let rules = suggested_rules(self.global.root(), &self.settings, &package, with_policy)?;
        let new_upstreams = missing_upstreams(&package, &self.settings, &self.global.config)?;
        let upstreams = self.settings.upstreams.clone().into_iter().chain(new_upstreams.clone()).collect();
        let action = Action::new(package.manifest.clone(), &upstreams)?;
        let mut plan = Plan { signed_by, ..Plan::of(&action, new_upstreams.into_keys().collect()) };
        if let Some(earlier) = earlier {
            plan.compare(earlier, &action, &Source::new(&name, &package.text)?.to_json()?, &upstreams);
        }
        Ok(Candidate { package, action, plan, rules })
    }

    fn install(self, candidates: &mut [Candidate], receipt: Option<&Receipt>, adopts: bool) -> anyhow::Result<()> {
        // All are compiled before any file changes, so that a broken component leaves nothing behind. It warms the gate's cache too.
        let sandbox = actiond_service::sandbox::open(self.global.root())?;
        for Candidate { package, .. } in &*candidates {
            package.compile_to_install(&sandbox, || progress::compiling(package))?;
        }
        if let Some(receipt) = receipt {
            install_receipt(&self.folder, receipt)?;
        }

        let secrets = self.global.secrets()?;
        for Candidate { package, action, plan, rules } in &mut *candidates {
            if !plan.new_upstreams.is_empty() {
                add_upstreams(&self.global.config, package, &plan.new_upstreams)?;
            }
            plan.installed = Some(install(&self.folder, action.name(), &package.text, &package.component)?);
            match rules {
                Some(rules) if adopts => {
                    project::write(&rules.file, rules.appended.as_bytes())?;
                    plan.next.push(format!(
                        "Its suggested rules are now at the end of {}; read them.",
                        rules.file.display()
                    ));
                }
                Some(_) => plan.next.push("No rule names it yet; --with-policy adds the suggested ones.".into()),
                None => {}
            }
            let unset = action
                .upstreams
                .values()
                .flat_map(|it| it.secrets())
                .filter(|it| secrets.source(it).is_none() && secrets.read(it).is_err());
            plan.next.extend(unset.map(|secret| format!("It needs its credential: actiond secret set {secret}")));
            if (adopts && rules.is_some()) || !plan.new_upstreams.is_empty() || !self.settings.gate.watch_handlers {
                plan.next.push("A running gate needs `actiond reload`.".into());
            }
        }
        let written: Vec<_> = candidates.iter().filter_map(|it| it.plan.installed.clone()).collect();
        let mut replaced = self.installed;
        replaced.retain(|earlier| candidates.iter().any(|it| it.action.name() == earlier.action));
        Ok(installed::discard(&self.folder, &replaced, &written)?)
    }
}
