//! Changes that share a commit see each other, and one that fails takes only itself.

use std::pin::pin;

use actiond_core::audit::{Actor, Event, Record};
use actiond_core::digest::Digest;
use actiond_core::pause::{Pause, PauseScope};
use actiond_core::proposal::{Proposal, State};
use futures_util::future::{join, join_all};
use serde_json::json;

use crate::*;

type Change = fn(&mut Tx) -> Result<()>;

/// Runs the changes in order in one commit, and says which were stored. A failed assertion fails its change.
async fn together(store: &Store, changes: &[Change]) -> Vec<bool> {
    let (began, has_begun) = tokio::sync::oneshot::channel();
    let (release, released) = std::sync::mpsc::channel();
    let hold = store.write(move |_| {
        _ = began.send(());
        released.recv().map_err(unavailable)
    });
    let rest = async {
        has_begun.await.unwrap();
        let mut all = pin!(join_all(changes.iter().map(|change| store.write_next(*change))));
        assert!(futures_util::FutureExt::now_or_never(all.as_mut()).is_none());
        release.send(()).unwrap();
        all.await
    };
    join(hold, rest).await.1.iter().map(Result::is_ok).collect()
}

/// Its id is also its key, and what its intent hash is of.
fn allowed(id: &str) -> Proposal {
    let at = Timestamp(1000);
    let hash = Digest::of(id);
    let record = json!({
        "id": id, "state": "approved", "created_at": at, "updated_at": at, "intent_hash": hash, "summary": "",
        "intent": { "agent": "bot", "action": "pay", "target": "", "params": {} },
        "action": { "digest": Digest::of("pay"), "effect": "read", "labels": [], "may_skip": false },
        "origin": { "evidence": [], "idempotency_key": id, "intent_hash": hash, "request_hash": hash },
        "decision": { "outcome": "allow", "rule": "first", "reason": "" },
        "grant": { "id": id, "not_before": at, "expires_at": at, "by_people": false },
        "flags": [], "escalations": [], "permits": [], "reviews": [], "attempts": [],
    });
    serde_json::from_value(record).unwrap()
}

fn propose(tx: &mut Tx, id: &str) -> Result<()> {
    tx.insert(&allowed(id))?;
    tx.audit(Record::new(Actor::Gate, Event::Expired))
}

fn advance(tx: &mut Tx, id: &str, state: State) -> Result<()> {
    let mut proposal = tx.proposal(id)?.unwrap();
    proposal.state = state;
    if state == State::Blocked {
        proposal.decision.rule = Some("later".into());
    }
    tx.update(&proposal)?;
    tx.audit(Record::new(Actor::Gate, Event::Expired))
}

fn ids(proposals: impl IntoIterator<Item = Proposal>) -> Vec<String> {
    proposals.into_iter().map(|proposal| proposal.id).collect()
}

pub(super) async fn an_allowed_proposal_is_found_before_it_has_a_row([store, _]: [Store; 2]) {
    store.write(|tx| propose(tx, "a")).await.unwrap();
    let look: Change = |tx| {
        assert_eq!(ids(tx.proposal_with_key("bot", None, "b")?), ["b"]);
        assert!(tx.proposal_with_key("rival", None, "b")?.or(tx.proposal_with_key("bot", Some("u"), "b")?).is_none());
        assert_eq!(ids(tx.open_proposal_with_intent(Digest::of("c"))?), ["c"]);
        assert_eq!((tx.approved_count("bot")?, tx.approved_count("rival")?), (3, 0));
        let [queue] = tx.queues()?.try_into().unwrap();
        assert_eq!(ids(tx.approved(&queue, Timestamp(1000), 2)?), ["a", "b"]);
        assert!(tx.approved(&queue, Timestamp(999), 2)?.is_empty());
        assert!(tx.approved(&Queue { digest: Digest::of("other"), ..queue }, Timestamp(1000), 2)?.is_empty());
        Ok(())
    };
    assert_eq!(together(&store, &[|tx| propose(tx, "b"), |tx| propose(tx, "c"), look]).await, [true; 3]);
    assert_eq!(store.read(|reader| reader.count_in(State::Approved)).await.unwrap(), 3);
}

