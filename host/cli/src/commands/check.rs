//! `actiond check`.

use std::process::ExitCode;

use actiond_config::{Installation, Snapshot};
use actiond_core::text::Inert;
use actiond_core::work::Readiness;
use actiond_executor::{RemoteGate, load_handler, upstream_fault};
use actiond_gate::views::{ActionStatusList, Status};
use actiond_secrets::{SecretFolder, Secrets};
use serde_json::json;

use super::serve::Role;
use crate::global::Global;
use crate::{render, terminal};

pub fn run(global: &Global, role: Option<Role>) -> anyhow::Result<ExitCode> {
    let mut errors = Vec::new();
    let mut warnings = Vec::new();
    let mut actions = Vec::new();
    let open = if role == Some(Role::Executor) { Installation::open_for_executor } else { Installation::open };
    match open(&global.config) {
        Err(faults) => errors.extend(faults.0.iter().map(ToString::to_string)),
        Ok(installation) => {
            let snapshot = installation.snapshot();
            let root = installation.root();
            let secrets = Secrets::following(SecretFolder::of(root), &installation);
            let (failures, doubts): (Vec<_>, Vec<_>) = snapshot.warnings.iter().partition(|it| it.is_sure_to_fail);
            errors.extend(failures.iter().map(ToString::to_string));
            warnings.extend(doubts.iter().map(ToString::to_string));
            warnings.extend(super::exposure::warnings(&installation));
            if role == Some(Role::Executor) {
                errors.extend(secrets.for_executor().verifying_key().err().map(|error| error.to_string()));
                errors.extend(
                    RemoteGate::new(&snapshot.settings.executor, root, secrets.for_executor())
                        .err()
                        .map(|error| error.to_string()),
                );
            } else {
                let server = actiond_service::store::server(&snapshot.settings.gate, root, &secrets);
                errors.extend(server.err().map(|error| error.to_string()));
                errors.extend(secrets.for_gate().signing_key().err().map(|error| error.to_string()));
                errors.extend(snapshot.settings.gate.listeners().filter_map(|it| {
                    Some(format!(
                        "{:#}",
                        actiond_service::listeners::tls_config(it.tls?, root, &secrets.for_server()).err()?
                    ))
                }));
                errors.extend(route_faults(&snapshot, &secrets));
                let settings = &snapshot.settings;
                let others = settings
                    .sso
                    .iter()
                    .flat_map(|it| &it.secret)
                    .chain(settings.advisor.iter().flat_map(|it| &it.secret));
                errors.extend(others.filter_map(|name| Some(secrets.for_server().read(name).err()?.to_string())));
                warnings.extend(missing_people(&snapshot));
            }
            match role {
                Some(Role::Gate) => {
                    errors.extend(snapshot.catalog.refused.iter().map(|refused| refused.fault.to_string()))
                }
                _ => actions = readiness(&installation)?.actions,
            }
        }
    }
    let unready = actions.iter().filter(|action| action.status != Status::Ready).count();
    let ok = errors.is_empty() && unready == 0;
    if global.json {
        terminal::say_json(&json!({ "ok": ok, "errors": errors, "warnings": warnings, "actions": actions }));
    } else {
        show_actions(&ActionStatusList { actions });
        for warning in warnings.iter() {
            say!("warning: {}", Inert(warning));
        }
        for error in errors.iter() {
            note!("error: {}", Inert(error));
        }
        match unready {
            0 if ok => say!("{} is sound.", global.config.display()),
            0 => {}
            _ => note!("error: {unready} action(s) cannot run"),
        }
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Compiles each component and looks for each secret, as an executor here would.
pub fn readiness(installation: &Installation) -> anyhow::Result<ActionStatusList> {
    let snapshot = installation.snapshot();
    let secrets = Secrets::following(SecretFolder::of(installation.root()), installation);
    secrets.for_executor().prefetch();
    let sandbox = actiond_service::sandbox::open(installation.root())?;
    Ok(ActionStatusList::of(&snapshot.catalog, |action| {
        let loaded = load_handler(
            &sandbox,
            &snapshot.catalog.folder,
            &action.manifest.component,
            snapshot.settings.limits.component,
        );
        let fault = loaded.err().map(|error| error.to_string()).or_else(|| {
            action.upstreams.values().find_map(|upstream| upstream_fault(upstream, &secrets.for_executor()))
        });
        fault.map_or(Readiness::Ready, Readiness::Refused)
    }))
}

pub fn show_actions(list: &ActionStatusList) {
    let row = |action: &actiond_gate::views::ActionStatus| {
        let origin = action.origin.as_ref().map(|origin| format!("from {}@{}", origin.source, origin.digest));
        vec![
            action.version.as_ref().map_or(action.name.clone(), |version| format!("{} {version}", action.name)),
            format!("{:?}", action.status).to_lowercase(),
            origin.into_iter().chain(action.reason.clone()).collect::<Vec<_>>().join("; "),
        ]
    };
    render::table(&list.actions.iter().map(row).collect::<Vec<_>>());
}

fn route_faults(snapshot: &Snapshot, secrets: &Secrets) -> Vec<String> {
    let fault = |route| actiond_server::notify::check_route(route, &secrets.for_server()).err();
    let routes = snapshot.settings.notify.iter();
    routes.filter_map(|route| Some(format!("route `{}` cannot send: {}", route.name, fault(route)?))).collect()
}

fn missing_people(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let settings = &snapshot.settings;
    let missing = [
        ("agent", settings.agents.is_empty()),
        ("approver", settings.sso.is_none() && settings.approvers.values().all(|it| it.read_only)),
    ];
    missing
        .into_iter()
        .filter(|(_, missing)| *missing)
        .map(|(kind, _)| format!("there is no {kind} yet; run `actiond {kind} add NAME`"))
}
