//! What the buttons on a proposal's page do.

use std::sync::Arc;

use actiond_core::proposal::Proposal;
use axum::extract::State;

use super::RefusedDecision;
use crate::http::extract::Id;
use crate::inbox::form::{Fields, Submission};
use crate::inbox::{Answer, Visitor};
use crate::requests::{self, Approve, Deny, Resolve};
use crate::{Gate, Refusal};

pub(in crate::inbox) async fn approve(State(gate): State<Arc<Gate>>, Id(id): Id, form: Submission) -> Answer {
    let (Submission(visitor, fields), nesting) = (form, gate.snapshot().settings.limits.nesting);
    let params = fields.get("params").map(|params| requests::parse(params.as_bytes(), nesting - 1)).transpose()?;
    let request = Approve { intent_hash: fields.parse("intent_hash")?, note: fields.note(), params };
    let outcome = gate.approve(visitor.reviewer.clone(), id.clone(), request).await;
    conclude(&gate, &visitor, &id, &fields, outcome).await
}

pub(in crate::inbox) async fn deny(State(gate): State<Arc<Gate>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let outcome = gate.deny(visitor.reviewer.clone(), id.clone(), Deny { note: fields.note() }).await;
    conclude(&gate, &visitor, &id, &fields, outcome).await
}

pub(in crate::inbox) async fn resolve(State(gate): State<Arc<Gate>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let request = Resolve { state: fields.parse("state")?, note: fields.note() };
    let outcome = gate.resolve(visitor.reviewer.clone(), id.clone(), request).await;
    conclude(&gate, &visitor, &id, &fields, outcome).await
}

pub(in crate::inbox) async fn incident(State(gate): State<Arc<Gate>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, fields) = form;
    let note = fields.get("clear").is_none().then(|| fields.note().unwrap_or_default());
    let outcome = gate.mark_incident(visitor.reviewer.clone(), id.clone(), note).await;
    conclude(&gate, &visitor, &id, &fields, outcome).await
}

/// Someone who lost a race is shown the proposal as it now stands, and keeps what they typed.
async fn conclude(
    gate: &Gate,
    visitor: &Visitor,
    id: &str,
    fields: &Fields,
    outcome: Result<Proposal, Refusal>,
) -> Answer {
    match outcome {
        Ok(_) => Ok(visitor.site.redirect(&format!("/proposals/{id}"))),
        Err(fault) if fault.is_fault() => Err(fault),
        Err(refusal) => {
            super::page(gate, visitor, id, Some(RefusedDecision { refusal, note: fields.text("note") })).await
        }
    }
}
