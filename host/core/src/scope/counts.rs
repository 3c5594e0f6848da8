//! How many calls each rule has had. A count belongs to the approval, so it starts from what earlier
//! attempts may have written.

use std::collections::BTreeSet;

use super::error::Mismatch;
use super::rule::{MOST_CALLS, Rule};
use crate::digest::Digest;
use crate::sent::{EarlierWrites, SentWrite};

pub(super) struct Counts {
    /// For each rule, the slots that this attempt has called.
    used: Vec<BTreeSet<usize>>,
    /// For each rule, the places that an idempotency key has been made from.
    keyed: Vec<BTreeSet<usize>>,
    /// Writes of earlier attempts that this one has not repeated. They count as made.
    unrepeated: Vec<SentWrite>,
}

impl Counts {
    pub fn new(rules: &[Rule], earlier: &EarlierWrites) -> Self {
        let places = |rule| earlier.writes.iter().filter(|write| write.rule == rule).map(|write| write.place).collect();
        Self {
            used: vec![BTreeSet::new(); rules.len()],
            keyed: (0..rules.len()).map(places).collect(),
            unrepeated: earlier.writes.clone(),
        }
    }

    pub fn is_used(&self, rule: usize, slot: usize) -> bool {
        self.used[rule].contains(&slot)
    }

    /// The slot of the next call of a rule that has no `for_each`.
    pub fn next_slot(&self, rule: usize) -> usize {
        self.used[rule].len()
    }

    pub fn has_unrepeated_writes(&self) -> bool {
        !self.unrepeated.is_empty()
    }

    /// Counts a request, and returns the place that its idempotency key is made from.
    pub fn take(
        &mut self,
        rules: &[Rule],
        index: usize,
        slot: usize,
        request: Digest,
        item: Option<Digest>,
    ) -> Result<usize, Mismatch> {
        if self.is_used(index, slot) {
            return Err(Mismatch::ItemUsed);
        }
        let is_same = |write: &SentWrite| write.rule == index && write.request == request && write.item == item;
        if let Some(repeated) = self.unrepeated.iter().position(is_same) {
            self.used[index].insert(slot);
            return Ok(self.unrepeated.remove(repeated).place);
        }
        let is_for_this_item = |write: &SentWrite| write.rule == index && item.is_some() && write.item == item;
        if self.unrepeated.iter().any(is_for_this_item) {
            return Err(Mismatch::NotARepeat);
        }
        self.check_room(rules, index, slot)?;
        self.used[index].insert(slot);
        // An item keeps the key of its place in the list, unless an earlier attempt used that for another call.
        let first = match item {
            Some(_) if self.keyed[index].contains(&slot) => MOST_CALLS,
            Some(_) => slot,
            None => 0,
        };
        let place = (first..).find(|place| !self.keyed[index].contains(place)).unwrap_or(first);
        self.keyed[index].insert(place);
        Ok(place)
    }

    /// Whether a call that repeats nothing would fit.
    pub fn check_room(&self, rules: &[Rule], index: usize, slot: usize) -> Result<(), Mismatch> {
        let rule = &rules[index];
        let shares_count = |other: usize| {
            other == index || (rule.group.is_some() && rules.get(other).is_some_and(|it| it.group == rule.group))
        };
        let made: usize =
            (0..rules.len()).filter(|other| shares_count(*other)).map(|other| self.used[other].len()).sum();
        let made_earlier = self.unrepeated.iter().filter(|write| shares_count(write.rule)).count();
        match (rule.max_calls, &rule.group) {
            _ if self.is_used(index, slot) => Err(Mismatch::ItemUsed),
            (Some(most), Some(group)) if made >= most => Err(Mismatch::GroupCount(most, group.clone())),
            (Some(most), None) if made >= most => Err(Mismatch::Count(most)),
            (Some(most), _) if made + made_earlier >= most => Err(Mismatch::NotARepeat),
            _ => Ok(()),
        }
    }
}
