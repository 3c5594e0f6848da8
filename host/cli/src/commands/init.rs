//! `actiond init`.

use std::path::{Path, PathBuf};

use actiond_config::loader::root_of;
use actiond_config::{edit, files};
use actiond_core::address::check_url;
use actiond_package::bundled::REFUND;
use actiond_package::install::install;
use actiond_secrets::{GRANT_KEY, GRANT_PUBLIC_KEY, SecretFolder, SecretString, Secrets, random_key};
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

# Pauses a user whose proposals keep being blocked, or the agent if it acts for nobody.
[breaker]
in_a_row = 3
per_day = 20
per = "user"
cool_down = "15m"
counts = ["blocked"]   # also "over_budget" and "denied"
"#;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make it [default: the folder of --config]
    folder: Option<PathBuf>,
    /// Use a stand-in for Stripe, such as `actiond demo --stand-in`
    #[arg(long, value_name = "URL")]
    stripe_url: Option<Url>,
    /// Start with no action and no upstream
    #[arg(long, visible_alias = "empty", conflicts_with = "stripe_url")]
    no_stripe: bool,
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
    ensure!(
        !args.split || !secrets.has(GRANT_KEY),
        "{GRANT_KEY} already exists, and `init` replaces nothing; docs/deployment.md says how to split an installation"
    );
    create(
        &file,
        if args.no_stripe { Stripe::None } else { args.stripe_url.as_ref().map_or(Stripe::Real, Stripe::StandIn) },
    )?;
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
        terminal::say_json(
            &json!({ "config": file, "actions": Vec::from_iter((!args.no_stripe).then_some(REFUND.action)) }),
        );
        return Ok(());
    }
    if args.no_stripe {
        say!("Made {}, with no action yet. In its folder, run:\n", file.display());
        say!("  actiond handler new NAME --lang none   an action that needs no code; or `handler list --bundled`");
    } else {
        say!("Made {}, with the action {}. In its folder, run:\n", file.display(), REFUND.action);
        say!("  actiond secret set stripe_key      the credential, which no agent or handler will see");
    }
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
        &SecretString::from(
            Secrets::under(secrets.clone(), Default::default())
                .for_gate()
                .signing_key()?
                .verifying_key()
                .public_text()
                .trim(),
        ),
    )?;
    secrets.write("executor_token", &SecretString::from(super::people::add(file, "executor", "main", [])?))?;
    edit::settings(file, |_, document| {
        edit::set(&mut document["gate"]["executor_listen"], ADDRESS);
        document["executor"] = toml_edit::table();
        edit::set(&mut document["executor"]["gate_url"], format!("http://{ADDRESS}"));
        anyhow::Ok(())
    })
}

/// Where the first action's refunds go, if there is to be that action.
#[derive(Clone, Copy)]
pub enum Stripe<'a> {
    Real,
    StandIn(&'a Url),
    None,
}

pub fn create(file: &Path, stripe: Stripe) -> anyhow::Result<()> {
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
    let refund = (!matches!(stripe, Stripe::None)).then_some(&REFUND);
    let followed_by = |start: &str, rest: Option<&str>| rest.map_or(start.into(), |rest| format!("{start}\n{rest}"));
    let mut settings = edit::parse(&followed_by(GATE, refund.map(|refund| refund.upstream)))?;
    if let Stripe::StandIn(url) = stripe {
        check_url(url, false).map_err(|why| anyhow!("--stripe-url: {why}"))?;
        edit::set(&mut settings["upstreams"]["stripe"]["url"], url.as_str().trim_end_matches('/'));
    }
    if let Some(refund) = refund {
        install(&handlers, refund.action, refund.manifest, refund.component)?;
    }
    let write = || {
        files::create_folder(&handlers, 0o755)?;
        files::create_folder(&root.join("state"), 0o700)?;
        if !secrets.has(GRANT_KEY) {
            secrets.write(GRANT_KEY, &SecretString::from(random_key()))?;
        }
        for private in ["secrets", "state"] {
            files::write_atomically(&root.join(private).join(".gitignore"), b"*\n", 0o600)?;
        }
        files::write_atomically(&policy, followed_by(POLICY, refund.map(|refund| refund.policy)).as_bytes(), 0o644)?;
        files::write_atomically(file, settings.to_string().as_bytes(), 0o644)
    };
    write().with_context(|| format!("cannot write in {}", files::folder_of(file).display()))
}