pub(super) async fn rows_and_tallies_come_out_as_if_each_change_had_its_own_commit([store, other]: [Store; 2]) {
    let changes: [Change; 6] = [
        |tx| ["a", "b", "c", "d"].into_iter().try_for_each(|id| propose(tx, id)),
        |tx| advance(tx, "a", State::Running),
        |tx| advance(tx, "b", State::Running).and(propose(tx, "undone")).and(Err(unavailable("given up"))),
        |tx| advance(tx, "c", State::Blocked),
        |tx| advance(tx, "d", State::Running),
        |tx| advance(tx, "d", State::Succeeded),
    ];
    assert_eq!(together(&store, &changes).await, [true, true, false, true, true, true]);
    let read = |reader: &mut Reader| {
        let stored = reader.proposals(&Filter { limit: 9, ..Filter::default() })?;
        let listed = reader.search(&Search { state: Some(State::Running), limit: 9, ..Search::default() })?;
        Ok((stored, listed.proposals, reader.tallies_since(0)?, reader.audit_head()?))
    };
    let (stored, running, tallies, head) = other.read(read).await.unwrap();
    let states: Vec<_> = stored.iter().map(|proposal| proposal.state).collect();
    assert_eq!(states, [State::Running, State::Approved, State::Blocked, State::Succeeded]);
    assert_eq!((ids(running), head.unwrap().seq), (vec!["a".into()], 8));
    let [tally] = tallies.try_into().unwrap();
    let counts = [Measure::Proposed, Measure::Allowed, Measure::Succeeded].map(|measure| tally.count(measure));
    assert_eq!((tally.rule.as_str(), counts), ("first", [4, 4, 1]));
}

pub(super) async fn a_pause_holds_for_the_rest_of_its_own_commit([store, _]: [Store; 2]) {
    fn expect_paused(tx: &mut Tx, expected: bool) -> Result<()> {
        assert_eq!(tx.pause_over(&allowed("a").intent)?.is_some(), expected);
        Ok(())
    }
    let pause: Change = |tx| {
        tx.pause(Pause { scope: PauseScope::Everything, by: "lead".into(), note: None, at: tx.now() }, Actor::Operator)
    };
    let changes: [Change; 3] = [|tx| expect_paused(tx, false), pause, |tx| expect_paused(tx, true)];
    assert_eq!(together(&store, &changes).await, [true; 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn once_sqlite_has_given_up_a_transaction_nothing_more_of_it_is_written() {
    let (store, _folder) = super::store();
    let carry_on: Change = |tx| {
        _ = tx.sql.execute("INSERT OR ROLLBACK INTO marks VALUES ('a', NULL)", &[]);
        tx.audit(Record::new(Actor::Gate, Event::Expired))
    };
    assert_eq!(together(&store, &[|tx| propose(tx, "a"), carry_on]).await, [false; 2]);
    assert_eq!(store.read(|reader| reader.audit_head()).await.unwrap(), None);
    assert_eq!(together(&store, &[|tx| propose(tx, "a")]).await, [true]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_comes_out_differently_when_repeated_fails_its_commit() {
    let (store, _folder) = super::store();
    // The connection's count of changes outlives a rollback.
    let once: Change = |tx| {
        let so_far = tx.sql.query("SELECT total_changes()", &[])?[0].int(0)?;
        tx.sql.defer("INSERT INTO marks SELECT 'a', 0 WHERE total_changes() = ?1", sql::params![so_far])
    };
    let failing: Change = |tx| propose(tx, "b").and(Err(unavailable("given up")));
    assert_eq!(together(&store, &[once, failing]).await, [false; 2]);
    assert_eq!(together(&store, &[once]).await, [true]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_is_not_dated_before_it_was_asked_for() {
    let (store, _folder) = super::store();
    let slow: Change = |tx| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        tx.set_mark("asked", Timestamp::now().0)
    };
    let later: Change = |tx| {
        // Both times are rounded down.
        assert!(tx.now().0 + 2 >= tx.mark("asked")?);
        Ok(())
    };
    assert_eq!(together(&store, &[slow, later]).await, [true; 2]);
}
