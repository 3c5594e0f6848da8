//! Editing before approving: a form made from the action's schema, then a preview of exactly what
//! the edit would permit. Neither changes anything.

use std::collections::BTreeSet;
use std::sync::Arc;

use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::json;
use actiond_core::lifecycle::editable;
use actiond_core::proposal::Proposal;
use actiond_core::text::excerpt;
use actiond_gate::views::{Progress, ProposalDetail};
use actiond_gate::{Code, Refusal};
use axum::extract::State as Shared;
use axum::response::{IntoResponse, Response};
use maud::html;
use serde_json::{Map, Value};

use super::field::Field;
use super::page::{RefusedDecision, agents_word, page, permits_title, steering};
use super::{diff, facts, panel};
use crate::Server;
use crate::extract::Id;
use crate::inbox::form::{Fields, Submission, draft, hidden, note_box};
use crate::inbox::permits;
use crate::inbox::text::inert;
use crate::inbox::visitor::Visitor;
use crate::inbox::widgets::{Tone, approvers, card, notice, sentence, title};
use crate::problem::{Answer, status_of};

/// In bytes of markup.
const LONGEST_OPEN_REQUESTS: usize = 6000;

struct Editor {
    proposal: Proposal,
    action: Arc<Action>,
}

pub(in crate::inbox) async fn start(Shared(server): Shared<Arc<Server>>, visitor: Visitor, Id(id): Id) -> Answer {
    match Editor::open(&server, &visitor, &id, None).await {
        Ok(editor) => Ok(editor.form(&visitor, &Fields::default(), None)),
        Err(refusal) => page(&server, &visitor, &id, Some(RefusedDecision { refusal, note: "" })).await,
    }
}

pub(in crate::inbox) async fn preview(Shared(server): Shared<Arc<Server>>, Id(id): Id, form: Submission) -> Answer {
    let Submission(visitor, typed) = form;
    let editor = match Editor::open(&server, &visitor, &id, Some(typed.parse("intent_hash")?)).await {
        Ok(editor) => editor,
        Err(refusal) => return page(&server, &visitor, &id, Some(RefusedDecision { refusal, note: "" })).await,
    };
    if typed.get("revise").is_some() {
        return Ok(editor.form(&visitor, &typed, None));
    }
    Ok(match editor.edited(&server, &visitor, &typed).await {
        Ok(edited) => editor.preview(&visitor, &typed, &server.gate.detail(edited), None),
        Err(refusal) => (status_of(refusal.code), editor.form(&visitor, &typed, Some(&refusal))).into_response(),
    })
}

/// For an edit that was approved and refused. The proposal's own page would offer to approve the
/// original, so the edit is shown again while it can stand, and is otherwise plainly dropped.
pub(super) async fn after_refusal(
    server: &Arc<Server>,
    visitor: &Visitor,
    id: &str,
    typed: &Fields,
    params: Value,
    mut refusal: Refusal,
) -> Answer {
    let wanted = params.clone();
    if let Ok(editor) = Editor::open(server, visitor, id, Some(typed.parse("intent_hash")?)).await {
        let kept = match server.gate.preview_edit(visitor.reviewer.clone(), editor.proposal.clone(), params).await {
            Ok(edited) => Some(editor.preview(visitor, typed, &server.gate.detail(edited), Some(&refusal))),
            // Its facts cannot be read just now, so it goes back into the form.
            Err(why) if matches!(why.code, Code::Paused | Code::Unavailable) => {
                Some(editor.form(visitor, typed, Some(&why)))
            }
            Err(_) => None,
        };
        if let Some(kept) = kept {
            return Ok((status_of(refusal.code), kept).into_response());
        }
    }
    let is_saved = refusal.code == Code::FactsChanged && server.gate.find(id).await?.intent.params == wanted;
    if !is_saved {
        let dropped = "Your edit was dropped, and this page shows the proposal without it";
        refusal.detail = format!("{} {dropped}", sentence(&refusal.detail));
    }
    page(server, visitor, id, Some(RefusedDecision { refusal, note: "" })).await
}

impl Editor {
    async fn open(server: &Server, visitor: &Visitor, id: &str, seen: Option<Digest>) -> Result<Self, Refusal> {
        let proposal = server.gate.find_for(&visitor.reviewer, id).await?;
        visitor.reviewer.check_may_edit(&proposal)?;
        let action = editable(&proposal, server.gate.snapshot().rules())?.clone();
        if seen.is_some_and(|seen| seen != proposal.intent_hash) {
            return Err(Refusal::new(Code::IntentChanged, "someone else edited it first; read it again"));
        }
        Ok(Self { proposal, action })
    }

