//! `actiond handler pack`, `push` and `pull`.

use std::path::{Path, PathBuf};

use actiond_core::digest::Digest;
use actiond_core::units::Size;
use actiond_package::pack::{Pack, PackSource, Reference, Registry};
use actiond_package::project;
use anyhow::{Context, bail};
use serde_json::json;

use super::network::NetworkArgs;
use super::progress;
use crate::global::Global;
use crate::terminal;

/// The installation that adds it has a limit of its own.
const ANY_COMPONENT: Size = Size::mib(256);

#[derive(clap::Args)]
pub struct PackArgs {
    /// Projects' folders or manifests
    #[arg(default_value = ".")]
    handlers: Vec<String>,
    /// The file to write [default: the first action's name, with .pack]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give every action this `version`
    #[arg(long)]
    version: Option<String>,
}

#[derive(clap::Args)]
pub struct PushArgs {
    /// What `handler pack` wrote
    file: String,
    /// oci://HOST/NAME:TAG
    reference: String,
    #[command(flatten)]
    network: NetworkArgs,
}

#[derive(clap::Args)]
pub struct PullArgs {
    /// oci://HOST/NAME:TAG, or with @sha256:DIGEST
    reference: String,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    network: NetworkArgs,
}

pub fn pack(global: &Global, args: PackArgs) -> anyhow::Result<()> {
    let packages: Vec<_> =
        args.handlers.iter().map(|name| progress::open(name, ANY_COMPONENT)).collect::<Result<_, _>>()?;
    let file = args.output.unwrap_or_else(|| format!("{}.pack", packages[0].manifest.action).into());
    save(global, &Pack::of(packages, args.version.as_deref())?, &file)
}

pub async fn pull(global: &Global, args: PullArgs) -> anyhow::Result<()> {
    let pack = Registry::new(&args.reference.parse()?, &args.network.open()?)?.pull().await?;
    save(global, &pack, &args.output)
}

fn save(global: &Global, pack: &Pack, file: &Path) -> anyhow::Result<()> {
    let actions: Vec<_> = pack.packages("", ANY_COMPONENT)?.iter().map(|it| it.manifest.action.clone()).collect();
    let bytes = pack.to_archive()?;
    project::write(file, &bytes)?;
    let sha256 = Digest::of(&bytes);
    let signatures = pack.receipt.signatures.len();
    if global.json {
        terminal::say_json(
            &json!({ "file": file, "sha256": sha256, "digest": pack.digest(), "actions": actions, "signatures": signatures }),
        );
    } else {
        say!(
            "Wrote {} ({} kB), with {} and {signatures} signature(s).",
            file.display(),
            bytes.len().div_ceil(1000),
            actions.join(", ")
        );
        say!("  The pack's digest: {}", pack.digest());
        say!("  For a URL of this file: --sha256 {sha256}");
    }
    Ok(())
}

pub async fn push(global: &Global, args: PushArgs) -> anyhow::Result<()> {
    let reference: Reference = args.reference.parse()?;
    std::fs::metadata(&args.file).with_context(|| format!("cannot read {}", args.file))?;
    let Some(source @ PackSource::File { .. }) = PackSource::parse(&args.file, None)? else {
        bail!("{} is not a pack's file; `actiond handler pack` makes one", args.file);
    };
    let network = args.network.open()?;
    let pack = source.fetch(&network).await?;
    pack.packages("", ANY_COMPONENT)?;
    Registry::new(&reference, &network)?.push(&pack).await?;

    let digest = pack.digest();
    if global.json {
        terminal::say_json(&json!({ "reference": format!("{reference}@{digest}"), "digest": digest }));
    } else {
        say!("Pushed {reference}@{digest}");
        say!("To sign it: cosign sign --key cosign.key {}/{}@{digest}", reference.host, reference.name);
    }
    Ok(())
}
