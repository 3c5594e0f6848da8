//! A seeded model test. Random commands, crashes, reloads, clock moves and edits to stored rows drive
//! the real lifecycle, grant check and scope, while an oracle that trusts no stored row watches.

mod configuration;
mod oracle;
mod row_edits;
mod world;

use std::collections::BTreeMap;

use self::configuration::Configuration;
use self::world::World;

const STEPS: usize = 80;

/// `ACTIOND_WORLDS` makes a longer run.
fn run(edits_rows: bool) -> BTreeMap<&'static str, usize> {
    let worlds = std::env::var("ACTIOND_WORLDS").map_or(400, |count| count.parse().unwrap());
    let configurations = Configuration::all();
    let mut seen = BTreeMap::new();
    for seed in 0..worlds {
        let mut world = World::new(seed, &configurations, edits_rows);
        for _ in 0..STEPS {
            world.step();
        }
        for kind in world.oracle.seen {
            *seen.entry(kind).or_default() += 1;
        }
    }
    seen
}

/// A model that never reaches a case proves nothing about it.
fn assert_reached(seen: &BTreeMap<&str, usize>, kinds: &[&str]) {
    for kind in kinds {
        assert!(seen.contains_key(kind), "no world reached `{kind}`: {seen:?}");
    }
}

#[test]
fn no_order_of_commands_and_crashes_gives_a_grant_without_authority_or_a_second_write() {
    let seen = run(false);
    assert_reached(&seen, &["grant by policy", "grant by a quorum", "retry", "repeated write", "write stopped"]);
    assert_reached(&seen, &["grant on new facts", "asked again", "write on facts"]);
    assert_reached(&seen, &["succeeded", "failed", "unknown", "blocked", "denied", "expired", "cancelled"]);
}

#[test]
fn no_edit_to_stored_rows_gives_a_grant_without_authority_or_a_second_write() {
    let seen = run(true);
    assert_reached(
        &seen,
        &["grant by a quorum", "retry", "grant refused by the gate", "grant refused by the executor"],
    );
}
