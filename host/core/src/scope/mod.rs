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

use std::collections::BTreeMap;
use std::sync::Arc;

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
use crate::expr::Vars;
use crate::intent::Intent;
use crate::json;
use crate::outcome::WriteStatus;
use crate::sent::{EarlierWrites, SentWrite, WriteRecord};
use crate::text::excerpt;

/// One call that a rule offers: its place, and the `for_each` item if there is one.
type Slot = (usize, Option<Value>);

pub struct Scope {
    action: Arc<Action>,
    proposal_id: String,
    vars: Vars,
    counts: Counts,
    /// False after a lost attempt that could have chosen its write.
    may_write: bool,
    responses: BTreeMap<String, Vec<Value>>,
    /// Bytes of answers that may still be kept for later rules.
    room: usize,
}

impl Scope {
    /// `room` bounds the answers that are kept for `responses`.
    pub fn new(action: Arc<Action>, intent: &Intent, proposal_id: &str, earlier: &EarlierWrites, room: usize) -> Self {
        let rules = &action.manifest.egress;
        let responses: BTreeMap<_, _> =
            rules.iter().filter_map(|rule| Some((rule.name.clone()?, Vec::new()))).collect();
        let mut vars = action.manifest.vars(intent, proposal_id);
        vars.set("responses", &json!(responses));
        let counts = Counts::new(rules, earlier);
        let may_write = !earlier.lost || action.has_fixed_writes();
        Self { action, proposal_id: proposal_id.into(), vars, counts, may_write, responses, room }
    }

    /// Counts the request against the first rule that permits it.
    pub fn admit(&mut self, request: &Request) -> Result<Admitted, Violation> {
        let action = self.action.clone();
        let sent = || format!("{} {}", excerpt(&request.method, 20), excerpt(&request.url, 300));
        let parsed = Parsed::new(request).map_err(|cause| Violation::Malformed { request: sent(), cause })?;
        let mut nearest: Option<(Miss, &Rule)> = None;
        for (index, rule) in action.manifest.egress.iter().enumerate() {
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
        let mut slots = self.slots(index, rule).map_err(|why| {
            if rule.resembles(request.method, &segments) { (Stage::Condition, why) } else { (Stage::Upstream, why) }
        })?;
        slots.sort_by_key(|(slot, _)| self.counts.is_used(index, *slot));
        let mut nearest = (Stage::Upstream, Mismatch::EmptyList);
        for (slot, item) in slots {
            self.set_item(item.as_ref());
            let checked = rule.check(request, &segments, upstream, &self.vars);
            match checked.and_then(|checked| self.count(index, slot, item, checked).map_err(|why| (Stage::Count, why)))
            {
                Ok(admitted) => return Ok(admitted),
                Err(miss) if miss.0 > nearest.0 => nearest = miss,
                Err(_) => {}
            }
        }
        Err(nearest)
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
    fn slots(&self, index: usize, rule: &Rule) -> Result<Vec<Slot>, Mismatch> {
        if let Some(when) = &rule.when
            && !when.holds(&self.vars)?
        {
            return Err(Mismatch::ConditionIsFalse(when.source().into()));
        }
        match &rule.for_each {
            Some(_) => Ok(rule.items(&self.vars)?.into_iter().enumerate().collect()),
            None => Ok(vec![(self.counts.next_slot(index), None)]),
        }
    }

    fn set_item(&mut self, item: Option<&Value>) {
        if let Some(item) = item {
            self.vars.set("item", item);
        }
    }

    /// Notes an answer for later rules, and says what became of the call if it was a write.
    pub fn answered(&mut self, call: &Admitted, answer: &Answer) -> WriteStatus {
        let action = self.action.clone();
        let rule = &action.manifest.egress[call.rule];
        let plain = WriteStatus::of_status(answer.status);
        if rule.name.is_none() && rule.refused_when.is_none() {
            return plain;
        }
        let headers: Map<_, _> = answer.headers.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
        let body = json::parse_answer(&answer.body).unwrap_or_default();
        let mut response = json!({ "status": answer.status, "headers": headers, "json": body });
        let status = match &rule.refused_when {
            Some(refused) if plain != WriteStatus::Refused => {
                self.vars.set("response", &response);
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
            && let Some(answers) = rule.name.as_ref().and_then(|name| self.responses.get_mut(name))
        {
            // An answer that does not fit stays in the list without its body, so that a rule
            // which reads it fails to evaluate rather than seeing too few answers.
            match self.room.checked_sub(answer.body.len()) {
                Some(room) => self.room = room,
                None => response["json"] = Value::Null,
            }
            answers.push(response);
            self.vars.set("responses", &json!(self.responses));
        }
        status
    }

    /// Whether every write that the scope permits has been sent. If they were all accepted, they
    /// cover whatever a lost attempt might have sent.
    pub fn writes_are_exhausted(&self) -> bool {
        let rules = &self.action.manifest.egress;
        let is_full = |index, slot| self.counts.check_room(rules, index, slot).is_err();
        let is_exhausted = |(index, rule): (usize, &Rule)| match self.slots(index, rule) {
            Ok(slots) => slots.iter().all(|(slot, _)| is_full(index, *slot)),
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
            for item in rule.items(&self.vars).map_err(at)? {
                self.set_item(item.as_ref());
                let request = rule.build(&action.upstreams[&rule.upstream], &self.vars).map_err(at)?;
                let size =
                    request.url.len() + request.body.len() + request.headers.iter().map(|it| it.1.len()).sum::<usize>();
                room = room.checked_sub(size).ok_or_else(|| at(BindError::TooLarge))?;
                requests.push(BoundRequest { request, optional: rule.optional });
            }
        }
        Ok(requests)
    }
}
