//! Which requests one attempt may send.
//!
//! [`Scope::admit`] is the only way from a handler's request to an [`Admitted`] one, and what it
//! returns is rebuilt from the values that it checked: no byte of the handler's own framing survives.

mod counts;
mod error;
mod fields;
mod message;
mod path;
mod permit;
mod request;
mod rule;
mod shape;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value, json};

use self::counts::Counts;
pub use self::error::{BindError, Malformed, Mismatch, Violation};
use self::error::{Miss, Stage};
pub use self::message::{Admitted, Answer, BoundRequest, Request};
pub use self::permit::{Binding, Permit, PermittedField};
use self::request::Parsed;
use self::rule::Checked;
pub use self::rule::{Rule, RuleFile};
use crate::action::Action;
use crate::digest::Digest;
use crate::expr::{Vars, under_one_limit};
use crate::intent::Intent;
use crate::json;
use crate::outcome::WriteStatus;
use crate::sent::{EarlierWrites, SentWrite, WriteRecord};
use crate::text::excerpt;

/// For each call that a rule offers, its `for_each` item if there is one.
type Items = Result<Arc<[Option<Value>]>, Mismatch>;

pub struct Scope {
    action: Arc<Action>,
    proposal_id: String,
    vars: Vars,
    counts: Counts,
    /// False after a lost attempt that could have chosen its write.
    may_write: bool,
    /// For each rule, what it was last found to offer. An answer that may change this clears it.
    offered: Vec<OnceLock<Items>>,
    /// Bytes of answers that may still be kept for later rules.
    room: usize,
}

impl Scope {
    /// `room` bounds the answers that are kept for `responses`.
    pub fn new(action: Arc<Action>, intent: &Intent, proposal_id: &str, earlier: &EarlierWrites, room: usize) -> Self {
        let rules = &action.manifest.egress;
        let mut vars = action.manifest.vars(intent, proposal_id);
        vars.expect_responses(rules.iter().filter_map(|rule| rule.name.clone()));
        let offered = vec![OnceLock::new(); rules.len()];
        let counts = Counts::new(rules, earlier);
        let may_write = !earlier.lost || action.has_fixed_writes();
        Self { action, proposal_id: proposal_id.into(), vars, counts, may_write, offered, room }
    }

    /// Counts the request against the first rule that permits it.
    pub fn admit(&mut self, request: &Request) -> Result<Admitted, Violation> {
        let action = self.action.clone();
        let sent = || format!("{} {}", excerpt(&request.method, 20), excerpt(&request.url, 300));
        let parsed = Parsed::new(request).map_err(|cause| Violation::Malformed { request: sent(), cause })?;
        let mut nearest: Option<(Miss, &Rule)> = None;
        // A rule for another method or path cannot permit it, so its condition is evaluated only to explain a refusal.
        let mut rules: Vec<_> = action.manifest.egress.iter().enumerate().collect();
        rules.sort_by_cached_key(|(_, rule)| {
            let segments = parsed.below(&action.upstreams[&rule.upstream]);
            !segments.is_ok_and(|segments| rule.resembles(parsed.method, &segments))
        });
        for (index, rule) in rules {
            match self.try_rule(index, rule, &parsed) {
                Ok(admitted) => return Ok(admitted),
                Err(miss) if nearest.as_ref().is_none_or(|(best, _)| miss.0 > best.0) => nearest = Some((miss, rule)),
                Err(_) => {}
            }
        }
        Err(match nearest {
            Some(((_, cause), rule)) => {
                Violation::Mismatch { place: rule.place.clone(), cause: cause.into(), request: sent() }
            }
            None => Violation::NoRule { file: action.manifest.place.file.clone(), request: sent() },
        })
    }

    fn try_rule(&mut self, index: usize, rule: &Rule, request: &Parsed) -> Result<Admitted, Miss> {
        let action = self.action.clone();
        let upstream = &action.upstreams[&rule.upstream];
        let segments = request.below(upstream).map_err(|why| (Stage::Upstream, why))?;
        // Even a rule that does not apply is the nearest one if method and path are its own.
        let items = self.offered(index, rule).map_err(|why| {
            if rule.resembles(request.method, &segments) { (Stage::Condition, why) } else { (Stage::Upstream, why) }
        })?;
        let mut slots: Vec<_> = self.slots(index, rule, &items).zip(&*items).collect();
        slots.sort_by_key(|(slot, _)| self.counts.is_used(index, *slot));
        under_one_limit(|| {
            let mut nearest = (Stage::Upstream, Mismatch::EmptyList);
            for (slot, item) in slots {
                self.set_item(item.as_ref());
                let checked = rule.check(request, &segments, upstream, &self.vars);
                let count = |checked| self.count(index, slot, item.clone(), checked).map_err(|why| (Stage::Count, why));
                match checked.and_then(count) {
                    Ok(admitted) => return Ok(admitted),
                    Err(miss) if matches!(&miss.1, Mismatch::Unfillable(why) if why.is_too_costly()) => {
                        return Err(miss);
                    }
                    Err(miss) if miss.0 > nearest.0 => nearest = miss,
                    Err(_) => {}
                }
            }
            Err(nearest)
        })
    }

