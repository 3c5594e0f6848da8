//! People's own accounts at upstreams: connecting and ending them, and handing their sealed tokens to executors.

use std::collections::BTreeSet;
use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_core::action::Action;
use actiond_core::audit::{Actor, Event, Record};
use actiond_core::authority::AuthorizationCode;
use actiond_core::connection::{self, Connection, ConnectionAnswer, ConnectionRequest, REFRESH_LOCK, RefreshStep};
use actiond_core::errand::{Errand, ExchangeWork};
use actiond_core::glob;
use actiond_core::lifecycle::Command;
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;
use actiond_secrets::random_key;
use actiond_store::{Filter, StandingFilter};

use crate::change::{detached, new_id};
use crate::requests::check_label;
use crate::{Caller, Code, Gate, Refusal, Reviewer};

const PAGE: usize = 200;
/// Far above what tokens of 64 KiB come to.
const LARGEST_SEALED: usize = 256 << 10;

/// An upstream to which a person can connect their account.
pub struct Account {
    pub upstream: String,
    pub state: AccountState,
    /// Those that would act through it.
    pub actions: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AccountState {
    NotConnected,
    Connected(Timestamp),
    /// The provider has refused to refresh it.
    Lapsed,
    /// The settings now name another provider, client or scope.
    Outdated,
}

fn state_of(connection: &Connection, snapshot: &Snapshot) -> AccountState {
    let terms = snapshot.settings.upstreams.get(&connection.upstream).and_then(|it| it.connection_terms());
    match connection.has_lapsed {
        _ if terms != Some(connection.terms) => AccountState::Outdated,
        true => AccountState::Lapsed,
        false => AccountState::Connected(connection.connected_at),
    }
}

fn is_usable(connection: &Connection, snapshot: &Snapshot) -> bool {
    matches!(state_of(connection, snapshot), AccountState::Connected(_))
        && !snapshot.settings.people.is_shut_out(&connection.user)
}

fn actions_using<'a>(upstream: &'a str, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Arc<Action>> {
    snapshot.catalog.actions.values().filter(move |action| action.connected_upstreams().any(|it| it == upstream))
}

impl Gate {
    /// Those that the person can connect, and any others that they have and can still end.
    pub async fn accounts(&self, person: &Reviewer) -> Result<Vec<Account>, Refusal> {
        let snapshot = self.snapshot();
        let own = self.connections_of(&person.name).await?;
        let offered = snapshot.catalog.actions.values().flat_map(|action| action.connected_upstreams());
        let names: BTreeSet<_> = offered.chain(own.iter().map(|it| &it.upstream)).collect();
        let account = |name: &String| Account {
            upstream: name.clone(),
            state: own
                .iter()
                .find(|it| it.upstream == *name)
                .map_or(AccountState::NotConnected, |it| state_of(it, &snapshot)),
            actions: actions_using(name, &snapshot).map(|action| action.name().into()).collect(),
        };
        Ok(names.into_iter().map(account).collect())
    }

    /// Has an executor trade the code for tokens, and stores them as it has sealed them.
    pub async fn connect(
        self: &Arc<Self>,
        person: Reviewer,
        upstream: String,
        code: AuthorizationCode,
    ) -> Result<(), Refusal> {
        let gate = self.clone();
        detached(async move {
            let snapshot = gate.snapshot();
            let action = actions_using(&upstream, &snapshot).min_by_key(|action| gate.executors.readiness(action));
            let terms = action.and_then(|action| action.upstreams[&upstream].connection_terms());
            let (Some(action), Some(terms), Some(user)) = (action, terms, connection::owner(&person.name)) else {
                return Err(Refusal::new(Code::NotFound, "no action uses your own account at this upstream"));
            };
            let connection = Connection {
                id: random_key(),
                user,
                upstream: upstream.clone(),
                terms,
                connected_at: gate.now(),
                has_lapsed: false,
            };
            let sealed = gate.exchange(gate.key.issue_exchange(&connection, code, action, new_id())).await?;
            let earlier = gate.connection_to(&person, &connection.upstream).await?;
            let event = Event::Connected { upstream: connection.upstream.clone(), connection: connection.id.clone() };
            gate.store.connect(&connection, sealed, Record::new(person.actor(), event)).await?;
            if let Some(earlier) = earlier {
                gate.void_approvals(&earlier).await;
            }
            Ok(())
        })
        .await
    }

    pub async fn disconnect(self: &Arc<Self>, person: Reviewer, upstream: String) -> Result<(), Refusal> {
        let gate = self.clone();
        detached(async move {
            // If they connect anew in another tab meanwhile, that one is ended too.
            while let Some(connection) = gate.connection_to(&person, &upstream).await? {
                let event = Event::Disconnected { upstream: upstream.clone(), connection: connection.id.clone() };
                gate.store.disconnect(&connection.id, Record::new(person.actor(), event)).await?;
                gate.void_approvals(&connection).await;
            }
            Ok(())
        })
        .await
    }

