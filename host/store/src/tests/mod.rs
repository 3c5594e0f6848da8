//! One suite for both stores. PostgreSQL runs it through two gates' stores at once.

mod on_postgres;
mod one_commit;

use std::time::Duration;

use actiond_core::audit::{Actor, Event, Record};
use actiond_core::authority::SignedGrant;
use actiond_core::digest::Digest;
use actiond_core::policy::Amount;

pub(crate) use self::on_postgres::server;
use self::one_commit::*;
use crate::*;

fn store() -> (Store, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Store::open_sqlite(&folder.path().join("actiond.db")).unwrap(), folder)
}

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                let (store, _folder) = super::store();
                super::$test([store.clone(), store]).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs the tools that ./tests/run installs"]
async fn postgres() {
                let database = super::on_postgres::Throwaway::start();
                super::$test(database.open_two()).await;
            }
        }
    )*};
}
on_both_stores!(
    of_many_racing_spends_one_succeeds_and_replay_is_told_from_expiry,
    a_failed_change_leaves_no_trace_and_spares_those_that_share_its_commit,
    a_failed_statement_spares_the_next_and_racing_charges_add_up,
    a_statement_that_was_held_back_fails_only_its_own_change,
    any_text_comes_back_whole_and_in_byte_order,
    an_allowed_proposal_is_found_before_it_has_a_row,
    rows_and_tallies_come_out_as_if_each_change_had_its_own_commit,
    a_pause_holds_for_the_rest_of_its_own_commit,
);

async fn issue(store: &Store, id: &'static str, lifetime: Duration) {
    let issued = store.write(move |tx| {
        let expires_at = tx.now() + lifetime;
        tx.insert_grant(&SignedGrant { id: id.into(), proposal_id: "p".into(), expires_at, token: "token".into() })
    });
    issued.await.unwrap();
}

async fn of_many_racing_spends_one_succeeds_and_replay_is_told_from_expiry(stores: [Store; 2]) {
    let store = stores[0].clone();
    issue(&store, "live", Duration::from_secs(600)).await;
    issue(&store, "stale", Duration::ZERO).await;
    let mut spends = tokio::task::JoinSet::new();
    for store in stores.into_iter().cycle().take(50) {
        spends.spawn(async move { store.write(|tx| tx.spend_grant("live")).await });
    }
    let spends = spends.join_all().await;
    assert_eq!(spends.iter().filter(|spend| spend.is_ok()).count(), 1);
    assert!(store.write(|tx| tx.spend_grant("stale")).await.is_err());
    assert!(store.write(|tx| tx.stored_grant("live")).await.unwrap().unwrap().is_spent);
    assert!(!store.write(|tx| tx.stored_grant("stale")).await.unwrap().unwrap().is_spent);
}

async fn a_failed_change_leaves_no_trace_and_spares_those_that_share_its_commit(stores: [Store; 2]) {
    let store = stores[0].clone();
    let mut changes = tokio::task::JoinSet::new();
    for number in 0..60 {
        let store = stores[number / 2 % 2].clone();
        changes.spawn(async move {
            let change = move |tx: &mut Tx| {
                tx.audit(Record::new(Actor::Gate, Event::Pruned { through: 0, entries: number }))?;
                assert!(number != 1, "a faulty change");
                if number % 2 == 0 { Ok(()) } else { Err(unavailable("given up")) }
            };
            assert_eq!(store.write(change).await.is_ok(), number % 2 == 0);
        });
    }
    changes.join_all().await;
    let links = store.read(|reader| reader.audit_after(0, 100)).await.unwrap();
    assert_eq!(links.len(), 30);
    let mut previous = None;
    for (seq, link) in (1..).zip(links) {
        let entry = link.parse().unwrap();
        assert_eq!((entry.seq, entry.previous, entry.facts["entries"].as_u64().unwrap() % 2), (seq, previous, 0));
        previous = Some(Digest::of(&link.entry));
    }
}

async fn a_failed_statement_spares_the_next_and_racing_charges_add_up(stores: [Store; 2]) {
    let account = Digest::of("account");
    let mut charges = tokio::task::JoinSet::new();
    for number in 0..60 {
        // Each id is charged twice, and the second breaks the primary key.
        let store = stores[number % 2].clone();
        let id = (number / 2).to_string();
        let charge = move |tx: &mut Tx| tx.charge(&id, account, Amount(7), Timestamp(i64::MAX));
        charges.spawn(async move { store.write(charge).await.ok().map(|total| total.0) });
    }
    let mut totals: Vec<_> = charges.join_all().await.into_iter().flatten().collect();
    totals.sort_unstable();
    assert_eq!(totals, (1..=30).map(|count| count * 7).collect::<Vec<_>>());
}

async fn a_statement_that_was_held_back_fails_only_its_own_change([store, _]: [Store; 2]) {
    let mut changes = tokio::task::JoinSet::new();
    for number in 0..60_i64 {
        // Each name is used twice, and the second breaks the primary key.
        let change = move |tx: &mut Tx| {
            tx.sql.defer("INSERT INTO marks VALUES (?1, 0)", sql::params![&(number / 2).to_string()])?;
            tx.audit(Record::new(Actor::Gate, Event::Expired))
        };
        let store = store.clone();
        let other = store.clone();
        changes.spawn(async move { store.write(change).await.is_ok() });
        changes.spawn(async move { other.write(|tx| tx.sql.defer("DELETE FROM absent", &[])).await.is_ok() });
    }
    assert_eq!(changes.join_all().await.into_iter().filter(|stored| *stored).count(), 30);
    assert_eq!(store.read(|reader| reader.audit_head()).await.unwrap().unwrap().seq, 30);
}

async fn any_text_comes_back_whole_and_in_byte_order([writer, reader]: [Store; 2]) {
    let labels = ["\0", "\0\x02", "\x01", "\x01\x02", "\x01\x03", "-z", "?1'", "B", "a", "a\0b", "é"].map(String::from);
    let saved = labels.clone();
    writer.write(move |tx| tx.note_labels("a\0", &saved)).await.unwrap();
    assert_eq!(reader.read(|reader| reader.labels_since("a\0", Timestamp(0))).await.unwrap(), labels);
    assert!(reader.read(|reader| reader.labels_since("a", Timestamp(0))).await.unwrap().is_empty());
}

#[test]
fn sqlite_refuses_a_second_gate_a_newer_store_and_a_foreign_file() {
    let (first, folder) = store();
    let path = folder.path().join("actiond.db");
    let refusal = || Store::open_sqlite(&path).err().unwrap().to_string();
    assert!(refusal().contains("another gate"));
    drop(first);
    drop(Store::open_sqlite(&path).unwrap());
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 999").unwrap();
    assert!(refusal().contains("newer actiond"));
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA application_id = 1").unwrap();
    assert!(refusal().contains("something else"));
}