    fn count(
        &mut self,
        index: usize,
        slot: usize,
        item: Option<Value>,
        checked: Checked,
    ) -> Result<Admitted, Mismatch> {
        let rules = &self.action.manifest.egress;
        let rule = &rules[index];
        if rule.writes && !self.may_write {
            return Err(Mismatch::UnknownChoice);
        }
        let request = checked.digest();
        let item_digest = item.as_ref().map(|item| Digest::of(item.to_string()));
        let place = self.counts.take(rules, index, slot, request, item_digest)?;
        Ok(Admitted {
            rule: index,
            upstream: rule.upstream.clone(),
            writes: rule.writes,
            key: format!("{}-{index}-{place}", self.proposal_id),
            method: rule.method.clone(),
            path: checked.path,
            query: checked.query,
            headers: checked.headers,
            body: checked.body,
            sent: SentWrite { rule: index, place, request, item: item_digest },
            item,
        })
    }

    /// What the gate needs to know of a write, which is the `call`th of its attempt. A read gives `None`.
    pub fn write_record(&self, admitted: &Admitted, call: usize) -> Option<WriteRecord> {
        let rule = &self.action.manifest.egress[admitted.rule];
        rule.writes.then(|| WriteRecord {
            call,
            sent: admitted.sent.clone(),
            group: rule.group.clone(),
            optional: rule.optional,
        })
    }

    /// The calls that a rule offers now, used or not.
    fn offered(&self, index: usize, rule: &Rule) -> Items {
        let evaluate = || {
            if let Some(when) = &rule.when
                && !when.holds(&self.vars)?
            {
                return Err(Mismatch::ConditionIsFalse(when.source().into()));
            }
            Ok(rule.items(&self.vars)?.into())
        };
        self.offered[index].get_or_init(evaluate).clone()
    }

    /// The place in the count of each call that is offered.
    fn slots(&self, index: usize, rule: &Rule, items: &[Option<Value>]) -> std::ops::Range<usize> {
        let first = if rule.for_each.is_some() { 0 } else { self.counts.next_slot(index) };
        first..first + items.len()
    }

    fn set_item(&mut self, item: Option<&Value>) {
        if let Some(item) = item {
            self.vars.set("item", item);
        }
    }

    /// Notes an answer for later rules, and says what became of the call if it was a write.
    pub fn answered(&mut self, call: &Admitted, answer: &Answer) -> WriteStatus {
        let action = self.action.clone();
        let rules = &action.manifest.egress;
        let rule = &rules[call.rule];
        let plain = WriteStatus::of_status(answer.status);
        let kept_as = rule.name.as_ref().filter(|_| rules.iter().any(Rule::reads_answers));
        if kept_as.is_none() && rule.refused_when.is_none() {
            return plain;
        }
        let headers: Map<_, _> = answer.headers.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
        let body = json::parse_answer(&answer.body).unwrap_or_default();
        let mut response = json!({ "status": answer.status, "headers": headers });
        response["json"] = body;
        let status = match &rule.refused_when {
            Some(refused) if plain != WriteStatus::Refused => {
                self.vars.set_response(&response, answer.body.len());
                self.set_item(call.item.as_ref());
                match refused.holds(&self.vars) {
                    Ok(true) => WriteStatus::Refused,
                    Ok(false) => plain,
                    Err(_) => WriteStatus::InDoubt,
                }
            }
            _ => plain,
        };
        if plain == WriteStatus::Accepted
            && let Some(name) = kept_as
        {
            // An answer that does not fit stays in the list without its body, so that a rule
            // which reads it fails to evaluate rather than seeing too few answers.
            let kept = if answer.body.len() <= self.room {
                answer.body.len()
            } else {
                response["json"] = Value::Null;
                0
            };
            self.room -= kept;
            self.vars.keep_response(name, &response, kept);
            for (offered, rule) in self.offered.iter_mut().zip(rules) {
                if rule.depends_on_answers_to(name) {
                    offered.take();
                }
            }
        }
        status
    }

    /// Whether every write that the scope permits has been sent. If they were all accepted, they
    /// cover whatever a lost attempt might have sent.
    pub fn writes_are_exhausted(&self) -> bool {
        let rules = &self.action.manifest.egress;
        let is_full = |index, slot| self.counts.check_room(rules, index, slot).is_err();
        let is_exhausted = |(index, rule): (usize, &Rule)| match self.offered(index, rule) {
            Ok(items) => self.slots(index, rule, &items).all(|slot| is_full(index, slot)),
            // A condition on the parameters alone was false for the lost attempt too.
            Err(_) => !rule.depends_on_answers() || is_full(index, usize::MAX),
        };
        !self.counts.has_unrepeated_writes()
            && rules.iter().enumerate().filter(|(_, rule)| rule.writes).all(is_exhausted)
    }

    /// The requests of a manifest whose rules are fully bound, in order. Together they must fit in `room` bytes.
    pub fn bound_requests(&mut self, mut room: usize) -> Result<Vec<BoundRequest>, Violation> {
        let action = self.action.clone();
        let mut requests = Vec::new();
        for rule in &action.manifest.egress {
            let at = |cause: BindError| Violation::Unfillable { place: rule.place.clone(), cause: cause.into() };
            if !rule.when.as_ref().map_or(Ok(true), |when| when.holds(&self.vars)).map_err(|why| at(why.into()))? {
                continue;
            }
            let items = rule.items(&self.vars).map_err(at)?;
            under_one_limit(|| {
                for item in items {
                    self.set_item(item.as_ref());
                    let request = rule.build(&action.upstreams[&rule.upstream], &self.vars).map_err(at)?;
                    let size = request.url.len()
                        + request.body.len()
                        + request.headers.iter().map(|it| it.1.len()).sum::<usize>();
                    room = room.checked_sub(size).ok_or_else(|| at(BindError::TooLarge))?;
                    requests.push(BoundRequest { request, optional: rule.optional });
                }
                Ok(())
            })?;
        }
        Ok(requests)
    }
}
