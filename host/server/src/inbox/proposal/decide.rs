//! What the buttons on a proposal's page do.

use std::sync::Arc;

use actiond_core::proposal::Proposal;
use actiond_gate::Refusal;
use actiond_gate::requests::{self, Approve, Deny, Resolve};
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
    let facts_hash = fields.get("facts_hash").map(|_| fields.parse("facts_hash")).transpose()?;
    let request =
        Approve { intent_hash: fields.parse("intent_hash")?, facts_hash, note: fields.note(), params: params.clone() };
    let outcome = server.gate.approve(visitor.reviewer.clone(), id.clone(), request).await;
    match (outcome, params) {
        (Err(refusal), Some(params)) if !refusal.is_fault() => {
            edit::after_refusal(&server, &visitor, &id, &fields, params, refusal).await
        }
        (outcome, _) => conclude(&server, &visitor, &id, &fields, outcome).await,
    }
}

pub(in crate::inbox) async fn deny(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let outcome = server.gate.deny(visitor.reviewer.clone(), id.clone(), Deny { note: fields.note() }).await;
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
    let request = Resolve { state: fields.parse("state")?, note: fields.note() };
    let outcome = server.gate.resolve(visitor.reviewer.clone(), id.clone(), request).await;
    conclude(&server, &visitor, &id, &fields, outcome).await
}

pub(in crate::inbox) async fn incident(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let note = fields.get("clear").is_none().then(|| fields.note().unwrap_or_default());
    let outcome = server.gate.mark_incident(visitor.reviewer.clone(), id.clone(), note).await;
    conclude(&server, &visitor, &id, &fields, outcome).await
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
