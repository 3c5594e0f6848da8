use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bindings::exports::actiond::handler::action as wit;
use crate::{Failure, Result, Upstream};

/// One attempt at one approved proposal.
#[derive(Debug)]
pub struct Call {
    /// The proposal being carried out.
    pub proposal_id: String,
    /// The action's name in the manifest.
    pub action: String,
    /// What the manifest's `target` came to.
    pub target: String,
    /// The agent that proposed it.
    pub agent: String,
    /// The authenticated person the agent acts for.
    pub user: Option<String>,
    /// The same on every attempt. The host fills an upstream's idempotency header by itself.
    pub idempotency_key: String,
    /// Counts from 1.
    pub attempt: u32,
    context: String,
    upstreams: Vec<wit::Upstream>,
}

impl Call {
    /// An upstream that one of the manifest's `[[egress]]` rules names.
    pub fn upstream(&self, name: &str) -> Result<Upstream> {
        match self.upstreams.iter().find(|upstream| upstream.name == name) {
            Some(upstream) => Ok(Upstream::new(&upstream.base_url)),
            None => Err(Failure::Rejected(format!(
                "the handler needs the upstream `{name}`; name it in an [[egress]] rule of the manifest"
            ))),
        }
    }

    /// The manifest's `[settings]` table.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct Context<T> {
            settings: T,
        }
        self.context::<Context<T>>().map(|context| context.settings)
    }

    /// The facts that the manifest's egress rules name. An action with no lookups has none.
    pub fn facts<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct Context<T> {
            facts: Option<T>,
        }
        self.context::<Context<T>>()?.facts.map_or_else(|| from_manifest("{}"), Ok)
    }

    /// Everything that the host passes beside the parameters.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        from_manifest(&self.context)
    }
}

fn from_manifest<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| Failure::Rejected(format!("the manifest does not suit this handler: {error}")))
}

/// Runs `handler` between the JSON that the host passes and the JSON that it expects.
pub fn dispatch<P: DeserializeOwned, R: Serialize>(
    invocation: wit::Invocation,
    handler: impl FnOnce(&Call, P) -> Result<R>,
) -> std::result::Result<String, wit::Failure> {
    let params = serde_json::from_str(&invocation.params)
        .map_err(|error| Failure::Invalid(format!("the parameters do not suit this handler: {error}")))?;
    let call = Call {
        proposal_id: invocation.proposal_id,
        action: invocation.action,
        target: invocation.target,
        agent: invocation.agent,
        user: invocation.user,
        idempotency_key: invocation.idempotency_key,
        attempt: invocation.attempt,
        context: invocation.context,
        upstreams: invocation.upstreams,
    };
    let result = handler(&call, params)?;
    serde_json::to_string(&result)
        .map_err(|error| wit::Failure::Unknown(format!("the handler's result is not JSON: {error}")))
}
