//! What is read, in one round trip, before policy judges a proposal: pauses, counts, history and budgets.

use std::collections::HashMap;
use std::sync::Arc;

use actiond_core::authority::{Memory, RecordsError};
use actiond_core::digest::Digest;
use actiond_core::intent::Intent;
use actiond_core::pause::{Pause, PauseScope};
use actiond_core::policy::Amount;
use actiond_core::standing::StoredStanding;
use actiond_core::units::Timestamp;

use crate::accounts::{sum, total};
use crate::sql::{Row, Statement, statement};
use crate::{Result, Store, StoreError, corrupt, pauses, standing};

/// The agent's own pause comes first, since the breaker must know of it.
const SITUATION: &str = "SELECT pauses.scope, pauses.paused_by, pauses.note, pauses.paused_at, pauses.ends_at,
        refusals.in_a_row, refusals.generation,
        (SELECT count(*) FROM open_proposals WHERE state = 'pending' AND agent = $1),
        (SELECT count(*) FROM open_proposals WHERE state = 'approved' AND agent = $1),
        coalesce(
            (SELECT id FROM proposals WHERE agent = $1 AND acting_for = $2 AND idempotency_key = $5),
            (SELECT id FROM open_proposals WHERE proposed_hash = $6 LIMIT 1),
            (SELECT id FROM open_proposals WHERE edited_hash = $6 LIMIT 1))
    FROM (SELECT 1) one
    LEFT JOIN refusals ON refusals.agent = $1
    LEFT JOIN pauses ON pauses.scope = coalesce(
        (SELECT scope FROM pauses WHERE scope = $3),
        (SELECT scope FROM pauses WHERE scope = 'everything' OR scope = $4 LIMIT 1))";

/// Its columns are the first of [`SITUATION`].
const OF_USER: &str = "SELECT pauses.scope, pauses.paused_by, pauses.note, pauses.paused_at, pauses.ends_at,
        refusals.in_a_row, refusals.generation
    FROM (SELECT 1) one LEFT JOIN refusals ON refusals.agent = $1 LEFT JOIN pauses ON pauses.scope = $1";

/// Who is proposing what, and which of the store's memories bear on it.
pub struct Inquiry<'a> {
    pub agent: &'a str,
    pub user: Option<&'a str>,
    pub action: &'a str,
    pub session: Option<&'a str>,
    /// An earlier proposal is looked for by this key, and failing that by `open_intent`.
    pub key: Option<&'a str>,
    pub open_intent: Option<Digest>,
    pub reads_history: bool,
    pub reads_standing: bool,
    pub accounts: Vec<Digest>,
    /// A proposal that is judged again, and whose own charges therefore do not count.
    pub apart_from: Option<&'a str>,
}

impl<'a> Inquiry<'a> {
    /// It asks only for pauses and counts.
    pub fn about(agent: &'a str, user: Option<&'a str>, action: &'a str) -> Self {
        Self {
            agent,
            user,
            action,
            session: None,
            key: None,
            open_intent: None,
            reads_history: false,
            reads_standing: false,
            accounts: Vec::new(),
            apart_from: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Situation {
    /// The id of the proposal that this one repeats.
    pub earlier: Option<String>,
    of_agent: Strikes,
    /// Absent if no user was asked about.
    of_user: Option<Strikes>,
    pub(crate) pending: usize,
    pub(crate) approved: usize,
    history: Option<History>,
    totals: HashMap<Digest, Amount>,
    /// The standing approvals for the agent, user and action. Only those of the right likeness are parsed.
    standing: Arc<[Row]>,
    apart_from: Option<String>,
}

/// The breaker's counts for an agent or a user, and a pause that stands over them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strikes {
    pub pause: Option<Pause>,
    pub in_a_row: usize,
    /// It rises at each resume, which so starts the day's count of refusals afresh.
    pub generation: i64,
}

impl Strikes {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            pause: row.optional_text(0).map(|_| pauses::read(row)).transpose()?,
            in_a_row: row.optional_int(5).unwrap_or(0) as usize,
            generation: row.optional_int(6).unwrap_or(0),
        })
    }
}

#[derive(Clone, Debug)]
struct History {
    labels: Vec<(String, Timestamp)>,
    session_start: Option<Timestamp>,
}

