//! Each condition of a commit holds under a race, and a change that fails one leaves no trace.

use std::collections::BTreeSet;
use std::time::Duration;

use actiond_core::audit::{Actor, Content, Event, Record};
use actiond_core::authority::Memory;
use actiond_core::digest::Digest;
use actiond_core::pause::{Pause, PauseScope};
use actiond_core::policy::Amount;
use actiond_core::proposal::Proposal;
use futures_util::future::join_all;
use serde_json::json;

use crate::change::Charge;
use crate::sql::{number, statement};
use crate::verify::Verifier;
use crate::*;

type Stores = [Arc<Store>; 2];

/// Its intent hash is of its id.
fn approved(id: &str) -> Proposal {
    let at = Timestamp(1000);
    let hash = Digest::of(id);
    let record = json!({
        "id": id, "state": "approved", "created_at": at, "updated_at": at, "intent_hash": hash, "summary": "",
        "intent": { "agent": "bot", "action": "pay", "target": "", "params": {} },
        "action": { "digest": Digest::of("pay"), "effect": "read", "labels": [], "may_skip": false },
        "origin": { "evidence": [], "intent_hash": hash, "request_hash": hash },
        "decision": { "outcome": "allow", "rule": "first", "reason": "" },
        "grant": { "id": id, "not_before": at, "expires_at": at, "by_people": false },
        "flags": [], "escalations": [], "permits": [], "reviews": [], "attempts": [],
    });
    serde_json::from_value(record).unwrap()
}

/// Saves the proposal, with one audit entry that holds its parameters.
fn saving(proposal: &Proposal, mut basis: Basis) -> Change {
    let mut change = Change::default().for_agent("bot".into());
    change.save(proposal, &mut basis).unwrap();
    let content = Content { params: Some(proposal.intent.params.clone()), ..Content::default() };
    let record =
        Record { proposal: Some((proposal.id.clone(), proposal.state)), ..Record::new(Actor::Gate, Event::Expired) };
    change.record(record.with(content), Timestamp(0), &basis.large).unwrap();
    change
}

fn new(id: impl ToString) -> Change {
    saving(&approved(&id.to_string()), Basis::default())
}

/// Commits them all at once, through both stores, and returns how many were stored.
async fn race(stores: &Stores, changes: impl IntoIterator<Item = Change>) -> usize {
    let outcomes =
        join_all(changes.into_iter().zip(stores.iter().cycle()).map(|(change, store)| store.commit(change))).await;
    for outcome in &outcomes {
        assert!(matches!(outcome, Ok(()) | Err(StoreError::Conflict)), "{outcome:?}");
    }
    outcomes.iter().flatten().count()
}

/// Checks that there is one chain of this length, and that the tallies count the proposals that there are.
async fn assert_holds(store: &Store, entries: i64, proposals: i64) {
    assert_eq!(store.sealed_head().await.unwrap().map_or(0, |head| head.seq), entries);
    let mut previous = None;
    for link in store.audit_after(0, 1000).await.unwrap() {
        assert_eq!(link.parse().unwrap().previous, previous.replace(Digest::of(&link.entry)));
    }
    assert_eq!(count(store, "proposals").await, proposals);
    let tallied: u64 = store.tallies_since(0).await.unwrap().iter().map(|it| it.count(Measure::Proposed)).sum();
    assert_eq!(tallied as i64, proposals);
}

async fn count(store: &Store, table: &str) -> i64 {
    number(&store.look_up(statement!(format!("SELECT count(*) FROM {table}"))).await.unwrap()).unwrap()
}

pub(super) async fn of_many_changes_to_one_version_one_is_stored(stores: Stores) {
    stores[0].commit(new("a")).await.unwrap();
    for (round, state) in [(2, State::Running), (3, State::Succeeded)] {
        let Stored { proposal, basis } = stores[1].proposal("a").await.unwrap().unwrap();
        let next = Proposal { state, ..proposal };
        assert_eq!(race(&stores, (0..40).map(|_| saving(&next, basis.clone()))).await, 1);
        assert_eq!(stores[0].proposal("a").await.unwrap().unwrap().proposal.state, state);
        assert_holds(&stores[0], round, 1).await;
    }
    assert_eq!(count(&stores[0], "open_proposals").await, 0);
}

pub(super) async fn racing_repeats_make_one_proposal_and_spare_those_that_share_their_commit(stores: Stores) {
    let change = |number: usize| {
        let mut proposal = approved(&number.to_string());
        match number % 3 {
            0 => proposal.origin.idempotency_key = Some("key".into()),
            1 => proposal.origin.intent_hash = Digest::of("intent"),
            _ => {}
        }
        saving(&proposal, Basis::default())
    };
    assert_eq!(race(&stores, (0..60).map(change)).await, 22);
    assert_holds(&stores[1], 22, 22).await;
}