    /// Those that have a value come first.
    fn fields(&self) -> Vec<Field<'_>> {
        let params = &self.proposal.intent.params;
        let described = &self.action.manifest.params.as_json()["properties"];
        let names: BTreeSet<_> =
            [params, described].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
        let fields =
            names.into_iter().enumerate().map(|(at, name)| Field::new(at, name, &self.action.manifest, params));
        let mut fields: Vec<_> = fields.collect();
        fields.sort_by_key(|field| field.original.is_none());
        fields
    }

    async fn edited(&self, server: &Arc<Server>, visitor: &Visitor, typed: &Fields) -> Result<Proposal, Refusal> {
        let snapshot = server.gate.snapshot();
        let mut params = Map::new();
        for field in self.fields() {
            let value = field.read(typed, snapshot.settings.limits.nesting).map_err(|it| Refusal::invalid(vec![it]))?;
            params.extend(value.map(|value| (field.name.to_owned(), value)));
        }
        let params = Value::Object(params);
        for field in self.fields() {
            field.check_scale(&self.action.manifest, &params).map_err(|it| Refusal::invalid(vec![it]))?;
        }
        let edited = server.gate.preview_edit(visitor.reviewer.clone(), self.proposal.clone(), params).await?;
        if edited.intent == self.proposal.intent {
            return Err(Refusal::new(Code::InvalidParams, "nothing is changed"));
        }
        Ok(edited)
    }

    fn path(&self, verb: &str) -> String {
        format!("/proposals/{}/{verb}", self.proposal.id)
    }

    fn draft_name(&self) -> String {
        format!("edit {} {}", self.proposal.id, self.proposal.intent_hash)
    }

    fn form(&self, visitor: &Visitor, typed: &Fields, refusal: Option<&Refusal>) -> Response {
        let errors = refusal.map_or(&[][..], |refusal| &refusal.errors);
        let is_explained_below =
            !errors.is_empty() && errors.iter().all(|error| self.fields().iter().any(|it| it.owns(error)));
        let fields = html! {
            (hidden("intent_hash", self.proposal.intent_hash))
            (draft(&self.draft_name(), typed.get("intent_hash").is_none()))
            @for field in self.fields() { (field.control(typed, errors)) }
            (note_box("Note to the agent (optional)", typed.text("note")))
            div.choices {
                a.button href=(visitor.site.proposal(&self.proposal.id)) { "Cancel" }
                button.primary { "Review the change" }
            }
        };
        let content = html! {
            div.narrow.stack data-address=(visitor.site.to(&self.path("edit"))) {
                div.heading { h1 { "Edit" } p.quiet { (inert(&excerpt(&self.proposal.summary, 400))) } }
                @if let Some(refusal) = refusal {
                    (notice(Tone::Bad, html! {
                        strong { "This edit cannot be used: " }
                        @if is_explained_below { "see what is marked below." } @else { (inert(&sentence(&refusal.detail))) }
                    }))
                }
                div.card { (visitor.form(&self.path("edit"), fields)) }
            }
        };
        visitor.page("Queue", "Edit", content)
    }

    fn preview(
        &self,
        visitor: &Visitor,
        typed: &Fields,
        detail: &ProposalDetail,
        refusal: Option<&Refusal>,
    ) -> Response {
        let edited = &detail.proposal;
        let fields = html! {
            @if let Some(hash) = detail.facts_hash { (hidden("facts_hash", hash)) }
            (hidden("intent_hash", self.proposal.intent_hash))
            (hidden("params", json::canonical(&edited.intent.params)))
            @for field in self.fields() { (hidden(&field.key, field.text(typed))) }
            (draft(&self.draft_name(), false))
            (note_box("Note to the agent (optional)", typed.text("note")))
            button.approve data-key="a" { "Approve with this change" }
        };
        let revise = html! {
            (hidden("intent_hash", self.proposal.intent_hash))
            (hidden("note", typed.text("note")))
            @for field in self.fields() { (hidden(&field.key, field.text(typed))) }
            button name="revise" value="1" { "Keep editing" }
        };
        let decision = html! {
            p { strong { (inert(&excerpt(&edited.summary, 400))) } }
            @if detail.approvals.is_empty() { p { "Policy would allow this as it is, so your approval is enough." } }
            @for Progress { escalation, .. } in &detail.approvals {
                (panel::ground(&escalation.reason, escalation.rule.as_deref(), None))
                p.small {
                    "Needs " (escalation.quorum) " from "
                    (approvers(escalation)) "."
                }
            }
            @if !self.proposal.reviews.is_empty() { (notice(Tone::Warn, "Earlier approvals will no longer count.")) }
            (visitor.form(&self.path("approve"), fields))
            (visitor.form(&self.path("edit"), revise))
        };
        let content = html! {
            @if let Some(refusal) = refusal {
                (notice(Tone::Bad, html! { strong { "Not recorded: " } (inert(&sentence(&refusal.detail))) " Your change is kept here." }))
            }
            div.heading data-address=(visitor.site.to(&self.path("edit"))) {
                (title(&edited.summary))
                @if edited.summary != self.proposal.summary { p.quiet { "In place of: " (inert(&excerpt(&self.proposal.summary, 400))) } }
            }
            @if !detail.flags.is_empty() { (steering()) }
            div.columns {
                div.stack {
                    (card("Your change", diff::table(&self.proposal.intent.params, &edited.intent.params, Some(&self.action.manifest))))
                    (facts::cards(detail, html! {}))
                    @let requests = permits::list(&detail.permits);
                    // A long body has been read already, and would bury the change.
                    @if requests.0.len() > LONGEST_OPEN_REQUESTS {
                        (card(permits_title(true), html! { details { summary { "Show them in full" } div.stack { (requests) } } }))
                    } @else {
                        (card(permits_title(true), requests))
                    }
                    @if !detail.flags.is_empty() { (agents_word(detail)) }
                }
                div.stack.side { section.card.decision { h2 { "Your decision" } (decision) } }
            }
        };
        visitor.page("Queue", "Review the change", content)
    }
}
