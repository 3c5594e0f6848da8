//! The scope of one attempt: which calls are still open, and whether a request is one of them.

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use super::counts::Counts;
use super::error::{BindError, Mismatch, Miss, Stage, Violation};
use super::message::{Admitted, Answer, Request};
use super::request::Parsed;
use super::rule::{Checked, Items, Rule};
use super::walk::{Latest, Walk};
use crate::action::Action;
use crate::digest::Digest;
use crate::expr::{Vars, under_one_limit};
use crate::intent::Intent;
use crate::sensitive::MASK;
use crate::sent::{EarlierWrites, SentWrite, WriteRecord};
use crate::text::excerpt;

pub struct Scope {
    pub(super) action: Arc<Action>,
    proposal_id: String,
    pub(super) vars: Vars,
    counts: Counts,
    /// False after a lost attempt that could have chosen its write.
    may_write: bool,
    /// For each rule, what it was last found to offer. An answer that may change this clears it.
    pub(super) offered: Vec<OnceLock<Result<Items, Mismatch>>>,
    /// Bytes of answers that may still be kept for later rules.
    pub(super) room: usize,
    pub(super) room_for_pages: usize,
    pub(super) walk: Walk,
    pub(super) latest: Option<Latest>,
    pub(super) unfinished: Option<String>,
    pub(super) facts: Map<String, Value>,
    /// For an undo: the answer to the last write that was accepted, and whether its body came.
    pub(super) last_write: Option<(Answer, bool)>,
    /// It goes into every hash of a request, so that none gives a sensitive parameter away.
    pub(crate) salt: Option<Digest>,
    /// A proposal that was first tried by 0.1 keeps that release's form of idempotency key.
    pub(crate) has_long_keys: bool,
}

impl Scope {
    /// `room` bounds the answers that are kept for `responses`, and those of a list's pages.
    pub fn new(action: Arc<Action>, intent: &Intent, proposal_id: &str, earlier: &EarlierWrites, room: usize) -> Self {
        let rules = &action.manifest.egress;
        let mut vars = action.manifest.vars(intent, proposal_id);
        vars.expect_responses(rules.iter().filter_map(|rule| rule.name.clone()));
        Self {
            proposal_id: proposal_id.into(),
            vars,
            counts: Counts::new(rules, earlier),
            may_write: !earlier.lost || action.has_fixed_writes(),
            offered: vec![OnceLock::new(); rules.len()],
            room,
            room_for_pages: room,
            walk: Walk::default(),
            latest: None,
            unfinished: None,
            facts: Map::new(),
            last_write: None,
            salt: None,
            has_long_keys: false,
            action,
        }
    }

    /// Call it before the first request.
    pub(crate) fn set_facts(&mut self, facts: Map<String, Value>) {
        self.vars.set_facts(&facts);
        self.facts = facts;
    }

    /// Counts the request against the first rule that permits it. With no code, only the rule whose turn it is can.
    pub fn admit(&mut self, request: &Request) -> Result<Admitted, Violation> {
        let action = self.action.clone();
        let is_sensitive = !action.manifest.sensitive.is_empty();
        let sent = || {
            if is_sensitive {
                return "a request".into();
            }
            format!("{} {}", excerpt(&request.method, 20), excerpt(&request.url, 300))
        };
        let parsed = Parsed::new(request).map_err(|cause| Violation::Malformed { request: sent(), cause })?;
        let mut rules: Vec<_> = action.manifest.egress.iter().enumerate().collect();
        rules.retain(|(index, _)| !action.manifest.has_no_code() || *index == self.walk.rule);
        // A rule for another method or path cannot permit it, so its condition is evaluated only to explain a refusal.
        rules.sort_by_cached_key(|(_, rule)| {
            let segments = parsed.below(&action.upstreams[&rule.upstream]);
            !segments.is_ok_and(|segments| rule.resembles(parsed.method, &segments))
        });
        let mut nearest: Option<(Miss, &Rule)> = None;
        for (index, rule) in rules {
            match self.try_rule(index, rule, &parsed) {
                Ok(admitted) => return Ok(admitted),
                Err(miss) if nearest.as_ref().is_none_or(|(best, _)| miss.0 > best.0) => nearest = Some((miss, rule)),
                Err(_) => {}
            }
        }
        let Some(((stage, cause), rule)) = nearest else {
            return Err(Violation::NoRule { file: action.manifest.place.file.clone(), request: sent() });
        };
        let is_ruled_out = stage == Stage::Condition && matches!(cause, Mismatch::ConditionIsFalse(_));
        Err(match rule.stop_reason(&self.vars).filter(|_| is_ruled_out) {
            Some(message) => Violation::Otherwise(message),
            None => {
                let cause = if is_sensitive { cause.without_values() } else { cause };
                Violation::Mismatch { place: rule.place.clone(), cause: cause.into(), request: sent() }
            }
        })
    }

    pub(super) fn without_values(&self, cause: BindError) -> BindError {
        if self.vars.holds_sensitive_values { cause.without_values() } else { cause }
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
                let checked = rule.check(request, &segments, upstream, &mut self.vars);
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
        let request = self.hash(checked.fingerprint());
        let item_digest = item.as_ref().map(|item| self.hash(item.to_string()));
        let place = self.counts.take(rules, index, slot, request, item_digest)?;
        Ok(Admitted {
            rule: index,
            lookup: None,
            upstream: rule.upstream.clone(),
            writes: rule.writes,
            key: self.idempotency_key(index, place),
            method: rule.method.clone(),
            path: checked.path,
            query: checked.query,
            headers: checked.headers,
            body: checked.body,
            sent: SentWrite { rule: index, place, request, item: item_digest },
            item,
        })
    }

    /// It has the form of a version 4 UUID, which is all that some upstreams take.
    fn idempotency_key(&self, rule: usize, place: usize) -> String {
        let long = format!("{}-{rule}-{place}", self.proposal_id);
        if self.has_long_keys {
            return long;
        }
        let hex = Digest::of(long).to_string();
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
    }

    /// The SHA-256 of something that was sent, which is salted if the intent has sensitive parameters.
    pub fn hash(&self, bytes: impl AsRef<[u8]>) -> Digest {
        let plain = Digest::of(bytes);
        self.salt.map_or(plain, |salt| Digest::of_json(&(salt, plain)))
    }

    /// The request's URL and body as they may go on record, with a mask for one that could hold a sensitive parameter.
    pub fn for_the_record<'a>(&self, admitted: &'a Admitted) -> (String, &'a [u8]) {
        let manifest = &self.action.manifest;
        let rule = &manifest.egress[admitted.rule];
        let base_url = self.action.upstreams[&admitted.upstream].base_url();
        let (is_in_url, is_in_body) = rule.may_send(&manifest.sensitive);
        let url = if is_in_url {
            format!("{base_url}{}", rule.path.describe(None, &|_| false))
        } else {
            admitted.url(base_url)
        };
        (url, if is_in_body && !admitted.body.is_empty() { MASK.as_bytes() } else { &admitted.body })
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
    pub(super) fn offered(&self, index: usize, rule: &Rule) -> Result<Items, Mismatch> {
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

    pub(super) fn set_item(&mut self, item: Option<&Value>) {
        if let Some(item) = item {
            self.vars.set("item", item);
        }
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
}
