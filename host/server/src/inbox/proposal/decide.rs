//! What the buttons on a proposal's page do.

use std::sync::Arc;

use actiond_core::proposal::{Proposal, Review, ReviewKind, State as ProposalState};
use actiond_gate::requests::{self, Approve, Deny, Resolve};
use actiond_gate::{Code, Refusal};
use axum::extract::State;

use super::edit;
use super::page::{RefusedDecision, page};
use crate::Server;
use crate::extract::Id;
use crate::inbox::form::{Fields, Submission};
use crate::inbox::visitor::Visitor;
use crate::problem::Answer;

pub(in crate::inbox) async fn approve(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let nesting = server.gate.snapshot().settings.limits.nesting;
    let params = fields.get("params").map(|params| requests::parse(params.as_bytes(), nesting - 1)).transpose()?;
    let facts_hash = fields.parse_if_given("facts_hash")?;
    let intent_hash = fields.parse("intent_hash")?;
    let request = Approve {
        intent_hash,
        facts_hash,
        note: fields.note(),
        params: params.clone(),
        standing: super::standing::wish(&fields)?,
    };
    let outcome = server.gate.approve(visitor.reviewer.clone(), id.clone(), request).await;
    let outcome = unless_repeated(&server, &id, outcome, |proposal| {
        let is_same = params.as_ref().map_or(proposal.intent_hash == intent_hash, |it| *it == proposal.intent.params);
        is_same && has_reviewed(proposal, &visitor, ReviewKind::Approve, &fields)
    })
    .await;
    match (outcome, params) {
        (Err(refusal), Some(params)) if !refusal.is_fault() => {
            edit::after_refusal(&server, &visitor, &id, &fields, params, refusal).await
        }
        (outcome, _) => conclude(&server, &visitor, &id, &fields, outcome).await,
    }
}

pub(in crate::inbox) async fn deny(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let intent_hash = fields.parse_if_given("intent_hash")?;
    let request = Deny { intent_hash, facts_hash: fields.parse_if_given("facts_hash")?, note: fields.note() };
    let outcome = server.gate.deny(visitor.reviewer.clone(), id.clone(), request).await;
    let outcome =
        unless_repeated(&server, &id, outcome, |it| has_reviewed(it, &visitor, ReviewKind::Deny, &fields)).await;
    conclude(&server, &visitor, &id, &fields, outcome).await
}

pub(in crate::inbox) async fn refresh(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let outcome = server.gate.refresh(visitor.reviewer.clone(), id.clone()).await;
    conclude(&server, &visitor, &id, &fields, outcome).await
}

/// It leads to the page of the new proposal.
pub(in crate::inbox) async fn undo(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let outcome = server.gate.undo(visitor.reviewer.clone(), id.clone()).await;
    conclude(&server, &visitor, &id, &fields, outcome).await
}

pub(in crate::inbox) async fn resolve(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let state = fields.parse("state")?;
    let outcome =
        server.gate.resolve(visitor.reviewer.clone(), id.clone(), Resolve { state, note: fields.note() }).await;
    let is_done = |it: &Proposal| it.state == state && has_reviewed(it, &visitor, ReviewKind::Resolve, &fields);
    let outcome = unless_repeated(&server, &id, outcome, is_done).await;
    conclude(&server, &visitor, &id, &fields, outcome).await
}

pub(in crate::inbox) async fn incident(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let note = fields.get("clear").is_none().then(|| fields.note().unwrap_or_default());
    let outcome = server.gate.mark_incident(visitor.reviewer.clone(), id.clone(), note).await;
    conclude(&server, &visitor, &id, &fields, outcome).await
}

/// A second tap on a slow link is refused because the first was recorded. To the person that is success.
async fn unless_repeated(
    server: &Server,
    id: &str,
    outcome: Result<Proposal, Refusal>,
    is_recorded: impl FnOnce(&Proposal) -> bool,
) -> Result<Proposal, Refusal> {
    match outcome {
        Err(refusal) if matches!(refusal.code, Code::AlreadyDecided | Code::IntentChanged) => {
            Some(server.gate.find(id).await?).filter(is_recorded).ok_or(refusal)
        }
        outcome => outcome,
    }
}

fn has_reviewed(proposal: &Proposal, visitor: &Visitor, verdict: ReviewKind, fields: &Fields) -> bool {
    let is_theirs = |review: &Review| review.by == visitor.reviewer.name && review.note == fields.note();
    // An approval that waited for a quorum must not hide that someone else then denied it.
    let stands = proposal.state != ProposalState::Denied || verdict == ReviewKind::Deny;
    stands && proposal.current_reviews().iter().any(|review| review.verdict == verdict && is_theirs(review))
}

/// Someone who lost a race is shown the proposal as it now stands, and keeps what they typed.
async fn conclude(
    server: &Server,
    visitor: &Visitor,
    id: &str,
    fields: &Fields,
    outcome: Result<Proposal, Refusal>,
) -> Answer {
    match outcome {
        Ok(proposal) => Ok(visitor.site.redirect(&format!("/proposals/{}", proposal.id))),
        Err(fault) if fault.is_fault() => Err(fault.into()),
        Err(refusal) => page(server, visitor, id, Some(RefusedDecision { refusal, note: fields.text("note") })).await,
    }
}