impl Store {
    pub async fn situation(&self, inquiry: Inquiry<'_>) -> Result<Situation> {
        let Inquiry {
            agent,
            user,
            action,
            session,
            key,
            open_intent,
            reads_history,
            reads_standing,
            accounts,
            apart_from,
        } = inquiry;
        let [of_agent, of_action, of_user] = scopes_over(agent, action, user);
        let user_query = user.map(|_| statement!(OF_USER, of_user));
        let user = user.unwrap_or_default();
        let mut queries = vec![statement!(SITUATION, agent, user, of_agent, of_action, key, open_intent)];
        let now = self.now();
        queries.extend(accounts.iter().map(|account| total(*account, now, apart_from)));
        if reads_history {
            queries.extend(history_queries(agent, user, session));
        }
        let has_user = user_query.is_some();
        queries.extend(user_query);
        queries.extend(reads_standing.then(|| standing::in_force_for(agent, user, action, now)));
        let mut answers = self.database.look_up(&queries).await?;
        let standing = answers.pop_if(|_| reads_standing).unwrap_or_default().into();
        let user_row = answers.last().and_then(|rows| rows.first()).filter(|_| has_user);
        let row = answers[0].first().ok_or_else(|| corrupt("a count has no row"))?;
        let (totals, history) = answers[1..].split_at(accounts.len());
        Ok(Situation {
            earlier: row.optional_text(9).map(Into::into),
            of_agent: Strikes::read(row)?,
            of_user: user_row.map(Strikes::read).transpose()?,
            pending: row.int(7)? as usize,
            approved: row.int(8)? as usize,
            apart_from: apart_from.map(Into::into),
            standing,
            history: reads_history.then(|| History::read(&history[0], &history[1])).transpose()?,
            totals: accounts.into_iter().zip(totals).map(|(it, rows)| Ok((it, sum(rows)?))).collect::<Result<_>>()?,
        })
    }

    /// For after [`StoreError::TotalNotRead`].
    pub async fn read_total(&self, situation: &mut Situation, account: Digest) -> Result<()> {
        let rows = self.look_up(total(account, self.now(), situation.apart_from.as_deref())).await?;
        situation.totals.insert(account, sum(&rows)?);
        Ok(())
    }

    /// Takes charges whose window has passed off their accounts, so that a total never has many to allow for.
    pub async fn sweep_charges(&self) -> Result<()> {
        const PAGE: usize = 1024;
        let now = self.now();
        let lapsed = statement!("SELECT 1 FROM charges WHERE lapses_at <= $1 LIMIT 1", now);
        // Another gate may hold the rest, so the rounds are bounded.
        for _ in 0..64 {
            if self.look_up(lapsed.clone()).await?.is_empty() {
                break;
            }
            self.database.sweep_charges(now, PAGE).await?;
        }
        Ok(())
    }
}

/// With no user the last has no name, and so is never paused.
pub(crate) fn scopes_over(agent: &str, action: &str, user: Option<&str>) -> [String; 3] {
    let user = user.unwrap_or_default();
    [PauseScope::Agent(agent.into()), PauseScope::Action(action.into()), PauseScope::User(user.into())]
        .map(String::from)
}

fn history_queries(agent: &str, user: &str, session: Option<&str>) -> [Statement; 2] {
    let start = "SELECT started_at FROM sessions WHERE agent = $1 AND acting_for = $2 AND session = $3";
    [
        statement!("SELECT label, ran_at FROM recent_labels WHERE agent = $1 ORDER BY label", agent),
        statement!(start, agent, user, session),
    ]
}

impl History {
    fn read(labels: &[Row], session: &[Row]) -> Result<Self> {
        let labels = labels.iter().map(|row| Ok((row.text(0)?.into(), Timestamp(row.int(1)?))));
        Ok(Self { labels: labels.collect::<Result<_>>()?, session_start: crate::sql::number(session).map(Timestamp) })
    }
}

impl Situation {
    pub fn is_paused(&self) -> bool {
        self.pause().is_some()
    }

    /// Of two pauses, the one that lasts longer.
    pub(crate) fn pause(&self) -> Option<&Pause> {
        let pauses = self.of_agent.pause.iter().chain(self.of_user.iter().flat_map(|it| &it.pause));
        pauses.max_by_key(|pause| pause.until.unwrap_or(Timestamp(i64::MAX)))
    }

    pub(crate) fn strikes(&self, scope: &PauseScope) -> Result<&Strikes> {
        match scope {
            PauseScope::User(_) => self.of_user.as_ref().ok_or_else(|| corrupt("a user's refusals were not read")),
            _ => Ok(&self.of_agent),
        }
    }

    pub(crate) fn known_total(&self, account: Digest) -> Result<Amount> {
        self.totals.get(&account).copied().ok_or(StoreError::TotalNotRead(account))
    }

    fn history(&self) -> Result<&History> {
        self.history.as_ref().ok_or_else(|| corrupt("policy asked for a history that was not read"))
    }
}

impl Memory for Situation {
    fn labels_since(&mut self, _: &str, since: Timestamp) -> Result<Vec<String>, RecordsError> {
        Ok(self.history()?.labels.iter().filter(|(_, at)| *at > since).map(|(label, _)| label.clone()).collect())
    }

    fn session_start(&mut self, _: &Intent, _: &str) -> Result<Option<Timestamp>, RecordsError> {
        Ok(self.history()?.session_start)
    }

    fn total(&mut self, account: Digest) -> Result<Amount, RecordsError> {
        Ok(self.known_total(account)?)
    }

    fn standing(&mut self, likeness: Digest) -> Result<Vec<StoredStanding>, RecordsError> {
        Ok(standing::of_likeness(&self.standing, likeness))
    }
}
