//! `actiond import`.

mod report;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use actiond_config::loader::read_settings;
use actiond_config::settings::Settings;
use actiond_core::address::check_url;
use actiond_core::manifest::Effect;
use actiond_core::upstream::Protocol;
use actiond_executor::{ToolListError, list_tools};
use actiond_net::{client_builder, read_success};
use actiond_package::import::mcp::Tools;
use actiond_package::import::openapi::Api;
use actiond_package::import::{
    ChosenUpstream, Documents, Draft, Entry, Fixed, ImportError, Importer, LARGEST_DESCRIPTION, Selection, Skip, Status,
};
use anyhow::{Context, bail};
use parking_lot::Mutex;
use serde_json::json;
use url::Url;

use self::report::Report;
use crate::global::Global;
use crate::terminal;

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const FETCH_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make actions from a Swagger 2.0 or OpenAPI 3 description
    Openapi {
        /// A JSON or YAML file, a folder of linked files, or a URL
        source: String,
        #[command(flatten)]
        args: Args,
    },
    /// Make actions from an MCP server's tools
    Mcp {
        #[command(flatten)]
        args: Args,
        /// Tools that change nothing, and so may run without review
        #[arg(long, value_name = "GLOB")]
        read: Vec<String>,
        /// Whose secret to list the tools with, if the upstream is `per_user`
        #[arg(long)]
        user: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Args {
    /// The upstream's name, with which each action's name starts
    #[arg(long = "as", value_name = "NAME")]
    name: String,
    /// Where the API is, if the settings have no such upstream yet
    #[arg(long)]
    url: Option<Url>,
    /// Import the actions that match [default: those that were imported before]
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Import everything but what must be named exactly
    #[arg(long)]
    all: bool,
    /// Fix a parameter, so that no agent can choose it
    #[arg(long, value_name = "PARAM=VALUE")]
    set: Vec<String>,
    /// Show what there is, and change nothing
    #[arg(long)]
    list: bool,
    /// Install without asking
    #[arg(long, short)]
    yes: bool,
}

type Drafter<'a> = &'a (dyn Fn(usize, &Fixed) -> Result<Draft, Skip> + Sync);

pub async fn run(global: &Global, command: Command) -> anyhow::Result<()> {
    let (settings, _) = read_settings(&global.config)?;
    match command {
        Command::Openapi { source, args } => openapi(global, &settings, &source, &args).await,
        Command::Mcp { args, read, user } => mcp(global, &settings, &args, &read, user.as_deref()).await,
    }
}

async fn openapi(global: &Global, settings: &Settings, source: &str, args: &Args) -> anyhow::Result<()> {
    let name = &args.name;
    let existing = ChosenUpstream::existing(settings, name, args.url.as_ref(), Protocol::Http)?;
    let fetched_from = Url::parse(source).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let documents = match &fetched_from {
        Some(url) => Documents::of_bytes("the description", &fetch(url, existing.as_ref()).await?)?,
        None => Documents::read(Path::new(source))?,
    };
    let api = Api::read(&documents, fetched_from.as_ref().map_or(source, |_| "what that URL gives"), name)?;
    let auth = api.auth(name);
    let described = api.url(fetched_from.as_ref());
    // The operator chose the host that the description came from.
    let at_source =
        described.as_ref().filter(|url| fetched_from.as_ref().is_some_and(|it| it.origin() == url.origin()));
    let upstream = match (existing, args.url.as_ref().or(at_source), &described) {
        (Some(existing), ..) => existing,
        (_, Some(url), _) => ChosenUpstream::at(name, url, auth, Protocol::Http)?,
        _ if args.list => ChosenUpstream::at(name, &"https://api.invalid".parse()?, auth, Protocol::Http)?,
        (.., Some(url)) => {
            let secrets = global.secrets()?;
            ChosenUpstream::described(name, url, auth, |secret| secrets.has(secret))?
        }
        _ => return Err(ImportError::NeedsUrl("the description names no host".into()).into()),
    };
    let importer = Importer::open(global.root(), settings, &upstream)?;
    import(global, args, &upstream, importer, &api.entries, &api.drafter(name, &upstream.upstream))
}

async fn fetch(url: &Url, existing: Option<&ChosenUpstream>) -> anyhow::Result<Vec<u8>> {
    check_url(url, true)?;
    let same_host = existing.map(|it| &it.upstream).filter(|it| it.url.origin() == url.origin());
    let client = client_builder(url.scheme() == "https", same_host.and_then(|it| it.ca_file.as_deref()))?;
    note!("Fetching the description…");
    let body = read_success(client.timeout(FETCH_LIMIT).build()?.get(url.clone()), LARGEST_DESCRIPTION.0).await;
    let advice = "the description cannot be fetched. No credential is sent and no redirect is followed; if it needs \
        one, download it and name the file";
    Ok(body.context(advice)?.into())
}

async fn mcp(
    global: &Global,
    settings: &Settings,
    args: &Args,
    reads: &[String],
    user: Option<&str>,
) -> anyhow::Result<()> {
    let name = &args.name;
    let secret = format!("{name}_token");
    let auth = global.secrets()?.has(&secret).then(|| json!({ "kind": "bearer", "secret": secret }));
    let lacks_auth = auth.is_none() && !settings.upstreams.contains_key(name);
    let upstream = match (ChosenUpstream::existing(settings, name, args.url.as_ref(), Protocol::Mcp)?, &args.url) {
        (Some(existing), _) => existing,
        (_, Some(url)) => ChosenUpstream::at(name, url, auth, Protocol::Mcp)?,
        _ => return Err(ImportError::NeedsUrl(format!("the settings have no [upstreams.{name}]")).into()),
    };
    let tools = match list_tools(name, &upstream.upstream, user, &global.secrets()?.for_executor()).await {
        Err(ToolListError::Refused { status: 401 | 403, .. }) if lacks_auth => {
            bail!("the server wants a token; store it with `actiond secret set {secret}`, then run this again")
        }
        tools => tools?,
    };
    let mut tools = Tools::new(name, tools, reads)?;
    let importer = Importer::open(global.root(), settings, &upstream)?;
    // Without --read, what the operator has said before still stands.
    for entry in tools.entries.iter_mut().filter(|it| reads.is_empty() && importer.was_imported_as_read(&it.action)) {
        entry.effect = Effect::Read;
    }
    import(global, args, &upstream, importer, &tools.entries, &|index, fixed| tools.draft(index, fixed))
}

fn import(
    global: &Global,
    args: &Args,
    upstream: &ChosenUpstream,
    importer: Importer,
    entries: &[Entry],
    draft: Drafter,
) -> anyhow::Result<()> {
    let selection = Selection { only: args.only.clone(), all: args.all || (args.list && args.only.is_empty()) };
    let mut selected =
        selection.apply(entries, |action| importer.was_imported(action), |action| importer.was_named(action))?;
    if args.list {
        selected.chosen.append(&mut selected.held_back);
        selected.chosen.sort_unstable();
    }
    let gone = importer.gone(entries);
    if selected.chosen.is_empty() && selected.held_back.is_empty() && gone.is_empty() && !args.list {
        return Err(ImportError::NothingSelected.into());
    }
    let draft = with_progress(draft, selected.chosen.len());
    let mut report = Report {
        actions: importer.plan(entries, &selected.chosen, &Fixed::parse(&args.set)?, &draft)?,
        held_back: selected.held_back.iter().map(|index| entries[*index].clone()).collect(),
        new_upstream: upstream.addition().filter(|_| !args.list),
        gone,
        installed: false,
        next: Vec::new(),
    };
    if args.list {
        report.list(global);
        return Ok(());
    }
    if !global.json {
        report.show();
    }
    let outcome = install(global, args, upstream, importer, &mut report);
    report.finish(global);
    outcome
}

fn install(
    global: &Global,
    args: &Args,
    upstream: &ChosenUpstream,
    importer: Importer,
    report: &mut Report,
) -> anyhow::Result<()> {
    let count = report.count(Status::New) + report.count(Status::Changed);
    if count == 0 && report.count(Status::Unchanged) == 0 && report.gone.is_empty() {
        bail!("nothing can be installed");
    }
    let asks = !args.yes && !global.json && terminal::is_interactive();
    if count > 0 && !args.yes && !(asks && terminal::confirm(&format!("Install {count} action(s)?"))?) {
        bail!("nothing was installed{}", if asks { "" } else { "; to install without being asked, add --yes" });
    }
    upstream.save(&global.config)?;
    importer.install(&report.actions)?;
    report.installed = true;
    let unset = upstream
        .upstream
        .secrets()
        .filter(|secret| !upstream.upstream.per_user && !global.secrets().is_ok_and(|it| it.has(secret)));
    report.next.extend(unset.map(|secret| format!("It needs its credential: actiond secret set {secret}")));
    if report.new_upstream.is_some() {
        if upstream.upstream.secrets().next().is_none() {
            report.next.push(format!("If it needs a credential, give [upstreams.{}] an `auth`.", upstream.name));
        }
        report.next.push("A running gate needs `actiond reload`.".into());
    }
    Ok(())
}

fn with_progress(draft: Drafter<'_>, total: usize) -> impl Fn(usize, &Fixed) -> Result<Draft, Skip> + Sync {
    let done = AtomicUsize::new(0);
    let last_said = Mutex::new(Instant::now());
    move |index, fixed| {
        let done = done.fetch_add(1, Ordering::Relaxed);
        if let Some(mut last_said) = last_said.try_lock().filter(|at| at.elapsed() > PROGRESS_EVERY) {
            *last_said = Instant::now();
            note!("Checked {done} of {total} operations…");
        }
        draft(index, fixed)
    }
}