pub(super) async fn racing_charges_fill_a_budget_exactly_and_a_released_one_makes_room(stores: Stores) {
    let store = &stores[0];
    let account = Digest::of("account");
    // Beyond 64 bits.
    let share = 7 << 70;
    let charged = |number: usize| {
        let at = store.now();
        let lapses_at = at + Duration::from_hours(1);
        let at_most = Some(Amount(share * 25));
        let charge = Charge {
            proposal_id: number.to_string(),
            account: account.into(),
            amount: Amount(share),
            at,
            lapses_at,
            at_most,
        };
        Change { charges: vec![charge], ..new(number) }
    };
    let total = async || {
        let inquiry = Inquiry { accounts: vec![account], ..Inquiry::about("bot", None, "pay") };
        stores[1].situation(inquiry).await.unwrap().total(account).unwrap().0 / share
    };
    assert_eq!((race(&stores, (0..60).map(charged)).await, total().await), (25, 25));
    assert_holds(store, 25, 25).await;

    let release = |stored: &Stored| Change { releases: vec![stored.proposal.id.clone()], ..Change::default() };
    let all = async || store.proposals(&Filter { limit: 99, ..Filter::default() }).await.unwrap();
    race(&stores, all().await[..3].iter().map(release)).await;
    assert_eq!((total().await, race(&stores, (60..70).map(charged)).await), (22, 3));
    store.sweep_charges().await.unwrap();
    assert_eq!((total().await, count(store, "charges").await), (25, 25));
    race(&stores, all().await.iter().map(release)).await;
    store.sweep_charges().await.unwrap();
    assert_eq!((total().await, count(store, "accounts").await), (0, 0));
}

pub(super) async fn racing_proposals_fill_a_queue_exactly(stores: Stores) {
    let changes = (0..60).map(|number| Change { at_most: Some((State::Approved, 17)), ..new(number) });
    assert_eq!(race(&stores, changes).await, 17);
    assert_holds(&stores[0], 17, 17).await;
}

pub(super) async fn a_decision_that_missed_a_pause_is_not_stored(stores: Stores) {
    let unless_paused = |id: &str, agent: &str| Change {
        unless_paused: [situation::scopes_over(agent, "pay", None)].into(),
        ..new(id)
    };
    let pause = |scope| {
        stores[1].pause(Pause { scope, by: "lead".into(), note: None, at: Timestamp(0), until: None }, Actor::Operator)
    };
    pause(PauseScope::Agent("bot".into())).await.unwrap();
    assert_eq!(
        race(&stores, [unless_paused("a", "bot"), unless_paused("b", "rival"), unless_paused("c", "rival")]).await,
        2
    );
    pause(PauseScope::Everything).await.unwrap();
    pause(PauseScope::Everything).await.unwrap();
    assert_eq!(race(&stores, [unless_paused("d", "rival")]).await, 0);
    assert_holds(&stores[0], 4, 2).await;
}

pub(super) async fn racing_claims_take_each_proposal_once(stores: Stores) {
    race(&stores, (0..30).map(new)).await;
    let [queue] = stores[0].queues().await.unwrap().try_into().unwrap();
    assert_eq!(queue.length, 30);
    assert!(stores[0].take(&queue, Timestamp(999), 9).await.unwrap().is_empty());
    let takes = join_all(stores.iter().cycle().take(4).map(|store| store.take(&queue, Timestamp(1000), 10))).await;
    let ids: Vec<_> = takes.into_iter().flat_map(Result::unwrap).map(|stored| stored.proposal.id).collect();
    assert_eq!((ids.len(), ids.iter().collect::<BTreeSet<_>>().len()), (30, 30));
}

pub(super) async fn a_large_value_is_stored_once_and_survives_a_change_to_its_outline([store, other]: Stores) {
    let mut proposal = approved("a");
    proposal.intent.params = json!({ "items": (0..5000).collect::<Vec<_>>() });
    proposal.summary = "long ".repeat(1000);
    store.commit(saving(&proposal, Basis::default())).await.unwrap();

    let Stored { proposal: outline, mut basis } = other.proposal("a").await.unwrap().unwrap();
    assert_eq!((&outline.intent.params, outline.summary.len() < 500), (&json!({}), true));
    let mut change = Change::default();
    change.save(&Proposal { state: State::Expired, ..outline }, &mut basis).unwrap();
    other.commit(change).await.unwrap();

    let outline = store.proposal("a").await.unwrap().unwrap();
    let whole = store.large_values(outline).await.unwrap().parse().unwrap().proposal;
    assert_eq!(json!(whole), json!(Proposal { state: State::Expired, ..proposal }));
    assert_eq!(count(&store, "large_values").await, 2);

    let [mut link] = store.audit_of("a").await.unwrap().try_into().unwrap();
    assert_eq!(link.content.as_deref(), Some(r#"{"params":null}"#));
    let large = store.look_up(statement!("SELECT large FROM audit")).await.unwrap();
    let values = store.look_up(large_values::values_of("a")).await.unwrap();
    link.complete(large_values::from_column(large[0].optional_text(0)), &values);
    Verifier::new(0, []).pass(&link).unwrap();
}

pub(super) async fn any_text_comes_back_whole_and_in_byte_order([writer, reader]: Stores) {
    let labels = ["\0", "\0\x02", "\x01", "\x01\x02", "\x01\x03", "$1'", "-z", "B", "a", "a\0b", "é"].map(String::from);
    let statements =
        labels.iter().map(|label| statement!("INSERT INTO recent_labels VALUES ($1, $2, 1)", "a\0", label));
    writer.commit(Change { statements: statements.collect(), ..Change::default() }).await.unwrap();
    let labels_of = async |agent| {
        let inquiry = Inquiry { reads_history: true, ..Inquiry::about(agent, None, "pay") };
        reader.situation(inquiry).await.unwrap().labels_since(agent, Timestamp(0)).unwrap()
    };
    assert_eq!(labels_of("a\0").await, labels);
    assert!(labels_of("a").await.is_empty());
}
