//! One suite for both stores. PostgreSQL runs it through two gates' stores at once.

mod conditions;
mod on_postgres;

use actiond_core::digest::Digest;

use self::conditions::*;
pub(crate) use self::on_postgres::server;
use crate::*;

fn store() -> (Arc<Store>, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Store::open_sqlite(&folder.path().join("actiond.db")).unwrap().into(), folder)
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
                super::$test(database.open_two().await).await;
            }
        }
    )*};
}
on_both_stores!(
    of_many_changes_to_one_version_one_is_stored,
    racing_repeats_make_one_proposal_and_spare_those_that_share_their_commit,
    racing_charges_fill_a_budget_exactly_and_a_released_one_makes_room,
    racing_proposals_fill_a_queue_exactly,
    a_decision_that_missed_a_pause_is_not_stored,
    racing_claims_take_each_proposal_once,
    a_large_value_is_stored_once_and_survives_a_change_to_its_outline,
    any_text_comes_back_whole_and_in_byte_order,
);

#[test]
fn the_dictionary_is_the_one_that_stores_were_written_with() {
    let dictionary = include_bytes!("../../../../schema/dictionary.txt");
    assert_eq!(Digest::of(dictionary).to_string(), "8248804eee42a6082fc59ba36c294847a93bd003cf9e3df0a515c29b889130a6");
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
