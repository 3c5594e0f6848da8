//! `actiond serve`.

use std::sync::Arc;

use actiond_config::Installation;
use actiond_core::audit::Actor;
use actiond_net::trace;
use actiond_secrets::SecretFolder;
use actiond_service::{ExecutorService, Service, confine};
use anyhow::Context;
use rustix::process::{Resource, Rlimit, Signal as SignalNumber, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::global::Global;
use crate::logging;

#[derive(clap::Args)]
pub struct Args {
    /// Run only one half, so that the other can be another user or on another machine
    #[arg(long)]
    role: Option<Role>,
    /// How much to log: error, warn, info or debug. With --json, each line is a JSON object
    #[arg(long, env = "ACTIOND_LOG", default_value = "info", value_name = "LEVEL")]
    log: tracing::Level,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Role {
    /// Holds the store, the policy and the signing key
    Gate,
    /// Holds the upstreams' credentials, and runs handlers
    Executor,
}

/// What must be done while the process still has one thread.
pub fn prepare(global: &Global, args: &Args) -> anyhow::Result<()> {
    logging::start_collecting(args.log, global.json);
    // The usual soft limit of 1,024 files would cap connections far below the settings.
    let most = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let confined = if args.role == Some(Role::Executor) { confine::executor(&global.config) } else { Ok(()) };
    logging::start_writing().context("cannot start the log")?;
    Ok(confined?)
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let signals = Signals::listen().context("cannot listen for signals")?;
    let role = match args.role {
        Some(Role::Gate) => "gate",
        Some(Role::Executor) => "executor",
        None => "both",
    };
    // These variables are often set for a whole cluster, so one that does not suit must not stop the gate.
    match trace::start_exporting(role) {
        Ok(true) => tracing::info!("traces are on"),
        Ok(false) => {}
        Err(error) => tracing::error!(%error, "traces are off"),
    }
    if args.role == Some(Role::Executor) {
        return run_executor(Installation::open_for_executor(&global.config)?.into(), signals).await;
    }
    let installation = Installation::open(&global.config)?;
    let service = match args.role {
        Some(_) => Service::start_gate(installation, SecretFolder::of(global.root())).await?,
        None => Service::start(installation, SecretFolder::of(global.root())).await?,
    };
    let executor = service.executor_address.map(tracing::field::display);
    tracing::info!(agent = %service.agent_address, review = %service.review_address, executor, "listening");
    let gate = service.gate.clone();
    let reload = async || {
        // A refused reload has been logged, and the last good state stays.
        let warnings = gate.reload(Actor::Signal, false).await.map(|reloaded| reloaded.warnings).unwrap_or_default();
        for warning in warnings.iter() {
            tracing::warn!(warning, "reloaded with a warning");
        }
    };
    signals.obey(reload, service.drain()).await;
    Ok(())
}

async fn run_executor(installation: Arc<Installation>, signals: Signals) -> anyhow::Result<()> {
    let service = ExecutorService::start(&installation, SecretFolder::of(installation.root()))?;
    let snapshot = installation.snapshot();
    tracing::info!(gate = snapshot.settings.executor.gate_url.as_ref().map(|url| url.as_str()), "listening for work");
    let reload = async || {
        let installation = installation.clone();
        _ = tokio::task::spawn_blocking(move || installation.reload()).await;
    };
    signals.obey(reload, service.drain()).await;
    Ok(())
}

struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn listen() -> std::io::Result<Self> {
        // Once caught, passing a limit on file size is a failed write rather than the end of the process.
        drop(signal(SignalKind::from_raw(SignalNumber::XFSZ.as_raw()))?);
        let hangup = signal(SignalKind::hangup())?;
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { hangup, terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn obey(mut self, reload: impl AsyncFn(), drain: impl Future<Output = ()>) {
        _ = sd_notify::notify(&[NotifyState::Ready]);
        loop {
            tokio::select! {
                _ = self.hangup.recv() => reload().await,
                _ = self.terminate.recv() => break,
                _ = self.interrupt.recv() => break,
            }
        }
        _ = sd_notify::notify(&[NotifyState::Stopping]);
        tracing::info!("draining; a second signal stops at once");
        tokio::select! {
            () = async { drain.await; trace::finish_exporting().await } => tracing::info!("stopped"),
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
