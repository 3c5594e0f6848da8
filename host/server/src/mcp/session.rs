//! One request's caller, and the help that it gets when it names an action wrongly.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_core::action::Action;
use actiond_gate::{Caller, Code};
use serde_json::Value;

use super::catalog::{self, ROOM_FOR_SCHEMA};
use super::results::Help;
use super::tools::FIND;
use crate::Server;

/// Well inside the minute after which common clients give up.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(25);
const MATCHES: usize = 5;

#[derive(Clone)]
pub(super) struct Session {
    pub server: Arc<Server>,
    pub caller: Caller,
    /// Why the message cannot be used. A tool call is then answered with this, and does nothing.
    pub fault: Option<(Code, String)>,
}

impl Session {
    pub(super) fn own_action<'a>(&self, name: &str, snapshot: &'a Snapshot) -> Option<&'a Arc<Action>> {
        snapshot.action(name).filter(|_| self.caller.may_use(name))
    }

    pub(super) fn help(&self, name: &str, snapshot: &Snapshot) -> Help {
        if let Some(action) = self.own_action(name, snapshot) {
            let text = "`actions` holds the action, with the schema of its `params`.".into();
            return Help { text, actions: vec![catalog::entry(action, ROOM_FOR_SCHEMA / 2)] };
        }
        if let Some(whole) = catalog::whole(&self.caller, snapshot) {
            return Help { text: format!("The actions that you may propose:\n{whole}"), actions: Vec::new() };
        }
        let outline = catalog::outline(&self.caller, snapshot);
        Help {
            text: format!("Call {FIND} for an action's name and schema. The actions:\n{outline}"),
            actions: self.matches(name, snapshot),
        }
    }

    pub(super) fn matches(&self, query: &str, snapshot: &Snapshot) -> Vec<Value> {
        snapshot.search(&self.caller, query).take(MATCHES).map(|it| catalog::entry(it, ROOM_FOR_SCHEMA / 10)).collect()
    }
}
