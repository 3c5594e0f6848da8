//! Gives `builtin:request` its requests one at a time, so that each can use the answers before it.

use serde_json::json;

use super::attempt::Scope;
use super::error::{BindError, Mismatch};
use super::message::{Answer, Request};
use super::pages::{Following, Pages};
use super::rule::Rule;
use super::walk::PagesRead;
use crate::outcome::{ErrorCode, Failure, WriteStatus};

#[derive(Debug)]
pub enum Step {
    Send(Request),
    /// The upstream did not accept the last request, and answered this.
    Refused(Answer),
    Failed(Failure),
    Done,
}

impl Scope {
    /// Ask again only once the request that it gave has been answered.
    pub fn next_step(&mut self) -> Step {
        let action = self.action.clone();
        let rules = &action.manifest.egress;
        if let Some(latest) = &self.latest
            && latest.verdict != WriteStatus::Accepted
            && !(latest.verdict == WriteStatus::Refused && rules[latest.rule].optional)
        {
            return Step::Refused(latest.answer.clone());
        }
        while let Some(rule) = rules.get(self.walk.rule) {
            match self.next_of(rule) {
                Ok(Some(request)) => return Step::Send(request),
                Ok(None) => {
                    self.walk.rule += 1;
                    self.walk.calls = None;
                }
                Err(BindError::Otherwise(message)) => return Step::Failed(Failure::new(ErrorCode::Invalid, message)),
                Err(cause) => {
                    let failure =
                        Failure::new(ErrorCode::Rejected, "an upstream's answer is not what the action needs");
                    return Step::Failed(failure.because(format!("{}: {}", rule.place, self.without_values(cause))));
                }
            }
        }
        Step::Done
    }

    fn next_of(&mut self, rule: &Rule) -> Result<Option<Request>, BindError> {
        if self.walk.calls.is_none() {
            self.start(rule)?;
        } else if let Some(pages) = &rule.pages {
            self.turn_page(pages)?;
        }
        let Some(item) = self.walk.calls.as_mut().and_then(|calls| calls.pop_front()) else { return Ok(None) };
        self.set_item(item.as_ref());
        rule.build(self.action.upstreams[&rule.upstream].base_url(), &mut self.vars).map(Some)
    }

    fn start(&mut self, rule: &Rule) -> Result<(), BindError> {
        let calls = match self.offered(self.walk.rule, rule) {
            Ok(items) => items.iter().cloned().collect(),
            Err(Mismatch::Unfillable(cause)) => return Err(cause),
            Err(_) => {
                rule.stop_reason(&self.vars).map_or(Ok(Default::default()), |why| Err(BindError::Otherwise(why)))?
            }
        };
        self.walk.calls = Some(calls);
        if rule.pages.is_some() {
            self.walk.pages = Some(PagesRead { rule: self.walk.rule, ..PagesRead::default() });
            // This also stands for a list that is never read, because of its `when`.
            self.vars.set_pages(&json!({ "count": 0, "items": [], "more": false }), 0);
        }
        Ok(())
    }

    /// Takes in the page that has just been answered, and offers a call for the next if there is to be one.
    fn turn_page(&mut self, pages: &Pages) -> Result<(), BindError> {
        let (Some(latest), Some(read)) = (&self.latest, &mut self.walk.pages) else { return Ok(()) };
        let following = if latest.verdict == WriteStatus::Accepted {
            read.count += 1;
            read.bytes += latest.answer.body.len();
            self.vars.set_pages(&json!({ "count": read.count }), 0);
            read.items.extend(pages.items(latest.answer.for_agents()["body"].take(), &self.vars)?);
            pages.following(&latest.answer.headers, &self.vars)?
        } else {
            Following::OutOfReach
        };
        // It stops while another page of the usual size would still fit.
        let has_room = read.bytes + read.bytes / read.count.max(1) <= self.room_for_pages;
        match following {
            Following::Page(cursor) if read.count < pages.max && has_room => {
                self.vars.set_pages(&json!({ "count": read.count, "cursor": cursor }), 0);
                self.walk.calls = Some([None].into());
            }
            following => {
                read.more = following != Following::Nothing;
                self.walk.cut_short_at = read.more.then_some(read.count).or(self.walk.cut_short_at);
                self.vars
                    .set_pages(&json!({ "count": read.count, "items": read.items, "more": read.more }), read.bytes);
            }
        }
        Ok(())
    }
}
