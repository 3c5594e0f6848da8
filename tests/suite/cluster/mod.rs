//! Several gates on one PostgreSQL. Each test starts a server of its own.

mod connecting;
mod contention;
mod guarantees;
mod operating;
mod outages;

use futures_util::future::join_all;

use crate::support::store::Postgres;
use crate::support::*;

/// Gates that start at the same moment, each with an executor of its own.
async fn gates<const COUNT: usize>(site: &Site) -> [Gate; COUNT] {
    join_all([(); COUNT].map(|()| site.serve())).await.try_into().ok().unwrap()
}

fn refund_site() -> (Postgres, Upstream, Site) {
    let (postgres, api) = (Postgres::start(), Upstream::stripe());
    let site = Site::with_refunds(&api);
    site.on_postgres(postgres.folder());
    (postgres, api, site)
}

/// The proposal as its agent sees it once it has ended, or after a minute.
async fn wait_for(gate: &Gate, proposal: &Value) -> Answer {
    Answer::to(gate.as_agent("bot", &format!("GET /v1/proposals/{}?wait=60", id(proposal)))).await
}
