//! Hears what other gates commit. The audit chain is the feed, and a notification only says to read
//! it now, so one that is lost costs a moment and nothing else.

use std::sync::{Arc, Weak};
use std::time::Duration;

use actiond_core::proposal::State;

use super::Server;
use super::session::Session;
use crate::changes::{Changes, Saved};
use crate::sql::{Connection, params};
use crate::{Reader, Result, unavailable};

const POLL: Duration = Duration::from_millis(500);
const PAGE: usize = 1024;
const FEED: &str = "SELECT seq, proposal_id, (SELECT state FROM proposals WHERE id = proposal_id)
    FROM audit WHERE seq > ?1 ORDER BY seq LIMIT ?2";

/// Follows for as long as `changes` is in use.
pub(crate) fn follow(server: Arc<Server>, changes: &Arc<Changes>) -> Result<()> {
    let mut seen = head(&mut Session::open(server.clone())?)?;
    changes.start_from(seen);
    let changes = Arc::downgrade(changes);
    let keep_following = move || {
        // The writer logs an outage.
        while listen(&server, &changes, &mut seen).is_err() && changes.strong_count() > 0 {
            std::thread::sleep(POLL);
        }
    };
    std::thread::Builder::new().name("store-feed".into()).spawn(keep_following).map(drop).map_err(unavailable)
}

fn head(session: &mut Session) -> Result<i64> {
    Ok(Reader { sql: session }.audit_head()?.map_or(0, |head| head.seq))
}

fn listen(server: &Arc<Server>, changes: &Weak<Changes>, seen: &mut i64) -> Result<()> {
    let mut session = Session::open(server.clone())?;
    session.listen()?;
    // A standby that took over may hold less than was seen.
    if let (head, Some(changes)) = (head(&mut session)?, changes.upgrade())
        && head < *seen
    {
        *seen = head;
        changes.start_from(head);
    }
    while let Some(changes) = changes.upgrade() {
        let rows = session.query(FEED, params![*seen, PAGE])?;
        for row in &rows {
            *seen = row.int(0)?;
            let state = State::ALL.into_iter().find(|state| row.optional_text(2) == Some(state.as_str()));
            let saved = state.map(|state| Saved { state, ended: None });
            changes.announce(row.optional_text(1).map(String::from).zip(saved), *seen);
        }
        if rows.len() < PAGE {
            session.wait_for_notice(POLL);
        }
    }
    Ok(())
}
