//! `actiond init`.

use std::path::{Path, PathBuf};

use actiond_config::loader::root_of;
use actiond_config::{edit, files};
use actiond_core::address::check_url;
use actiond_package::bundled::REFUND;
use actiond_package::install::install;
use actiond_secrets::{GRANT_KEY, GRANT_PUBLIC_KEY, SecretFolder, SecretString, random_key};
use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;
use url::Url;

use crate::global::Global;
use crate::terminal;

const GATE: &str = r#"# Paths are relative to this file. After a change, run `actiond reload` or send SIGHUP.

[gate]
agent_listen = "127.0.0.1:8787"
review_listen = "127.0.0.1:8788"
"#;

const POLICY: &str = r#"# Every matching rule counts, in any order: block beats escalate, and escalate beats allow.

# When no rule matches.
[default]
decision = "escalate"

# Pauses an agent whose proposals keep being blocked or denied, until `actiond resume`.
[breaker]
in_a_row = 3
per_day = 20
"#;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make it [default: the folder of --config]
    folder: Option<PathBuf>,
    /// Use a stand-in for Stripe, such as `actiond demo --stand-in`
    #[arg(long, value_name = "URL")]
    stripe_url: Option<Url>,
    /// Set up for `serve --role gate` and `serve --role executor`, with an Ed25519 key
    #[arg(long)]
    split: bool,
    /// Where the store is to be [default: state/actiond.db]
    #[arg(long, value_name = "PATH")]
    store: Option<String>,
}

pub fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let file = args.folder.map_or_else(|| global.config.clone(), |folder| folder.join("actiond.toml"));
    let secrets = SecretFolder::at(root_of(&file).join("secrets"));
    ensure!(!args.split || !secrets.has(GRANT_KEY), "{GRANT_KEY} already exists, and `init` replaces nothing");
    create(&file, args.stripe_url.as_ref())?;
    if let Some(store) = args.store {
        edit::settings(&file, |_, document| {
            edit::set(&mut document["gate"]["store"], store);
            anyhow::Ok(())
        })?;
    }
    if args.split {
        split(&file, &secrets)?;
    }
    if global.json {
        terminal::say_json(&json!({ "config": file, "actions": [REFUND.action] }));
        return Ok(());
    }
    say!("Made {}, with the action {}. In its folder, run:\n", file.display(), REFUND.action);
    say!("  actiond secret set stripe_key      the credential, which no agent or handler will see");
    say!("  actiond agent add support-bot      a token for proposing");
    say!("  actiond approver add finance-lead  a token for approving");
    say!("  actiond serve{}", if args.split { " --role gate, and actiond serve --role executor" } else { "" });
    Ok(())
}

fn split(file: &Path, secrets: &SecretFolder) -> anyhow::Result<()> {
    const ADDRESS: &str = "127.0.0.1:8786";
    secrets.write(GRANT_KEY, &SecretString::from(format!("{}{}", actiond_core::keys::ED25519_PREFIX, random_key())))?;
    secrets.write(
        GRANT_PUBLIC_KEY,
        &SecretString::from(secrets.for_gate().signing_key()?.verifying_key().public_text().trim()),
    )?;
    secrets.write("executor_token", &SecretString::from(super::people::add(file, "executor", "main", [])?))?;
    edit::settings(file, |_, document| {
        edit::set(&mut document["gate"]["executor_listen"], ADDRESS);
        document["executor"] = toml_edit::table();
        edit::set(&mut document["executor"]["gate_url"], format!("http://{ADDRESS}"));
        anyhow::Ok(())
    })
}

pub fn create(file: &Path, stripe_url: Option<&Url>) -> anyhow::Result<()> {
    let root = root_of(file);
    let policy = root.join("policy.toml");
    let handlers = root.join("handlers");
    let secrets = SecretFolder::at(root.join("secrets"));
    let taken = [file, &policy, &handlers.join(format!("{}.toml", REFUND.action))]
        .into_iter()
        .find(|path| path.exists())
        .map(Path::to_owned);
    if let Some(path) = taken {
        bail!("{} already exists, and `init` replaces nothing; choose another folder", path.display());
    }
    let mut settings = edit::parse(&format!("{GATE}\n{}", REFUND.upstream))?;
    if let Some(url) = stripe_url {
        check_url(url, false).map_err(|why| anyhow!("--stripe-url: {why}"))?;
        edit::set(&mut settings["upstreams"]["stripe"]["url"], url.as_str().trim_end_matches('/'));
    }
    install(&handlers, REFUND.action, REFUND.manifest, REFUND.component)?;
    let write = || {
        files::create_folder(&root.join("state"), 0o700)?;
        if !secrets.has(GRANT_KEY) {
            secrets.write(GRANT_KEY, &SecretString::from(random_key()))?;
        }
        for private in ["secrets", "state"] {
            files::write_atomically(&root.join(private).join(".gitignore"), b"*\n", 0o600)?;
        }
        files::write_atomically(&policy, format!("{POLICY}\n{}", REFUND.policy).as_bytes(), 0o644)?;
        files::write_atomically(file, settings.to_string().as_bytes(), 0o644)
    };
    write().with_context(|| format!("cannot write in {}", files::folder_of(file).display()))
}
