//! Small pieces that several pages share.

use actiond_core::manifest::Effect;
use actiond_core::policy::{Escalation, THE_USER};
use actiond_core::proposal::State;
use actiond_core::units::{Span, Timestamp};
use maud::{Markup, Render, html};

use super::text::inert;

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Neutral,
    Info,
    Good,
    Warn,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Neutral => "neutral",
            Self::Info => "info",
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }

    pub fn of(state: State) -> Self {
        match state {
            State::Pending | State::Approved | State::Running => Self::Info,
            State::Succeeded => Self::Good,
            State::Unknown => Self::Warn,
            State::Failed | State::Blocked | State::Denied => Self::Bad,
            State::Expired | State::Cancelled => Self::Neutral,
        }
    }
}

pub(super) fn badge(tone: Tone, label: impl Render) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (label) } }
}

pub(super) fn state_badge(state: State) -> Markup {
    html! { span class={ "badge state " (Tone::of(state).class()) } { (state.as_str()) } }
}

pub(super) fn effect_badge(effect: Effect) -> Markup {
    badge(if effect == Effect::Irreversible { Tone::Warn } else { Tone::Neutral }, effect.as_str())
}

pub(super) fn notice(tone: Tone, content: impl Render) -> Markup {
    html! { div class={ "notice " (tone.class()) } role=[matches!(tone, Tone::Bad).then_some("alert")] { (content) } }
}

pub(super) fn heading(title: &str, subtitle: impl Render) -> Markup {
    html! { div.heading { h1 { (title) } p.quiet { (subtitle) } } }
}

/// A summary as a heading. A long one scrolls in its place, so that it cannot push the rest out of sight.
pub(super) fn title(summary: &str) -> Markup {
    let is_long = summary.chars().nth(160).is_some();
    html! { h1.long[is_long] tabindex=[is_long.then_some("0")] { (inert(summary)) } }
}

pub(super) fn card(title: impl Render, content: Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

pub(super) fn empty(title: &str, advice: impl Render) -> Markup {
    html! { div.empty { p { strong { (title) } } p.quiet { (advice) } } }
}

/// Names, with `between` between them.
pub(super) fn names(names: &[String], between: &str) -> Markup {
    html! { @for (at, name) in names.iter().enumerate() { @if at > 0 { (between) } (inert(name)) } }
}

/// In UTC, which the script turns into the reader's own time.
pub(super) fn moment(time: Timestamp) -> Markup {
    html! { time datetime=(time.to_string()) { (time.date_time().format("%Y-%m-%d %H:%M:%S UTC").to_string()) } }
}

/// How long ago `time` was. The script keeps it ticking.
pub(super) fn distance(time: Timestamp) -> Markup {
    html! { time data-since datetime=(time.to_string()) { (Span::roughly(Timestamp::now().since(time))) } }
}

/// It stops at zero.
pub(super) fn time_left(deadline: Timestamp) -> Markup {
    html! { time data-until datetime=(deadline.to_string()) { (Span::roughly(deadline.since(Timestamp::now()))) } }
}

pub(super) fn steps_in_words(count: usize) -> String {
    format!("{count} {}", if count == 1 { "step" } else { "steps" })
}

/// With commas between thousands.
pub(super) fn number(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// Rounded down, so that only all of `whole` reads as 100%.
pub(super) fn percent(part: u64, whole: u64) -> String {
    match (part * 100).checked_div(whole) {
        None => "–".into(),
        Some(0) if part > 0 => "<1%".into(),
        Some(share) => format!("{share}%"),
    }
}

/// A refusal's detail, closed with a full stop. It may begin with a name, so its case is kept.
pub(super) fn sentence(detail: &str) -> String {
    format!("{detail}{}", if detail.ends_with(['.', '?']) { "" } else { "." })
}

/// One entry of a `dl.figures`.
pub(super) fn figure(label: &str, value: impl Render) -> Markup {
    html! { div { dt { (label) } dd { (value) } } }
}

pub(super) fn approvers(escalation: &Escalation) -> Markup {
    if escalation.approvers.is_empty() || escalation.asks_only_the_user() {
        return inert(&escalation.approvers_in_words());
    }
    let named: Vec<_> = escalation.approvers.iter().filter(|name| *name != THE_USER).cloned().collect();
    html! { (names(&named, " or ")) @if escalation.asks_the_user() { " or the agent's user" } }
}

pub(super) fn untrusted(caption: impl maud::Render, content: Markup) -> Markup {
    html! { figure.untrusted { figcaption { (caption) } blockquote { (content) } } }
}
