//! Editing before approving: a form made from the action's schema, then a preview of exactly what
//! the edit would permit. Neither changes anything.

use std::collections::BTreeSet;
use std::sync::Arc;

use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::json;
use actiond_core::lifecycle::editable;
use actiond_core::params::FieldError;
use actiond_core::proposal::Proposal;
use actiond_gate::views::{Progress, ProposalDetail};
use actiond_gate::{Code, Refusal};
use axum::extract::State as Shared;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::page::{RefusedDecision, page, permits_title};
use super::{diff, facts, panel};
use crate::Server;
use crate::extract::Id;
use crate::inbox::form::{Fields, Submission, hidden, note_box};
use crate::inbox::permits;
use crate::inbox::text::{has_hidden, inert, json_text};
use crate::inbox::visitor::Visitor;
use crate::inbox::widgets::{Tone, approvers, card, heading, notice, sentence};
use crate::problem::{Answer, status_of};

struct Editor {
    proposal: Proposal,
    action: Arc<Action>,
}

/// One parameter's place in the form.
struct Field<'a> {
    /// Its position, since a browser may not send back a parameter's name as it was given.
    key: String,
    name: &'a str,
    schema: &'a Value,
    original: Option<&'a Value>,
    /// A new value would have to pass through the preview page in the open, so the form leaves it as it is.
    is_sensitive: bool,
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
        let proposal = server.gate.find(id).await?;
        visitor.reviewer.check_may_approve(&proposal)?;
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
        let fields = names.into_iter().enumerate().map(|(at, name)| Field {
            key: format!("field-{at}"),
            name,
            schema: &described[name],
            original: params.get(name),
            is_sensitive: self.action.manifest.sensitive.touches(&[name]),
        });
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
        let edited = server.gate.preview_edit(visitor.reviewer.clone(), self.proposal.clone(), params.into()).await?;
        if edited.intent == self.proposal.intent {
            return Err(Refusal::new(Code::InvalidParams, "nothing is changed"));
        }
        Ok(edited)
    }

    fn path(&self, verb: &str) -> String {
        format!("/proposals/{}/{verb}", self.proposal.id)
    }

    fn form(&self, visitor: &Visitor, typed: &Fields, refusal: Option<&Refusal>) -> Response {
        let errors = refusal.map_or(&[][..], |refusal| &refusal.errors);
        let fields = html! {
            (hidden("intent_hash", self.proposal.intent_hash))
            (hidden("note", typed.text("note")))
            @for field in self.fields() { (field.control(typed, errors)) }
            div.choices {
                a.button href=(visitor.site.proposal(&self.proposal.id)) { "Cancel" }
                button.primary { "Review the change" }
            }
        };
        let content = html! {
            div.narrow.stack {
                (heading("Edit", inert(&self.proposal.summary)))
                @if let Some(refusal) = refusal {
                    (notice(Tone::Bad, html! { strong { "This edit cannot be used: " } (inert(&sentence(&refusal.detail))) }))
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
            p { strong { (inert(&edited.summary)) } }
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
            div.heading { h1 { (inert(&edited.summary)) } p.quiet { "In place of: " (inert(&self.proposal.summary)) } }
            div.columns {
                div.stack {
                    (card("Your change", diff::table(&self.proposal.intent.params, &edited.intent.params)))
                    (facts::cards(detail, html! {}))
                    (card(permits_title(true), permits::list(&detail.permits)))
                }
                div.stack.side { section.card.decision { h2 { "Your decision" } (decision) } }
            }
        };
        visitor.page("Queue", "Review the change", content)
    }
}

impl Field<'_> {
    /// Whether it is edited as it reads. Everything else is edited as JSON.
    fn is_text(&self) -> bool {
        match self.original {
            Some(original) => original.as_str().is_some_and(|text| !has_hidden(text)),
            None => self.schema["type"] == "string" || self.schema["enum"][0].is_string(),
        }
    }

    fn spell(&self, value: &Value) -> String {
        value.as_str().filter(|_| self.is_text()).map_or_else(|| json_text(value), String::from)
    }

    fn original_text(&self) -> String {
        self.original.map(|original| self.spell(original)).unwrap_or_default()
    }

    fn text(&self, typed: &Fields) -> String {
        typed.get(&self.key).filter(|_| !self.is_sensitive).map_or_else(|| self.original_text(), String::from)
    }

    /// A field that was left alone keeps its exact value, and one that was emptied is left out.
    fn read(&self, typed: &Fields, nesting: usize) -> Result<Option<Value>, FieldError> {
        match self.text(typed) {
            text if text == self.original_text() => Ok(self.original.cloned()),
            text if text.is_empty() => Ok(None),
            text if self.is_text() => Ok(Some(text.into())),
            // Whoever types 120.00 into a field of cents does not mean 120 of them.
            text if self.schema["type"] == "integer" && text.contains(['.', ',']) => {
                Err(FieldError::new(&format!("params.{}", self.name), "write a whole number, with no point or comma"))
            }
            text => json::parse(text.as_bytes(), nesting).map(Some).map_err(|why| {
                FieldError::new(&format!("params.{}", self.name), format!("write {} ({why})", self.kind()))
            }),
        }
    }

    fn kind(&self) -> &'static str {
        match self.schema["type"].as_str() {
            _ if self.is_text() => "text",
            Some("integer") => "a whole number",
            Some("number") => "a number",
            Some("boolean") => "true or false",
            _ => "JSON",
        }
    }

    fn control(&self, typed: &Fields, errors: &[FieldError]) -> Markup {
        let text = self.text(typed);
        let path = format!("params.{}", self.name);
        let within = |error: &&FieldError| {
            error.field.strip_prefix(&path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let error = errors.iter().find(within);
        let invalid = error.map(|_| "true");
        let options: Vec<_> = self.schema["enum"].as_array().into_iter().flatten().map(|it| self.spell(it)).collect();
        // A phone's keypad has no minus sign.
        let is_count = self.schema["type"] == "integer" && self.schema["minimum"].as_f64().is_some_and(|it| it >= 0.0);
        let keypad = is_count.then_some("numeric");
        let lines: usize = text.split('\n').map(|line| 1 + line.len() / 80).sum();
        html! {
            label.field {
                span { code { (inert(self.name)) } " " span.quiet { (self.kind()) } }
                @if self.is_sensitive {
                    span.quiet.small { "This is sensitive, and stays as it is." }
                } @else if !options.is_empty() && (text.is_empty() || options.contains(&text)) {
                    select name=(self.key) aria-invalid=[invalid] {
                        option value="" { "(left out)" }
                        @for option in &options { option value=(option) selected[*option == text] { (option) } }
                    }
                } @else {
                    // A browser drops one line break from the start, so it is given one to drop.
                    textarea.mono name=(self.key) rows=(lines.min(24)) spellcheck="false" inputmode=[keypad] aria-invalid=[invalid] { "\n" (text) }
                }
                @if let Some(error) = error { span.error { (inert(&error.message)) } }
                @if let Some(help) = self.schema["description"].as_str() { span.quiet.small { (inert(help)) } }
            }
        }
    }
}
