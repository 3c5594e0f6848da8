//! `actiond handler outdated`. It only reads.

use std::collections::BTreeMap;

use actiond_config::loader::read_settings;
use actiond_core::manifest::OciDigest;
use actiond_package::installed::Installed;
use actiond_package::pack::{Network, PackSource};
use anyhow::ensure;
use serde::Serialize;
use serde_json::json;

use super::network::NetworkArgs;
use crate::global::Global;
use crate::{render, terminal};

#[derive(Serialize)]
struct Finding {
    action: String,
    source: String,
    installed: Option<OciDigest>,
    #[serde(flatten)]
    status: Status,
}

#[derive(Clone, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Status {
    Current,
    Pinned,
    Moved { now: OciDigest },
    DiffersFromBundled,
    Unchecked { why: String },
}

pub async fn run(global: &Global, network: NetworkArgs) -> anyhow::Result<()> {
    read_settings(&global.config)?;
    let network = network.open()?;
    let mut known = BTreeMap::new();
    let mut findings = Vec::new();
    for installed in Installed::all(&global.root().join("handlers"))? {
        let action = installed.action.clone();
        if let Some(origin) = installed.origin() {
            let key = (origin.source.clone(), origin.digest);
            if !known.contains_key(&key) {
                let status = status_of(&origin.source, origin.digest, &network).await;
                known.insert(key.clone(), status.unwrap_or_else(|error| Status::Unchecked { why: error.to_string() }));
            }
            findings.push(Finding {
                action,
                source: origin.source,
                installed: Some(origin.digest),
                status: known[&key].clone(),
            });
        } else if installed.differs_from_bundled() {
            findings.push(Finding {
                source: format!("bundled:{action}"),
                action,
                installed: None,
                status: Status::DiffersFromBundled,
            });
        }
    }

    if global.json {
        terminal::say_json(&json!({ "actions": findings }));
    } else if findings.is_empty() {
        note!("No action is from a pack, and none differs from its bundled version.");
    } else {
        render::table(&findings.iter().map(Finding::row).collect::<Vec<_>>());
    }
    let unchecked = findings.iter().filter(|it| matches!(it.status, Status::Unchecked { .. })).count();
    ensure!(unchecked == 0, "{unchecked} action(s) could not be checked");
    Ok(())
}

async fn status_of(source: &str, installed: OciDigest, network: &Network) -> anyhow::Result<Status> {
    let Some(source) = PackSource::of_origin(source)? else { return Ok(Status::Pinned) };
    let now = source.digest_now(network).await?;
    Ok(if now == installed { Status::Current } else { Status::Moved { now } })
}

impl Finding {
    fn row(&self) -> Vec<String> {
        let source = &self.source;
        let (status, detail) = match &self.status {
            Status::Current => ("current", source.clone()),
            Status::Pinned => ("pinned", source.clone()),
            Status::Moved { now } => ("moved", format!("{source} is now {now}")),
            Status::DiffersFromBundled => ("differs", format!("`actiond handler add {source}` shows how")),
            Status::Unchecked { why } => ("unchecked", format!("{source}: {why}")),
        };
        vec![self.action.clone(), status.into(), detail]
    }
}
