//! What the lifecycle is given, and what it gives back.

use std::collections::BTreeMap;

use serde_json::Value;

use super::edit::Edit;
use crate::audit::Record;
use crate::authority::{Memory, RecordsError, Rules, SignedGrant};
use crate::digest::Digest;
use crate::intent::Intent;
use crate::keys::SigningKey;
use crate::lookup::{LookupWork, Reading};
use crate::pause::Pause;
use crate::people::Reviewer;
use crate::policy::Charge;
use crate::proposal::{Proposal, State};
use crate::refusal::Refused;
use crate::standing::{StandingApproval, StandingWish};
use crate::undo::UndoOffer;
use crate::units::Timestamp;
use crate::work::{Abilities, Lease, Run, Work};

#[derive(Clone, Debug)]
pub enum Command {
    /// Decides a proposal that is still a draft.
    Submit {
        advice: Advice,
        reading: Option<Reading>,
    },
    /// The proposal's own agent withdraws it.
    Cancel,
    Approve {
        reviewer: Reviewer,
        approval: Box<Approval>,
    },
    /// A person asks for the facts to be read again.
    Refresh {
        reviewer: Reviewer,
        reading: Option<Reading>,
    },
    RequestUndo {
        reviewer: Reviewer,
    },
    Deny {
        reviewer: Reviewer,
        /// The intent and the facts that the person saw, as far as they say.
        intent_hash: Option<Digest>,
        facts_hash: Option<Digest>,
        note: Option<String>,
    },
    Resolve {
        reviewer: Reviewer,
        state: State,
        note: Option<String>,
    },
    /// With no note, the mark is taken off.
    MarkIncident {
        reviewer: Reviewer,
        note: Option<String>,
    },
    /// A person asks to see its sensitive parameters.
    Reveal {
        reviewer: Reviewer,
    },
    Claim {
        executor: String,
        abilities: Abilities,
        /// The proposal was submitted in this very change, so its facts have not been through the store.
        is_at_once: bool,
    },
    RenewLease {
        executor: String,
        lease: Lease,
    },
    Report {
        executor: String,
        grant_id: String,
        run: Box<Run>,
        /// For new facts that policy allows.
        advice: Advice,
    },
    /// The executor of a running proposal is known to have died.
    LoseExecutor,
    /// Does whatever is due, if the proposal's deadline has passed.
    MeetDeadline,
    /// Ends a waiting proposal that is overdue, or that could no longer go ahead.
    EndIfIneligible,
    /// Ends a waiting proposal, since a connection that it names has been ended or replaced.
    LoseConnection,
    /// Asks the people whom a changed policy now names.
    AddEscalations,
}

#[derive(Clone, Debug)]
pub struct Approval {
    /// What the person saw.
    pub intent_hash: Digest,
    pub facts_hash: Option<Digest>,
    pub note: Option<String>,
    /// It is made first.
    pub edit: Option<Edit>,
    pub standing: Option<StandingWish>,
}

/// What the optional advisor makes of a proposal that policy allows.
#[derive(Clone, Debug)]
pub enum Advice {
    NoObjection,
    NotYetAsked,
    /// `words` are the advisor's own, or say why it could not be heard.
    Escalate {
        reason: &'static str,
        words: String,
    },
}

pub struct Context<'a> {
    pub now: Timestamp,
    pub rules: Rules<'a>,
    pub key: &'a SigningKey,
    pub records: &'a mut dyn Records,
    /// Gives an id for a new grant.
    pub new_id: &'a mut dyn FnMut() -> String,
}

/// What is stored beside the proposal. None of it is authority.
pub trait Records: Memory {
    fn pause_over(&mut self, intent: &Intent) -> Result<Option<Pause>, RecordsError>;
    fn grant(&mut self, id: &str) -> Result<Option<StoredGrant>, RecordsError>;
    fn pending_count(&mut self, agent: &str) -> Result<usize, RecordsError>;
    fn approved_count(&mut self, agent: &str) -> Result<usize, RecordsError>;
}

#[derive(Clone, Debug)]
pub struct StoredGrant {
    pub token: String,
    pub expires_at: Timestamp,
    pub is_spent: bool,
}

/// All that a command comes to. It must be stored whole, or not at all.
#[derive(Debug)]
pub struct Transition {
    pub proposal: Proposal,
    pub effects: Vec<Effect>,
    pub records: Vec<Record>,
    pub outcome: Result<Reply, Refused>,
}

/// A change to what is stored.
#[derive(Debug)]
pub enum Effect {
    /// Stores the proposal, which is new.
    Insert,
    Update,
    IssueGrant(SignedGrant),
    /// The spend commits before the handler starts, so a crash may lose a run but cannot repeat it.
    SpendGrant(String),
    Reserve(Vec<Charge>),
    ReleaseCharges,
    GiveStanding(Box<StandingApproval>),
    UseStanding {
        id: String,
        max_uses: Option<u32>,
    },
    /// Remembers that the agent ran an action with these labels.
    NoteLabels(Vec<String>),
    /// Remembers that an action with these labels had its target read for the agent, when the proposal was made.
    NoteLookup(Vec<String>),
    NoteSession(String),
    /// Counts the proposal against its agent or user, for the breaker.
    CountRefusal,
    EndRunOfRefusals,
}

#[derive(Debug)]
pub enum Reply {
    Done,
    /// Nothing was decided. Ask the advisor, then give the command again.
    NeedsAdvice,
    /// Nothing was decided. Have an executor do this, then give the command again with the reading.
    NeedsFacts(Box<LookupWork>),
    /// Propose this in the name of the proposal's agent.
    Undo(UndoOffer),
    Work(Box<Work>),
    /// The sensitive parameters and facts, by name.
    Revealed(BTreeMap<String, Value>),
    LeaseRenewed,
    /// Another attempt may start at this time.
    RetryAt(Timestamp),
}

#[derive(Debug, thiserror::Error)]
pub enum LifecycleError {
    #[error(transparent)]
    Records(#[from] RecordsError),
    #[error("proposal {id} cannot go from {from} to {to}")]
    IllegalTransition { id: String, from: State, to: State },
}
