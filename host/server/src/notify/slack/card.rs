//! A message as Block Kit. All but the gate's own words is `plain_text`, so nothing in it can mention
//! anyone, link anywhere or style itself.

use actiond_gate::views::{PlanDetail, ProposalDetail, StandingOfferView};
use serde_json::{Value, json};

use crate::notify::message::{Message, Notification};

pub(super) const APPROVE: &str = "actiond_approve";
pub(super) const APPROVE_STANDING: &str = "actiond_approve_standing";
pub(super) const DENY: &str = "actiond_deny";

/// For all of a card's text, counted after escaping.
pub(super) const ROOM: usize = 10_000;
pub(super) const LITTLE_ROOM: usize = 1000;
/// Slack's limit for one section is 3,000; the rest is for the marks of a split or a cut.
const SECTION: usize = 2990;
/// Kept back for each later section, so that one long value cannot push the others off the card.
const RESERVE: usize = 400;

pub(super) struct Card<'a> {
    pub message: Message,
    pub link: &'a str,
    /// Present if it can be decided from here.
    pub decidable: Option<Decidable<'a>>,
}

pub(super) struct Decidable<'a> {
    /// The id and hashes, which bind a click to what this card showed, whatever has been edited or has changed since.
    value: String,
    /// The action's name, which is not the agent's text.
    action: Option<&'a str>,
    standing_offer: Option<&'a StandingOfferView>,
}

impl<'a> Decidable<'a> {
    pub fn of(notification: &'a Notification) -> Option<Self> {
        if let Some(PlanDetail { head, .. }) = &notification.plan {
            return Some(Self {
                value: format!("{} {}", head.plan_id, head.plan_hash),
                action: None,
                standing_offer: None,
            });
        }
        let ProposalDetail { proposal, facts_hash, standing_offer, .. } = notification.proposal.as_ref()?;
        let facts_hash = facts_hash.map(|hash| format!(" {hash}")).unwrap_or_default();
        let value = format!("{} {}{facts_hash}", proposal.proposal_id, proposal.intent_hash);
        Some(Self { value, action: Some(&proposal.intent.action), standing_offer: standing_offer.as_ref() })
    }
}

impl Card<'_> {
    /// What a phone's notification shows. Slack reads it as markup, so it has none of the agent's text.
    pub fn notification(&self) -> String {
        match self.decidable.as_ref().and_then(|it| it.action) {
            Some(action) => format!("{}: {action}", self.message.headline),
            None => self.message.headline.clone(),
        }
    }

    pub fn blocks(&self, mut room: usize) -> Vec<Value> {
        let mut blocks = vec![json!({ "type": "header", "text": plain(&self.message.headline) })];
        let sections = self.message.sections.iter().map(|section| (Some(section.title), section.lines.join("\n")));
        let sections: Vec<_> = std::iter::once((None, self.message.subject.clone())).chain(sections).collect();
        let mut is_whole = true;
        let mut later = sections.iter().map(|(_, text)| reserve(text)).sum::<usize>();
        for (title, text) in &sections {
            blocks.extend(title.map(|title| note(&format!("*{title}*"))));
            later -= reserve(text);
            let mut share = room.saturating_sub(later).max(room.min(RESERVE / 4));
            let mut rest = text.as_str();
            while !rest.is_empty() {
                let (mut piece, after) = escape_start(rest, share.min(SECTION));
                let is_continued = rest.len() < text.len();
                let is_cut = share <= SECTION && !after.is_empty();
                share -= length(&piece);
                room -= length(&piece);
                rest = if is_cut { "" } else { after };
                piece.extend(is_cut.then_some('…'));
                // Otherwise text placed at a split could start a block as though it were the gate's own.
                piece.insert_str(0, if is_continued { "…" } else { "" });
                is_whole &= !is_cut;
                if !piece.trim().is_empty() {
                    blocks.push(json!({ "type": "section", "expand": true, "text": plain(&piece) }));
                }
            }
        }
        if !is_whole {
            let advice = if self.decidable.is_some() { " To approve it, read all of it there." } else { "" };
            blocks.push(note(&format!("*This is shortened.* The page shows everything.{advice}")));
        }
        blocks.push(json!({ "type": "actions", "elements": self.buttons(is_whole) }));
        blocks
    }

    fn buttons(&self, is_whole: bool) -> Vec<Value> {
        let mut buttons = Vec::new();
        if let Some(Decidable { value, standing_offer, .. }) = &self.decidable {
            let button = |id, label, style| json!({ "type": "button", "action_id": id, "text": plain(label), "style": style, "value": value });
            // Nobody approves what they were not shown.
            buttons.extend(is_whole.then(|| button(APPROVE, "Approve", "primary")));
            if let Some(view) = standing_offer.as_ref().filter(|_| is_whole) {
                let label = format!("Approve, also for {}", view.offer.in_words());
                let value = format!("{} {value}", view.offer.terms_hash);
                buttons.push(
                    json!({ "type": "button", "action_id": APPROVE_STANDING, "text": plain(&label), "value": value }),
                );
            }
            buttons.push(button(DENY, "Deny", "danger"));
        }
        buttons.push(json!({ "type": "button", "action_id": "actiond_open", "text": plain("Open"), "url": self.link }));
        buttons
    }
}

/// A block of untrusted text, cut to fit.
pub(super) fn short_section(text: &str) -> Value {
    json!({ "type": "section", "text": plain(&escape_start(text, SECTION).0) })
}

fn plain(text: &str) -> Value {
    json!({ "type": "plain_text", "text": text, "emoji": false })
}

fn note(markup: &str) -> Value {
    json!({ "type": "context", "elements": [{ "type": "mrkdwn", "text": markup }] })
}

fn reserve(text: &str) -> usize {
    length(&escape_start(text, RESERVE).0)
}

/// In UTF-16 units, which are never fewer than characters.
fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Escapes as much of `text` as then fits in `room`, and returns that and the rest.
fn escape_start(text: &str, mut room: usize) -> (String, &str) {
    let mut escaped = String::new();
    let mut buffer = [0; 4];
    for (at, character) in text.char_indices() {
        let piece = match character {
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            other => other.encode_utf8(&mut buffer),
        };
        let Some(left) = room.checked_sub(length(piece)) else { return (escaped, &text[at..]) };
        escaped.push_str(piece);
        room = left;
    }
    (escaped, "")
}

/// Where a card is.
pub(super) fn receipt(channel: &str, ts: &str) -> String {
    format!("{channel} {ts}")
}