    /// `actions` are all that the executor may claim.
    pub async fn serve_connection(
        self: &Arc<Self>,
        actions: Option<&[String]>,
        ConnectionRequest { id, step }: ConnectionRequest,
    ) -> Result<ConnectionAnswer, Refusal> {
        check_label("id", Some(&id))?;
        let snapshot = self.snapshot();
        let may_use = |(connection, _): &(Connection, _)| {
            actions.is_none()
                || actions_using(&connection.upstream, &snapshot).any(|it| glob::any_or_unset(actions, it.name()))
        };
        let Some((connection, tokens)) = self.store.connection(&id).await?.filter(may_use) else {
            return Ok(ConnectionAnswer { is_done: false, tokens: None });
        };
        let tokens = is_usable(&connection, &snapshot).then_some(tokens);
        let is_done = match step {
            RefreshStep::Read => false,
            RefreshStep::Lock { version } => {
                self.store.lock_connection(&id, version, self.now() + REFRESH_LOCK).await?
            }
            RefreshStep::Unlock { version } => self.store.unlock_connection(&id, version).await?,
            RefreshStep::Save { version, sealed } => {
                self.store.save_connection(&id, version, storable(sealed)?).await?
            }
            RefreshStep::Lapse { version } => {
                let Connection { user, upstream, .. } = connection.clone();
                let event = Event::ConnectionLapsed { user, upstream, connection: id.clone() };
                let has_lapsed = self.store.lapse_connection(&id, version, Record::new(Actor::Gate, event)).await?;
                if has_lapsed {
                    self.void_approvals(&connection).await;
                }
                has_lapsed
            }
        };
        Ok(ConnectionAnswer { is_done, tokens })
    }

    /// Reads the user's connections, if any of these actions needs one.
    pub(crate) async fn with_connections<'a>(
        &self,
        mut caller: Caller,
        mut actions: impl Iterator<Item = &'a String>,
    ) -> Result<Caller, Refusal> {
        let snapshot = self.snapshot();
        let needs_one =
            |name: &String| snapshot.action(name).is_some_and(|it| it.connected_upstreams().next().is_some());
        if let Some(user) = caller.user.as_ref().filter(|_| actions.any(needs_one)) {
            let usable = self.connections_of(user).await?.into_iter().filter(|it| is_usable(it, &snapshot));
            caller.connections = usable.map(|connection| (connection.upstream, connection.id)).collect();
        }
        Ok(caller)
    }

    /// Tells an agent whose user has yet to connect where they can. The link is the same for everyone.
    pub(crate) fn with_connect_url(&self, mut refusal: Refusal) -> Refusal {
        if refusal.code == Code::NotConnected {
            let url = self.link_to("/connections");
            refusal.detail = refusal.detail.replace("`connect_url`", &url);
            refusal.connect_url = Some(url.into());
        }
        refusal
    }

    async fn connections_of(&self, name: &str) -> Result<Vec<Connection>, Refusal> {
        let Some(user) = connection::owner(name) else { return Ok(Vec::new()) };
        Ok(self.store.connections_of(&user).await?)
    }

    async fn connection_to(&self, person: &Reviewer, upstream: &str) -> Result<Option<Connection>, Refusal> {
        Ok(self.connections_of(&person.name).await?.into_iter().find(|it| it.upstream == upstream))
    }

    async fn exchange(self: &Arc<Self>, work: ExchangeWork) -> Result<String, Refusal> {
        let answer = self.send_errand(Errand::Exchange(work)).await.map_err(|failure| {
            tracing::warn!(cause = failure.cause, "an account was not connected");
            let why =
                if failure.is_transient { "the provider or an executor did not answer" } else { &failure.message };
            Refusal::new(
                Code::NotConnected,
                format!("nothing was connected, since {why}; the gate's log has the cause"),
            )
        })?;
        storable(answer.get(ExchangeWork::SEALED).and_then(|it| it.as_str()).unwrap_or_default().into())
    }

    /// What this misses could not run in any case, since its intent names a connection that is gone.
    async fn void_approvals(self: &Arc<Self>, gone: &Connection) {
        if let Err(error) = self.end_proposals_through(gone).await.and(self.end_standing_through(gone).await) {
            tracing::warn!(%error, "some proposals still wait, although their connection has ended");
        }
    }

    async fn end_proposals_through(self: &Arc<Self>, gone: &Connection) -> Result<(), Refusal> {
        let mut filter = Filter { states: vec![State::Pending, State::Approved], limit: PAGE, ..Filter::default() };
        while let page @ [.., last] = &self.store.proposals(&filter).await?[..] {
            filter.after = Some(last.proposal.id.clone());
            for stored in page.iter().filter(|it| it.proposal.intent.connections.get(&gone.upstream) == Some(&gone.id))
            {
                self.apply(stored.clone(), Command::LoseConnection, None).await?;
            }
        }
        Ok(())
    }

    async fn end_standing_through(&self, gone: &Connection) -> Result<(), Refusal> {
        let snapshot = self.snapshot();
        let mut filter = StandingFilter { only_open: true, after: None, limit: PAGE };
        while let page @ [.., last] = &self.store.standing_approvals(&filter).await?[..] {
            filter.after = Some(last.approval.claims.id.clone());
            for claims in page.iter().map(|it| &it.approval.claims).filter(|it| it.owner().is_for(&gone.user)) {
                if actions_using(&gone.upstream, &snapshot).any(|action| action.name() == claims.action) {
                    self.store.end_standing(&claims.id, Actor::Gate, "its user's connection ended".into()).await?;
                }
            }
        }
        Ok(())
    }
}

fn storable(sealed: String) -> Result<String, Refusal> {
    let is_sound = (1..=LARGEST_SEALED).contains(&sealed.len()) && sealed.bytes().all(|byte| byte.is_ascii_graphic());
    if is_sound { Ok(sealed) } else { Err(Refusal::new(Code::InvalidRequest, "these are not sealed tokens")) }
}
