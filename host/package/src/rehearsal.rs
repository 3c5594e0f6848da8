//! A gate in miniature, for a handler's cases: the real lifecycle, with a policy that allows the one
//! action, a key that signs for nothing else, and a clock that jumps over waits.

use std::collections::BTreeMap;
use std::sync::Arc;

use actiond_config::settings::{GateSettings, Limits};
use actiond_core::action::Action;
use actiond_core::authority::{Rules, VerifiedWork, WorkVerifier};
use actiond_core::grant::GrantError;
use actiond_core::keys::SigningKey;
use actiond_core::lifecycle::{self, Advice, Command, Context, InMemoryRecords, LifecycleError, Reply, Submission};
use actiond_core::lookup::{LookupOutcome, Reading};
use actiond_core::people::{Caller, People};
use actiond_core::policy::Policy;
use actiond_core::proposal::Proposal;
use actiond_core::refusal::Refused;
use actiond_core::scope::LookupRun;
use actiond_core::source::{Fault, Source};
use actiond_core::units::Timestamp;
use actiond_core::work::{Abilities, Run};
use serde_json::Value;

const PROPOSAL_ID: &str = "test-proposal";
const AGENT: &str = "test-agent";
const EXECUTOR: &str = "test-executor";

#[derive(Debug, thiserror::Error)]
pub(crate) enum RehearsalError {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error(transparent)]
    Policy(#[from] Fault),
    #[error(transparent)]
    Lifecycle(#[from] LifecycleError),
    #[error(transparent)]
    Grant(#[from] GrantError),
}

type Result<T> = std::result::Result<T, RehearsalError>;

pub(crate) struct Rehearsal {
    pub proposal: Proposal,
    setup: Setup,
    key: SigningKey,
    verifier: WorkVerifier,
    records: InMemoryRecords,
    now: Timestamp,
}

struct Setup {
    policy: Policy,
    actions: BTreeMap<String, Arc<Action>>,
    people: People,
}

impl Setup {
    fn rules(&self) -> Rules<'_> {
        Rules {
            policy: &self.policy,
            actions: &self.actions,
            people: &self.people,
            limits: GateSettings::default().limits(&Limits::default()),
        }
    }
}

impl Rehearsal {
    pub fn draft(action: &Arc<Action>, user: Option<String>, params: Value) -> Result<Self> {
        let name = action.name().to_owned();
        let mut policy = Policy::default();
        policy.add(&Source::new(
            "test policy",
            &format!("[[rule]]\nname = 'test'\naction = '{name}'\ndecision = 'allow'"),
        )?)?;
        let people = People { agents: [(AGENT.into(), None)].into(), ..People::default() };
        let setup = Setup { policy, actions: [(name.clone(), action.clone())].into(), people };
        // Nothing is sent, so every account counts as connected.
        let connections = action.connected_upstreams().map(|upstream| (upstream.clone(), "test".into())).collect();
        let caller = Caller { agent: AGENT.into(), user, connections, ..Caller::default() };
        let submission = Submission { action: name, params, ..Submission::default() };
        let key = SigningKey::hmac(&[0; 32]);
        Ok(Self {
            proposal: lifecycle::draft(PROPOSAL_ID.into(), &caller, submission, setup.rules(), &key)?,
            setup,
            key,
            verifier: WorkVerifier::default(),
            records: InMemoryRecords::default(),
            now: Timestamp::now(),
        })
    }

    /// Gives the action's lookups, if they have yet to be made. Submit again with what they come to.
    pub fn submit(&mut self, outcome: Option<LookupOutcome>) -> Result<Option<LookupRun>> {
        let reading = outcome.map(|outcome| Reading { intent_hash: self.proposal.intent_hash, at: self.now, outcome });
        let Reply::NeedsFacts(work) = self.apply(Command::Submit { advice: Advice::NoObjection, reading })? else {
            return Ok(None);
        };
        let action = self.setup.actions.get(&work.intent.action);
        Ok(Some(self.verifier.verify_lookup(&work, action, &self.key.verifying_key(), self.now)?))
    }

    /// The next attempt, if there is to be one.
    pub fn claim(&mut self) -> Result<Option<VerifiedWork>> {
        let is_at_once = self.proposal.attempts.is_empty();
        let claim = Command::Claim { executor: EXECUTOR.into(), abilities: Abilities::ALL, is_at_once };
        let Reply::Work(work) = self.apply(claim)? else { return Ok(None) };
        let action = self.setup.actions.get(&work.intent.action);
        Ok(Some(self.verifier.verify(&work, action, &self.key.verifying_key(), self.now)?))
    }

    pub fn report(&mut self, grant_id: String, run: Run) -> Result<()> {
        if let Reply::RetryAt(time) = self.apply(Command::Report {
            executor: EXECUTOR.into(),
            grant_id,
            run: run.into(),
            advice: Advice::NoObjection,
        })? {
            self.now = time;
        }
        Ok(())
    }

    fn apply(&mut self, command: Command) -> Result<Reply> {
        let grants = self.records.grants.len();
        let new_id = &mut || format!("test-grant-{grants}");
        let context =
            Context { now: self.now, rules: self.setup.rules(), key: &self.key, records: &mut self.records, new_id };
        let transition = lifecycle::apply(self.proposal.clone(), command, context)?;
        self.records.store(&transition);
        self.proposal = transition.proposal;
        Ok(transition.outcome?)
    }
}
