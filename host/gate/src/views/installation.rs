//! What is shown of actions, pauses and reloads.

use actiond_core::action::Action;
use actiond_core::manifest::Effect;
use actiond_core::scope::Permit;
use actiond_core::work::Readiness;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The actions that an agent may propose.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ActionList {
    pub actions: Vec<ActionView>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ActionView {
    pub name: String,
    pub description: String,
    pub effect: Effect,
    /// The JSON Schema of its parameters.
    pub schema: Value,
}

/// Each action, and whether it can run.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ActionStatusList {
    pub actions: Vec<ActionStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ActionStatus {
    /// The file's name, if the manifest is too broken to name an action.
    pub name: String,
    pub status: Status,
    /// Why it is refused; or, if it is not, why a newer version is.
    pub reason: Option<String>,
    pub effect: Option<Effect>,
    /// Its author's label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The pack that it was installed from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<actiond_core::manifest::Origin>,
    pub description: Option<String>,
    pub permits: Vec<Permit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ready,
    Compiling,
    Refused,
}

/// The pauses that now stand.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PauseList {
    pub pauses: Vec<actiond_core::pause::Pause>,
}

/// What a reload changed, or would change.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reloaded {
    /// False for a dry run.
    pub applied: bool,
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    pub refused: Vec<String>,
    pub warnings: Vec<String>,
    /// Pending proposals that can no longer be approved.
    pub voided: Vec<Voided>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Voided {
    pub proposal_id: String,
    pub summary: String,
    pub why: String,
}

impl ActionView {
    pub fn of(action: &Action) -> Self {
        let manifest = &action.manifest;
        Self {
            name: manifest.action.clone(),
            description: manifest.description.clone(),
            effect: manifest.effect,
            schema: manifest.params.as_json().clone(),
        }
    }
}

impl ActionStatusList {
    pub fn of(catalog: &actiond_config::catalog::Catalog, mut readiness: impl FnMut(&Action) -> Readiness) -> Self {
        let loaded = catalog.actions.values().map(|action| {
            let newer = catalog.refused.iter().find(|refused| refused.concerns(action));
            let newer = newer.map(|refused| format!("the last good version serves; refused: {}", refused.fault));
            let (status, reason) = match readiness(action) {
                Readiness::Ready => (Status::Ready, newer),
                Readiness::Compiling => (Status::Compiling, newer),
                Readiness::Refused(why) => (Status::Refused, Some(why)),
            };
            ActionStatus {
                name: action.name().into(),
                status,
                reason,
                effect: Some(action.manifest.effect),
                version: action.manifest.version.clone(),
                origin: action.manifest.origin.clone(),
                description: Some(action.manifest.description.clone()),
                permits: Permit::of_action(action),
            }
        });
        let refused = catalog.refused.iter().filter(|refused| !catalog.actions.values().any(|it| refused.concerns(it)));
        let refused = refused.map(|refused| ActionStatus {
            name: refused.action.clone().unwrap_or_else(|| refused.fault.file.clone()),
            status: Status::Refused,
            reason: Some(refused.fault.to_string()),
            effect: None,
            version: None,
            origin: None,
            description: None,
            permits: Vec::new(),
        });
        Self { actions: loaded.chain(refused).collect() }
    }
}
