//! Shows a proposal's sensitive parameters and facts to someone who may decide it.

use std::sync::Arc;

use axum::extract::State;
use maud::html;

use super::page::{RefusedDecision, page};
use crate::Server;
use crate::extract::Id;
use crate::inbox::form::Submission;
use crate::inbox::text::{inert, value};
use crate::inbox::widgets::{card, heading};
use crate::problem::Answer;

pub(in crate::inbox) async fn show(State(server): State<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, _) = form;
    let revealed = match server.gate.reveal(visitor.reviewer.clone(), id.clone()).await {
        Ok(revealed) => revealed,
        Err(fault) if fault.is_fault() => return Err(fault.into()),
        Err(refusal) => return page(&server, &visitor, &id, Some(RefusedDecision { refusal, note: "" })).await,
    };
    let values = html! {
        dl.params {
            @for (name, revealed) in &revealed.sensitive {
                div { dt { code { (inert(name)) } } dd { div.value { (value(revealed)) } } }
            }
        }
    };
    let content = html! {
        div.narrow.stack {
            (heading("Sensitive values", "That you have seen them is on record."))
            (card("Values", values))
            div.choices { a.button href=(visitor.site.proposal(&id)) { "Back to the proposal" } }
        }
    };
    Ok(visitor.page("Queue", "Sensitive values", content))
}
