//! How far an attempt has got: its newest answer, and the place of `builtin:request` among the rules.

use std::collections::VecDeque;

use serde_json::Value;

use super::message::Answer;
use crate::outcome::WriteStatus;

/// The newest answer.
pub(super) struct Latest {
    pub rule: usize,
    pub answer: Answer,
    pub verdict: WriteStatus,
    /// Why its body is missing.
    pub lost_body: Option<String>,
}

#[derive(Default)]
pub(super) struct Walk {
    /// The rule whose turn it is.
    pub rule: usize,
    /// The calls that it has yet to make. `None` until its condition has been asked.
    pub calls: Option<VecDeque<Option<Value>>>,
    /// Of the newest rule that has pages.
    pub pages: Option<PagesRead>,
    /// How many pages were read of the last list that had more.
    pub cut_short_at: Option<usize>,
}

#[derive(Default)]
pub(super) struct PagesRead {
    pub rule: usize,
    pub count: usize,
    pub bytes: usize,
    pub items: Vec<Value>,
    pub more: bool,
}

impl Walk {
    /// The items of the rule's pages, and whether more remain.
    pub fn take_pages_of(&mut self, rule: usize) -> Option<(Vec<Value>, bool)> {
        self.pages.take_if(|pages| pages.rule == rule).map(|pages| (pages.items, pages.more))
    }

    pub fn note_of_more_pages(&self) -> Option<String> {
        self.cut_short_at.map(|count| format!("More remain: only the first {count} page(s) of a list were read."))
    }
}
