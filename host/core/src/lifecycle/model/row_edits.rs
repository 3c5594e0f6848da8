//! What someone who can write the store, and has no key, might do to it.

use fastrand::Rng;
use serde_json::json;

use super::configuration::STAFF;
use crate::action::Action;
use crate::facts::FactValues;
use crate::lifecycle::{InMemoryRecords, StoredGrant};
use crate::outcome::Attempt;
use crate::proposal::{NewestGrant, Proposal, Review, ReviewKind, State};
use crate::scope::Permit;
use crate::units::Timestamp;

/// `past` is every version that any row has had.
pub fn edit(
    rng: &mut Rng,
    row: &mut Proposal,
    action: &Action,
    past: &[Proposal],
    records: &mut InMemoryRecords,
    now: Timestamp,
) {
    let other = rng.choice(past).unwrap();
    let far_off = Timestamp(now.0 + 1_000_000);
    match rng.u8(..11) {
        0 => row.state = rng.choice(State::ALL).unwrap(),
        1 => {
            row.intent.params = json!({ "amount": rng.i64(1..100) });
            row.intent_hash = row.intent.hash();
            row.permits = Permit::of_intent(action, &row.intent, &Default::default(), &row.id);
        }
        2 => {
            row.escalations.iter_mut().for_each(|escalation| escalation.quorum = 0);
            row.escalations.truncate(rng.usize(..2));
        }
        3 => {
            let signature = other.reviews.last().and_then(|review| review.signature.clone());
            let by = rng.choice(STAFF).unwrap().into();
            row.reviews.push(Review {
                by,
                groups: Vec::new(),
                sso: false,
                verdict: ReviewKind::Approve,
                note: None,
                at: now,
                signature,
                binds_settings: rng.bool(),
                standing: None,
            });
        }
        4 => records
            .grants
            .values_mut()
            .for_each(|grant| *grant = StoredGrant { is_spent: false, expires_at: far_off, ..grant.clone() }),
        5 => row.attempts.iter_mut().for_each(|attempt| {
            *attempt = Attempt {
                grant_id: attempt.grant_id.clone(),
                executor: attempt.executor.clone(),
                repeatable: true,
                ..Attempt::default()
            };
        }),
        6 | 7 => {
            let borrowed = other.grant.as_ref().filter(|_| rng.bool());
            let id = borrowed.map_or("made-up".into(), |grant| grant.id.clone());
            records.grants.entry(id.clone()).or_insert(StoredGrant {
                token: "{}.00".into(),
                expires_at: far_off,
                is_spent: false,
            });
            row.grant = Some(NewestGrant {
                id: id.clone(),
                not_before: now,
                expires_at: far_off,
                by_people: true,
                lapsed: false,
            });
            row.state = rng.choice([State::Approved, State::Running]).unwrap();
            if row.state == State::Running {
                row.attempts = vec![Attempt { grant_id: id, repeatable: true, ..Attempt::default() }];
                row.due_at = Some(now);
            }
        }
        8 => {
            if let Some(facts) = &mut row.facts {
                facts.values["level"] = rng.i64(0..3).into();
                let forged = FactValues { by_name: facts.values.clone(), salt: None };
                facts.hash = forged.hash(&action.manifest.facts);
                facts.hash_of_all = forged.hash_of_all();
            }
        }
        _ => {
            let versions: Vec<_> = past.iter().filter(|version| version.id == row.id).collect();
            *row = rng.choice(versions).unwrap().clone();
        }
    }
}
